"""Run a paper's rows in parallel, and log them and their table."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean

from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.report import grouped
from cohlab.platform.execution.jobs import run_jobs
from cohlab.platform.execution.resources import Resources
from cohlab.platform.experiments.paper import Paper, PaperRow
from cohlab.platform.experiments.table import ComparedScore, ReproducedRow, Reproduction
from cohlab.platform.reports.length_plots import comparison_figures
from cohlab.platform.tracking.front_page import against_the_paper
from cohlab.platform.tracking.table_report import log_table
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.outcomes import Outcome


@dataclass(frozen=True)
class Task:
    """One row on one corpus: a job for each seed, or the reason why there can be none."""

    entry: PaperRow
    corpus: str
    published: Mapping[str, float]
    keys: str
    jobs: Sequence[Job] = ()
    note: str = ""
    error: str | None = None

    @property
    def name(self) -> str:
        return f"{self.entry.name} on {self.corpus}"


def run_tasks(
    tasks: Sequence[Task], resources: Resources, parent: Run, watch: Callable[[int, int, str], None]
) -> dict[Job, Outcome]:
    owners: dict[Job, list[Task]] = {}  # rows may coincide
    for task in tasks:
        for job in task.jobs:
            owners.setdefault(job, []).append(task)
    ended: dict[Job, Outcome] = {}
    # Seed by seed, so that an interrupted command leaves a whole table for a smaller `seeds=`.
    for outcome in run_jobs(sorted(owners, key=lambda job: job.seed), resources, ["test"]):
        ended[outcome.job] = outcome
        for task in owners[outcome.job]:
            parent.child(f"{task.name} / seed {outcome.job.seed}", outcome.job).log_outcome(outcome, "test")
        watch(len(ended), len(owners), owners[outcome.job][0].name + " failed" * bool(outcome.error))
    return ended


def rows_of(
    tasks: Sequence[Task], ended: Mapping[Job, Outcome], paper: Paper, weigh: Mapping[str, bool], within: float
) -> list[ReproducedRow]:
    """Return the table's rows. Those of one corpus that have a published score are corrected together."""
    comparisons = Counter(task.corpus for task in tasks if task.published)
    return [_row(task, ended, paper, weigh[task.corpus], within, max(1, comparisons[task.corpus])) for task in tasks]


def _row(
    task: Task, ended: Mapping[Job, Outcome], paper: Paper, weigh: bool, within: float, comparisons: int
) -> ReproducedRow:
    """Make one row. With a failed run it gets no figure: a mean over its other seeds would flatter it."""
    error = task.error or next((ended[job].error for job in task.jobs if ended[job].error), None)
    seeds = [] if error else [outcomes.results(job, "test") for job in task.jobs]
    published = {metric: task.published.get(metric) for metric in paper.metrics}
    scores = {
        metric: ComparedScore.of(seeds, metric, theirs, weigh, within, comparisons) if seeds else ComparedScore(theirs)
        for metric, theirs in published.items()
    }
    curve = _by_length(seeds, paper.metrics) if paper.by_length else []
    entry = task.entry
    return ReproducedRow(
        entry.name, entry.label, task.corpus, task.keys, len(task.jobs), scores, task.note, error, curve
    )


def _by_length(seeds: Sequence[Results], metrics: Sequence[str]) -> list[dict[str, float]]:
    return [
        {name: mean(each[name] for each in groups) for name in ("sentences", "documents", *metrics)}
        for groups in zip(*(grouped(each, "sentences") for each in seeds), strict=True)
    ]


def log_reproduction(run: Run, table: Reproduction, paper: Paper) -> None:
    curves = {each.model: each.by_length for each in table.rows if each.by_length}
    corpus, mismatch = next(iter(table.mismatches.items()))
    where = corpus + ", not the paper's corpus" * bool(mismatch)
    figures = dict(comparison_figures(curves, paper.by_length, where)) if curves else {}
    log_table(run, table, figures, {"rows": [each.as_json() for each in table.rows], "notes": table.notes})
    logged: dict[str, float] = {}
    for row in table.rows:
        corpus = "".join(each if each.isascii() and each.isalnum() else "_" for each in row.data)[:100]
        for metric, score in row.metrics.items():
            values = {name: getattr(score, name) for name in ("published", "ours", "weighted", "difference")}
            values |= dict(zip(("ci_low", "ci_high"), score.ci or (), strict=False))
            prefix = f"{corpus}/{row.model}/{metric}_"
            logged |= {prefix + name: value for name, value in values.items() if value is not None}
    run.log_metrics(logged)
    run.set_tags({"result": against_the_paper(logged)})
