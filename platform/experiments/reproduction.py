"""A reproduction: the rows of a paper's table, trained on each corpus and logged beside the published scores."""

import json
import logging
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import mean
from typing import Any

from cohlab.models.errors import UserError
from cohlab.models.loading.registry import model_type
from cohlab.platform.config.progress import Update
from cohlab.platform.config.reproduction_settings import ReproductionSettings
from cohlab.platform.config.requests import Keys, split_arguments
from cohlab.platform.config.training_settings import TrainSettings
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.report import breakdown
from cohlab.platform.execution.jobs import run_jobs
from cohlab.platform.experiments.paper import Paper, PaperRow
from cohlab.platform.experiments.stripped_corpus import stripped_copy
from cohlab.platform.experiments.table import ComparedScore, ReproducedRow, ReproductionTable
from cohlab.platform.reports.length_plots import comparison_figures
from cohlab.platform.runtime.plan import DryRunResult, Plan
from cohlab.platform.runtime.runtime import Runtime, make_job, model_config, typed_fields
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.tracking.front_page import against_the_paper
from cohlab.platform.tracking.table_report import log_table
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.outcomes import Outcome

ROW_KEYS = Keys(TrainSettings, DataConfig, model="all")  # what a row of a paper's file may set
INTERVALS_NOTE = (
    "Intervals cover seeds and test documents; with one seed, the documents alone. The verdict says whether our score "
    "is higher or lower than the published figure, which is taken as exact. Negligible means that the interval of the "
    "difference lies within {within:g} of zero."
)
WEIGHTED_NOTE = (
    "Weighted scores give documents of 2, 3, ..., 10, and 11 or more sentences their shares in the paper's test set, "
    "and the difference is taken from them. They do not adjust for field or era."
)
UNWEIGHTED_NOTE = (
    "Scores are not weighted to the paper's document lengths: that needs test documents of each length from 2 to 10 "
    "sentences, and of 11 or more. So the difference also reflects the lengths."
)


@dataclass(frozen=True)
class Task:
    """One row on one corpus: a job for each seed, or the reason why there can be none."""

    entry: PaperRow
    corpus: str
    published: Mapping[str, float]
    keys: str  # as `cohlab train` takes them
    jobs: Sequence[Job] = ()
    note: str = ""
    error: str | None = None

    @property
    def name(self) -> str:
        """The name of the task in MLflow and in a dry run."""
        return f"{self.entry.name} on {self.corpus}"


class Reproduction:
    """The tasks of one `reproduce` command, their outcomes, and the MLflow run that holds their table."""

    def __init__(self, runtime: Runtime[TrainSettings], paper: Paper, settings: ReproductionSettings) -> None:
        self.runtime = runtime
        self.paper = paper
        self.settings = settings
        self.caption = f"{paper.title}, size={settings.size}"
        size = paper.sizes.get(settings.size, {})
        self._size_keys = split_arguments(size.get("keys", "").split())
        self._remarks = [size["note"]] if "note" in size else []
        self._mismatches: dict[str, str | None] = {}  # for each corpus, how it differs from the paper's
        self._tasks: list[Task] = []
        self._outcomes: dict[Job, Outcome] = {}

    def add_corpus(self, source: str, entries: Sequence[PaperRow]) -> None:
        """Prepare a corpus, and add a task for each of these rows on it."""
        size_data = ROW_KEYS.request({key: text for key, text in self._size_keys.items() if key.startswith("data.")})
        typed_data = self.runtime.request.data | {"source": source}
        corpus = self.runtime.prepare(size_data.data | typed_data).corpus
        counterpart = self.paper.counterpart(corpus)
        mismatch = self.paper.mismatch(corpus)
        left_out = sum(corpus.manifest["left_out"].values())
        if left_out:
            used = corpus.manifest["documents"]["train"]
            self._remarks.append(f"Training uses {used:,} of the {used + left_out:,} documents of {corpus.name}.")
        if self.settings.stripped:
            copy = stripped_copy(corpus, str(self.paper.giveaways))  # it holds only the categories that were chosen
            typed_data |= {"source": str(copy), "text_field": None, "categories": None}
            corpus = self.runtime.prepare(size_data.data | typed_data).corpus
            mismatch = "disclaimers and wire slugs are removed (datelines stay), and the permutations drawn anew"
        self._mismatches[corpus.name] = mismatch
        for entry in entries:
            published = entry.published.get(counterpart, {}) if counterpart else {}
            self._tasks.append(self._task(entry, corpus.name, published, typed_data))

    def _task(self, entry: PaperRow, corpus: str, published: dict[str, float], typed_data: dict[str, Any]) -> Task:
        """Make one row's jobs. A fault of this row alone, such as a missing extra, becomes the task's `error`."""
        model_class = model_type(entry.model)
        model_keys = {f"model.{name}" for name in model_class.config_type.options()}
        keys = {"model": entry.model, "metric": self.paper.metrics[0]}
        for key, text in self._size_keys.items():
            if key in model_keys or not key.startswith("model."):
                keys[key] = text
        keys |= split_arguments(entry.keys.split())
        keys |= split_arguments(getattr(entry, self.settings.size).split())
        request = ROW_KEYS.request(keys)
        config = model_config(entry.model, typed_fields(entry.model, request))

        substitutes = getattr(model_class, "substitutes", "")
        note = f"Substitutes {substitutes}. {entry.note}".strip() if substitutes else entry.note
        task = Task(entry, corpus, published, shlex.join(f"{key}={text}" for key, text in keys.items()), note=note)
        seeds = (self.settings.seeds or self.paper.seeds) if entry.seeded else 1
        settings = replace(request.settings, workers=self.settings.workers, gpus=self.settings.gpus)
        try:
            data = self.runtime.prepare(request.data | typed_data)
            jobs = [make_job(entry.model, config, data, replace(settings, seed=seed)) for seed in range(seeds)]
        except UserError as error:
            return replace(task, error=str(error))
        return replace(task, jobs=jobs)

    def check_rows(self) -> None:
        """Warn of each row that cannot run, and raise a `UserError` if none can."""
        if all(task.error for task in self._tasks):
            raise UserError(str(self._tasks[0].error))
        for line in dict.fromkeys(f"{task.entry.name} cannot run: {task.error}" for task in self._tasks if task.error):
            logging.getLogger("cohlab").warning(line)

    def jobs(self) -> dict[Job, list[Task]]:
        """Return each job with the tasks that share it. Both the dry run and the training take them from here.

        They come seed by seed, so that an interrupted command leaves a whole table for a smaller `seeds=`.
        """
        tasks_of: dict[Job, list[Task]] = defaultdict(list)
        for task in self._tasks:
            for job in task.jobs:
                tasks_of[job].append(task)
        return {job: tasks_of[job] for job in sorted(tasks_of, key=lambda job: job.seed)}

    def dry_run(self) -> DryRunResult:
        """List what `train` would train, and forecast the time."""
        plan = Plan(self.runtime.resources)
        for job, tasks in self.jobs().items():
            for task in tasks:
                plan.add(task.name, job, "test")
        return plan.result()

    @cached_property
    def run(self) -> Run:
        """The MLflow run. The same jobs make the same table, so a repeated command continues its run."""
        identity = [[task.name, task.keys, [job.key for job in task.jobs]] for task in self._tasks]
        run = self.runtime.tracker.open(self.caption, kind="reproduction", key=json.dumps([self.caption, identity]))
        run.log_dict(self.settings.values(), "settings.json")
        return run

    def train(self, update: Update) -> None:
        """Run the jobs in parallel, score them on test, and log each under `run`."""
        parent = self.run  # opened first, so that a wrong address of MLflow costs no work
        tasks_of = self.jobs()
        for outcome in run_jobs(list(tasks_of), self.runtime.resources, ["test"]):
            job = outcome.job
            self._outcomes[job] = outcome
            for task in tasks_of[job]:
                parent.child(f"{task.name} / seed {job.seed}", job).log_outcome(outcome, "test")
            name = tasks_of[job][0].name
            update(len(self._outcomes), len(tasks_of), f"{name} failed" if outcome.error else name)

    @property
    def trainings(self) -> int:
        """The number of trainings so far. Outcomes that were already stored do not count."""
        return len({job.key for job, outcome in self._outcomes.items() if not outcome.reused})

    @property
    def warnings(self) -> list[str]:
        """The warnings of every corpus, without repeats."""
        jobs = [job for task in self._tasks for job in task.jobs]
        return list(dict.fromkeys(warning for job in jobs for warning in job.corpus.warnings))

    def table(self) -> ReproductionTable:
        """Return our scores beside the published ones. Raise `RunFailed` if no row has any."""
        within = self.settings.within
        weigh = {corpus: bool(self.paper.by_length and mismatch) for corpus, mismatch in self._mismatches.items()}
        rows = rows_of(self._tasks, self._outcomes, self.paper, weigh, within)
        if all(row.error for row in rows):
            raise RunFailed(f"No row has a result. {rows[0].model}: {rows[0].error}")
        remarks = [*(f"Warning: {warning}" for warning in self.warnings), *self._remarks]
        if any(score.weighted is not None for row in rows for score in row.metrics.values()):
            remarks.append(WEIGHTED_NOTE)
        elif any(weigh.values()):
            remarks.append(UNWEIGHTED_NOTE)
        remarks.append(INTERVALS_NOTE.format(within=within))
        return ReproductionTable(self.caption, rows, self._mismatches, remarks, within)

    def record(self, table: ReproductionTable) -> None:
        """Log the table, its plots and its scores to MLflow, and end the run."""
        curves = {row.model: row.by_length for row in table.rows if row.by_length}
        corpus, mismatch = next(iter(table.mismatches.items()))
        corpus_label = f"{corpus}, not the paper's corpus" if mismatch else corpus
        figures = dict(comparison_figures(curves, self.paper.by_length, corpus_label)) if curves else {}
        log_table(self.run, table, figures, {"rows": [row.as_json() for row in table.rows], "notes": table.notes})
        metrics = _mlflow_metrics(table)
        self.run.log_metrics(metrics)
        self.run.set_tags({"result": against_the_paper(metrics)})
        self.run.end("complete")


def rows_of(
    tasks: Sequence[Task], ended: Mapping[Job, Outcome], paper: Paper, weigh: Mapping[str, bool], within: float
) -> list[ReproducedRow]:
    """Return the table's rows. Those of one corpus that have a published score are corrected together."""
    comparisons = Counter(task.corpus for task in tasks if task.published)
    return [_row(task, ended, paper, weigh[task.corpus], within, max(1, comparisons[task.corpus])) for task in tasks]


def _row(
    task: Task, ended: Mapping[Job, Outcome], paper: Paper, weigh: bool, within: float, comparisons: int
) -> ReproducedRow:
    """Make one row. With a failed seed it gets no score: a mean over its other seeds would flatter it."""
    error = task.error or next((ended[job].error for job in task.jobs if ended[job].error), None)
    seeds = [] if error else [outcomes.results(job, "test") for job in task.jobs]
    scores = {}
    for metric in paper.metrics:
        published = task.published.get(metric)
        if error:
            scores[metric] = ComparedScore(published)
        else:
            scores[metric] = ComparedScore.of(seeds, metric, published, weigh, within, comparisons)
    curve = _by_length(seeds, paper.metrics) if paper.by_length else []
    entry = task.entry
    return ReproducedRow(
        entry.name, entry.label, task.corpus, task.keys, len(task.jobs), scores, task.note, error, curve
    )


def _by_length(seeds: Sequence[Results], metrics: Sequence[str]) -> list[dict[str, float]]:
    """Return the metrics at each document length, averaged over the seeds."""
    curve = []
    for same_length in zip(*(breakdown(results, "sentences") for results in seeds), strict=True):
        curve.append({name: mean(seed[name] for seed in same_length) for name in ("sentences", "documents", *metrics)})
    return curve


def _mlflow_metrics(table: ReproductionTable) -> dict[str, float]:
    """Return the table's numbers, under keys that MLflow accepts."""
    metrics = {}
    for row in table.rows:
        corpus = re.sub(r"[^A-Za-z0-9]", "_", row.data)[:100]
        for metric, score in row.metrics.items():
            values = {name: getattr(score, name) for name in ("published", "ours", "weighted", "difference")}
            if score.ci:
                values["ci_low"], values["ci_high"] = score.ci
            for name, value in values.items():
                if value is not None:
                    metrics[f"{corpus}/{row.model}/{metric}_{name}"] = value
    return metrics
