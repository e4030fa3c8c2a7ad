"""A cell of an experiment: one system on one corpus, from its keys to its test results."""

from dataclasses import dataclass, field, replace
from typing import Any

from cohlab.models.errors import UserError
from cohlab.models.loading.registry import short_name
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.stored_corpus import prepared_records
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.experiments.entries import TUNE_KEYS, CorpusEntry, System
from cohlab.platform.experiments.experiment_file import ExperimentFile
from cohlab.platform.experiments.seed_trainings import SeedSeries
from cohlab.platform.experiments.transfer import Transfer
from cohlab.platform.runtime.final_model import train_final_model
from cohlab.platform.runtime.runtime import Runtime, make_job
from cohlab.platform.search.keys import search_from_keys
from cohlab.platform.search.search import Search
from cohlab.platform.search.study import Study
from cohlab.platform.store.storage import digest
from cohlab.platform.tracking.tracker import Run

# The seeds on which a search compares its finalists. It is not the file's `seeds`, so that more seeds change no winner.
SEARCH_SEEDS = 3
STUDY_SETTINGS = ("trials", "sampler", "pruner", "grace", "finalists", "lag", "cost", "max_cost")  # part of its name


@dataclass(eq=False)
class Cell:
    """One system on one corpus. As it stands it has no results, only the `problem` that keeps it from running."""

    system: System
    corpus_name: str
    problem: str | None = None

    @property
    def name(self) -> str:
        """The name of the cell in MLflow, in messages and in a dry run."""
        return f"{self.system.name} on {self.corpus_name}"

    @property
    def error(self) -> str | None:
        """Why the cell has no results, or None."""
        return self.problem

    def test_ids(self) -> list[str] | None:
        """Return the ids of the documents that it is scored on, or None if it is not scored."""
        return None

    def results(self) -> list[Results]:
        """Return the test results of each seed."""
        return []


@dataclass(eq=False, kw_only=True)
class PredictedCell(Cell):
    """A cell whose results come from another tool's predictions."""

    predicted: Results
    warnings: list[str]

    @classmethod
    def of(cls, system: System, corpus_name: str, corpus: Corpus, metrics: list[str]) -> "PredictedCell":
        """Score the predictions. Raise a `UserError` if they do not match the test documents, or give no metric."""
        predictions = system.predictions[corpus_name]
        given = predictions.metrics(corpus.judgements)
        if not set(metrics) & set(given):
            raise UserError(f"{predictions.name} gives {', '.join(given)}, which the table does not have.")
        documents = list(prepared_records(corpus, "test"))
        return cls(
            system, corpus_name, predicted=predictions.results(documents), warnings=predictions.warnings(documents)
        )

    def test_ids(self) -> list[str]:
        return self.predicted.column("id").tolist()

    def results(self) -> list[Results]:
        return [self.predicted]


@dataclass(eq=False, kw_only=True)
class ModelCell(Cell):
    """A cell whose results come from the models of a `series` of seeds."""

    series: SeedSeries  # of the default configuration, until a search has a winner
    run: Run | None = field(default=None, init=False)  # holds the model of the first seed

    @property
    def error(self) -> str | None:
        return self.series.error

    def test_ids(self) -> list[str]:
        return self.series.job.test_corpus.text("test")["id"].to_pylist()

    def results(self) -> list[Results]:
        return self.series.results()


@dataclass(eq=False, kw_only=True)
class TrainedCell(ModelCell):
    """A cell whose model is tuned, if there is a `search`, and then trained on the seeds of its `series`."""

    runtime: Runtime[SearchSettings]  # for the keys of this system and corpus
    search: Search | None
    study: Study | None = field(default=None, init=False)

    @classmethod
    def of(
        cls, file: ExperimentFile, system: System, corpus: CorpusEntry, metric: str, shared: Runtime[Any]
    ) -> "TrainedCell":
        """Make the cell's search or its job, which seeks `metric`. Raise a `UserError` if it could not run."""
        protocol = file.protocol
        runtime = shared.for_request(TUNE_KEYS.request(_tune_keys(file, system, corpus, metric, shared)))
        search = None
        first_seed = protocol.seed
        if protocol.trials:
            first_seed += SEARCH_SEEDS  # a seed that was lucky on dev is lucky on test too
            search = _named(search_from_keys(runtime))
            job = search.template
            if not search.space.dimensions:
                search = None
        else:
            job = make_job(runtime.settings.model, runtime.model_config(), runtime.data, runtime.settings)
        seeds = 1 if system.deterministic else protocol.seeds
        series = SeedSeries(f"{system.name} on {corpus.name}", job, first_seed, seeds)
        return cls(system, corpus.name, runtime=runtime, search=search, series=series)

    def take_winner(self, study: Study) -> None:
        """Let the study's winner stand for the cell. If it has none, the cell fails."""
        self.study = study
        if study.failure:
            self.series.error = str(study.failure)
        else:
            self.series.job = study.winner
            self.series.fold_seeds = study.search.seeds_to_choose_epochs(study.finalists is not None)

    def log_model(self, parent: Run) -> None:
        """Give the run of the first seed its model, so that `evaluate`, `export` and `init=` accept it."""
        series, runtime = self.series, self.runtime
        model = train_final_model(
            series.tested_jobs[0],
            runtime.resources,
            runtime.data.settings,
            lambda job: parent.child(series.run_name(job), job),
        )
        self.run = model.run


@dataclass(eq=False, kw_only=True)
class TransferredCell(ModelCell):
    """A cell that scores the models of another cell, its `source`, on texts of its own."""

    source: TrainedCell
    transfer: Transfer

    @classmethod
    def of(cls, source: TrainedCell, corpus: CorpusEntry) -> "TransferredCell":
        """Prepare the corpus for the source's models. Raise a `UserError` if it could not score them."""
        transfer = Transfer(corpus)
        return cls(source.system, corpus.name, series=transfer.series(source.series), source=source, transfer=transfer)

    def follow_source(self) -> None:
        """Take the configuration that the source has now."""
        self.series = self.transfer.series(self.source.series)


def _tune_keys(
    file: ExperimentFile, system: System, corpus: CorpusEntry, metric: str, shared: Runtime[Any]
) -> dict[str, Any]:
    """Return the keys with which `tune` would search this cell."""
    protocol = file.protocol
    budget = {name: getattr(protocol, name) for name in ("seed", "sampler", "finalists", "lag", "workers")}
    budget |= {"metric": metric, "trials": protocol.trials or None, "seeds": SEARCH_SEEDS, "gain": False}
    budget |= dict.fromkeys(("study", "time", "plateau", "target", "start_from"))  # which no preset may set either
    of_command = {name: shared.settings.values().get(name) for name in ("cpus", "gpus", "trial_timeout")}
    return corpus.keys | system.keys | budget | of_command


def _named(search: Search) -> Search:
    """Name the search's study by its content, so that a repeated command finds it whatever its row is called."""
    template, settings = search.template, search.settings
    content = [template.key, search.space.describe(), [getattr(settings, name) for name in STUDY_SETTINGS]]
    study = f"{short_name(template.model)} on {template.corpus.name} {digest(content)[:10]}"
    return replace(search, settings=replace(settings, study=study))
