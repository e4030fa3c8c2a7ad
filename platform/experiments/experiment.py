"""An experiment: every system of a file on every corpus, from the searches to the paper's tables."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.evaluation.agreement import agreement_warnings
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.experiments.cells import Cell, ModelCell, PredictedCell, TrainedCell, TransferredCell
from cohlab.platform.experiments.columns import SystemResults, column, length_alone
from cohlab.platform.experiments.entries import TUNE_KEYS, CorpusEntry, System
from cohlab.platform.experiments.experiment_file import ExperimentFile
from cohlab.platform.experiments.locked_file import version_warnings
from cohlab.platform.experiments.seed_trainings import SeedSeries, SeedTrainings
from cohlab.platform.experiments.shared_documents import SharedDocuments
from cohlab.platform.experiments.transfer import Transfer
from cohlab.platform.experiments.winner_ablation import WinnerAblation
from cohlab.platform.reports.ablation_table import AblationTable
from cohlab.platform.reports.main_table import MainTable
from cohlab.platform.reports.notices import warn
from cohlab.platform.runtime.plan import DryRunResult, Plan
from cohlab.platform.runtime.runtime import Runtime
from cohlab.platform.search.dry_run import add_search
from cohlab.platform.search.search import Search
from cohlab.platform.search.stored_study import winner_of
from cohlab.platform.search.study import Study
from cohlab.platform.search.study_group import StudyGroup
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training import inventory
from cohlab.platform.training.job import Job


class Experiment:
    """The cells of an experiment's file, their stages, and the MLflow run that holds them all.

    Each stage runs the jobs of all cells side by side. It keeps no state of its own: studies and outcomes are stored
    under their content, so a repeated or extended experiment finds what it shares with an earlier one.
    """

    def __init__(self, file: ExperimentFile, runtime: Runtime[Any], is_reproduction: bool = False) -> None:
        """Prepare the corpora and check every cell; nothing trains yet.

        In a reproduction the rows are not the user's to mend, so one that cannot run here only loses its scores.
        """
        self.file = file
        self.runtime = runtime
        self._is_reproduction = is_reproduction
        self._warnings = warn(version_warnings(file))
        self._trained_keys: set[str] = set()

        self.corpora = {name: self._prepare(entry) for name, entry in file.corpora.items()}
        self.metrics = {name: self._metrics(entry) for name, entry in file.corpora.items()}
        self.cells: list[Cell] = []
        for corpus in sorted(file.corpora.values(), key=lambda entry: entry.models_of is not None):
            for system in file.systems.values():
                if not system.predictions or corpus.name in system.predictions:
                    self.cells.append(self._cell(system, corpus))
        if all(cell.problem for cell in self.cells):
            raise UserError(str(self.cells[0].problem))
        warn(
            list(dict.fromkeys(f"{cell.system.name} cannot run: {cell.problem}" for cell in self.cells if cell.problem))
        )
        self.trained_cells = [cell for cell in self.cells if isinstance(cell, TrainedCell)]
        self._transferred_cells = [cell for cell in self.cells if isinstance(cell, TransferredCell)]
        self._documents = {name: self._shared_documents(entry) for name, entry in file.corpora.items()}

        self.ablations: list[WinnerAblation] = []  # of the default configurations, until `tune` has found winners
        if entry := file.ablation:
            with file.yaml.locating(*entry.place):
                self.ablations = [
                    WinnerAblation(cell, entry, self.metrics[cell.corpus_name][0])
                    for cell in self._model_cells
                    if cell.system.name == entry.system and cell.corpus_name in entry.corpora
                ]

    @property
    def _model_cells(self) -> list[TrainedCell | TransferredCell]:
        return [*self.trained_cells, *self._transferred_cells]

    def _prepare(self, entry: CorpusEntry) -> Corpus:
        trained_on = self._prepare(self.file.corpora[entry.models_of]) if entry.models_of else None
        with self.file.yaml.locating(*entry.place):
            if trained_on:
                corpus = Transfer(entry).corpus(trained_on)
            else:
                corpus = self.runtime.prepare(TUNE_KEYS.request(entry.keys).data).corpus
        if entry.fingerprint not in (None, corpus.fingerprint):
            raise self.file.yaml.error(
                (*entry.place, "fingerprint"),
                f"The content of the corpus '{entry.name}', or how it is prepared, differs from what this file was "
                "locked with. Give `data` the same files, or delete this line to run on the corpus as it is now.",
            )
        return corpus

    def _metrics(self, entry: CorpusEntry) -> list[str]:
        with self.file.yaml.locating(*entry.place):
            return self.file.metrics_of(self.corpora[entry.name])

    def _cell(self, system: System, corpus: CorpusEntry) -> Cell:
        metrics = self.metrics[corpus.name]
        if system.predictions:
            with self.file.yaml.locating(*system.place, "predictions", corpus.name):
                cell = PredictedCell.of(system, corpus.name, self.corpora[corpus.name], metrics)
            self._warnings += warn(cell.warnings)
            return cell
        with self.file.yaml.locating(*system.place):
            if corpus.models_of:
                (source,) = (cell for cell in self._cells_of(corpus.models_of) if cell.system is system)
                assert isinstance(source, TrainedCell)
                return TransferredCell.of(source, corpus)
            try:
                return TrainedCell.of(self.file, system, corpus, metrics[0], self.runtime)
            except UserError as error:
                if not self._is_reproduction:
                    raise
                return Cell(system, corpus.name, problem=str(error))

    def _shared_documents(self, entry: CorpusEntry) -> SharedDocuments:
        ids_by_system = [ids for cell in self._cells_of(entry.name) if (ids := cell.test_ids()) is not None]
        with self.file.yaml.locating(*entry.place):
            return SharedDocuments(self.corpora[entry.name].text("test")["id"].to_pylist(), ids_by_system)

    def _cells_of(self, corpus_name: str) -> list[Cell]:
        return [cell for cell in self.cells if cell.corpus_name == corpus_name]

    @property
    def _searches(self) -> dict[str | None, Search]:
        """The searches by the names of their studies. Systems that differ only in name share one."""
        return {cell.search.settings.study: cell.search for cell in self.trained_cells if cell.search}

    # The stages, in order

    def dry_run(self) -> DryRunResult:
        """List what `tune` and `test` would train, and forecast the time. A likely trial stands in for each winner."""
        plan = Plan(self.runtime.resources)
        winners: dict[str | None, Job] = {}
        for cell in self.trained_cells:
            if search := cell.search:
                if search.settings.study not in winners:
                    winners[search.settings.study] = _stored_winner(search) or add_search(
                        plan, search, f"{cell.name}, "
                    )
                cell.series.job = winners[search.settings.study]
                cell.series.fold_seeds = search.seeds_to_choose_epochs(search.finalist_count > 1)
        self._follow_winners()
        for series in self._all_series():
            series.add_to(plan)
        return plan.result()

    @cached_property
    def run(self) -> Run:
        """The experiment's MLflow run. The same file makes the same tables, so a repeated command continues its run."""
        file = self.file
        identity = [
            file.title,
            file.protocol.values(),
            file.metrics,
            [[cell.name, cell.system.fingerprint, cell.system.published] for cell in self.cells],
            [[series.name, series.job.key, series.job.config.values(), series.seeds] for series in self._all_series()],
            list(self._searches),
            *(corpus.fingerprint for name, corpus in self.corpora.items() if file.corpora[name].models_of),
        ]
        kind = "reproduction" if self._is_reproduction else "experiment"
        return self.runtime.tracker.open(file.title, kind=kind, key=json.dumps(identity))

    def tune(self) -> None:
        """Run every cell's search, and let its winner stand for the cell."""
        parent = self.run  # opened before any winner is known, and before a wrong address of MLflow could cost work
        searches = self._searches
        if not searches:
            return
        stored_keys = {outcome.folder.name for outcome in inventory.stored_outcomes()}
        runtime = self.runtime
        with StudyGroup.open(
            list(searches.values()), runtime.resources, runtime.tracker, runtime.progress, parent
        ) as group:
            group.run_trials()
            group.select_winners()
        studies = dict(zip(searches, group.studies, strict=True))
        for cell in self.trained_cells:
            if cell.search:
                cell.take_winner(studies[cell.search.settings.study])
        self._trained_keys |= {key for study in group.studies for key in _job_keys(study)} - stored_keys
        self._note_lag(sorted({study.lag for study in group.studies}))
        self._follow_winners()

    def _note_lag(self, lags: list[int]) -> None:
        """Put the studies' lag in the file, to be locked. Each keeps the one of the machine that it started on."""
        self.file = replace(self.file, protocol=replace(self.file.protocol, lag=lags[-1]))
        if len(lags) > 1:
            self._warnings += warn(
                [
                    f"The searches began on machines of different sizes, with the lags {lags}, so the locked file may "
                    "choose other winners. Write `lag:` in the file, to search them all alike."
                ]
            )

    def _follow_winners(self) -> None:
        """Make the transferred cells and the ablations anew, from the trained cells' present configurations."""
        for transferred in self._transferred_cells:
            transferred.follow_source()
        of_defaults = [ablation for ablation in self.ablations if not ablation.cell.error]
        self.ablations = []
        for ablation in of_defaults:
            cell = ablation.cell
            try:
                self.ablations.append(WinnerAblation(cell, ablation.entry, ablation.metric))
            except UserError as error:  # it suited the defaults, and the rest of the work should not be lost to it
                self._warnings += warn([f"The winner of {cell.name} cannot be ablated. {error}"])

    def _all_series(self) -> list[SeedSeries]:
        variants = [series for ablation in self.ablations for series in ablation.series[1:]]
        return [series for series in (*(cell.series for cell in self._model_cells), *variants) if not series.error]

    def test(self) -> None:
        """Train the winners and their variants on fresh seeds, score them on test, and log a model for each cell.

        That model is the first seed's, so no test score has a say in it.
        """
        runtime = self.runtime
        trainings = SeedTrainings(runtime.resources, self.run, runtime.progress)
        trainings.test(self._all_series())
        trainings.keep_first_models([cell.series for cell in self.trained_cells])
        self._trained_keys |= trainings.trained_keys
        for cell in self.trained_cells:
            if not cell.error:
                cell.log_model(self.run)
        for transferred in self._transferred_cells:
            transferred.run = transferred.source.run
        if all(cell.error for cell in self.cells):
            raise RunFailed(f"No system has a result. {self.cells[0].name}: {self.cells[0].error}")

    # What the stages gave

    @property
    def trainings(self) -> int:
        """The number of trainings so far. Outcomes that were already stored do not count."""
        return len(self._trained_keys)

    @property
    def warnings(self) -> list[str]:
        """What may make a score misleading, without repeats."""
        corpora = [*self.corpora.values(), *(cell.series.job.test_corpus for cell in self._model_cells)]
        return list(dict.fromkeys([*self._warnings, *(warning for corpus in corpora for warning in corpus.warnings)]))

    def results_of(self, cell: Cell) -> list[Results]:
        """Return each seed's results on the test documents that the systems of its corpus share."""
        return [self._documents[cell.corpus_name].of(results) for results in cell.results()]

    def main_table(self) -> MainTable:
        """Return the systems by corpora and metrics."""
        file = self.file
        table_cells = []
        for corpus in file.corpora:
            systems = [self._system_results(cell) for cell in self._cells_of(corpus)]
            for metric in self.metrics[corpus]:
                table_cells += column(systems, file.baseline, corpus, metric, file.protocol.within)
                table_cells += length_alone(systems, corpus, metric)
        row_of = {name: row for row, name in enumerate(file.systems)}
        table_cells.sort(key=lambda cell: row_of.get(cell.system, len(row_of)))
        remarks = list(dict.fromkeys(self._remarks()))
        return MainTable(
            table_cells, file.baseline, warnings=self.warnings, remarks=remarks, within=file.protocol.within
        )

    def _system_results(self, cell: Cell) -> SystemResults:
        run = cell.run if isinstance(cell, ModelCell) else None
        return SystemResults(
            name=cell.system.name,
            seeds=self.results_of(cell),
            error=cell.error,
            is_one_model=isinstance(cell, PredictedCell),
            run=run.id if run else None,
            published=cell.system.published.get(cell.corpus_name, {}),
        )

    def _remarks(self) -> Iterator[str]:
        for corpus, documents in self._documents.items():
            if documents.left_out:
                yield (
                    f"Every system is scored on {documents.count:,} test documents of {corpus}. Another "
                    f"{documents.left_out:,} are left out, since one of the models has seen them."
                )
        for cell in self.cells:
            for results in self.results_of(cell)[:1]:
                yield from (f"{cell.corpus_name}: {note}" for note in agreement_warnings(results, cell.system.name))
        for cell in self.trained_cells:
            if cell.study and not cell.error:
                yield from (f"{cell.name}: {edge.message}" for edge in cell.study.edges)

    def ablation_tables(self) -> list[AblationTable]:
        """Return the ablation on each of its corpora, unless the winner itself failed there."""
        return [
            ablation.table(self._documents[ablation.cell.corpus_name], self.file.protocol.within)
            for ablation in self.ablations
            if not ablation.cell.error
        ]


def _stored_winner(search: Search) -> Job | None:
    """Return the winner of the search's study if it has finished. Its name holds its budget, so it cannot go on."""
    try:
        winner = winner_of(str(search.settings.study))
    except UserError:
        return None
    return replace(search.template, config=search.template.config.from_values(winner.config))


def _job_keys(study: Study) -> set[str]:
    """Return the keys of the jobs of a study's trials and finalists."""
    search = study.search
    keys = {trial.job_key for trial in study.trials if trial.job_key}
    for finalist in search.finalists(search.goal.ranked(study.history.trials)).values():
        keys.update(job.key for job in search.finalist_jobs(finalist))
    return keys
