"""Run a design: its variants on the same seeds, in parallel and round by round, logged as nested runs."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from math import inf
from time import monotonic

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.ablation.analysis import VariantResults, analyse, curves, score_tables
from cohlab.platform.ablation.design import Design, against_baseline
from cohlab.platform.ablation.rounds import Family, seeds_by_variant
from cohlab.platform.config.ablation_settings import AblationSettings
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.execution.jobs import Watch, run_jobs
from cohlab.platform.execution.resources import Resources
from cohlab.platform.reports.ablation_table import AblationTable, Stopped
from cohlab.platform.stats.looks import FIRST_LOOK
from cohlab.platform.stats.verdicts import OPEN
from cohlab.platform.tracking.tracker import Run, metric_name
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.outcomes import Outcome

Progress = Callable[[int, int, str], None]  # runs done, runs so far planned, detail


class _OutOfTime(BaseException):
    """Not an `Exception`, which would count as the failure of the job that it interrupts."""


@dataclass(frozen=True)
class Ablated:
    table: AblationTable
    variants: list[VariantResults]
    trainings: int


def first_seeds(settings: AblationSettings) -> int:
    return FIRST_LOOK if settings.seeds == "auto" else settings.seeds


def run_design(
    design: Design,
    jobs: Sequence[Job],
    settings: AblationSettings,
    resources: Resources,
    parent: Run,
    watch: Progress = lambda done, total, detail: None,
    judged: NDArray[np.bool_] | None = None,
) -> Ablated:
    """`jobs` has one job for each variant. A repeated call replays the rounds from the stored outcomes.

    `judged` says which rows of the split count, if not all do.
    """
    names, metric = [each.name for each in design.variants], jobs[0].metric
    groups = [parent.child(name, job, kind="variant") for name, job in zip(names, jobs, strict=True)]
    runs = _Runs(names, jobs, groups, settings.part, resources, watch, judged)
    families = [
        Family(each, [first_seeds(settings)] * len(each), settings.within, settings.most_seeds)
        for each in (against_baseline(names), design.effects)
    ]
    deadline, in_time = monotonic() + (settings.seconds or inf), True
    variants = runs.up_to(seeds_by_variant(families), inf)  # without the first round there would be no table
    while (following := [each.next_round(score_tables(variants, metric)) for each in families]) != families:
        try:
            variants, families = runs.up_to(seeds_by_variant(following), deadline), following
        except _OutOfTime:
            in_time = False
            break

    on_folds = settings.folds and settings.judged_split == "dev"
    split = f"{settings.folds} folds of train" if on_folds else settings.judged_split
    table = analyse(variants, families[0], families[1], metric, split, jobs[0].corpus.name)
    factors = design.numeric_factors([each.corpus.manifest["documents"]["train"] for each in jobs])
    table = replace(table, curves=curves(factors, score_tables(variants, metric), settings.seeds == "auto"))
    if settings.seeds == "auto":
        table = replace(table, stopped=_stopped(table) if in_time else "time")
    for group, row in zip(groups, table.rows, strict=True):
        figures = {metric_name(settings.part, metric): row.mean, "std": row.std, "delta": row.delta, "p": row.p}
        group.log_metrics({name: value for name, value in figures.items() if value is not None})
        group.set_tags({"verdict": row.verdict})
        group.end("failed" if row.error else "complete", row.error)
    if means := {group: row.mean for group, row in zip(groups, table.rows, strict=True) if row.mean is not None}:
        parent.name_best(max(means, key=means.__getitem__))
    return Ablated(table, variants, len(runs.trained))


def _stopped(table: AblationTable) -> Stopped:
    still_open = [each for each in (*table.rows, *table.effects) if each.verdict == OPEN]
    if not still_open:
        return "settled"
    return "documents" if all(each.limited_by_documents for each in still_open) else "max_seeds"


@dataclass
class _Runs:
    """The runs of one ablation so far."""

    names: Sequence[str]
    jobs: Sequence[Job]
    groups: Sequence[Run]
    part: outcomes.Part
    resources: Resources
    watch: Progress
    judged: NDArray[np.bool_] | None
    ended: dict[Job, tuple[Outcome, Results | str]] = field(default_factory=dict)
    logged: set[tuple[int, Job]] = field(default_factory=set)
    trained: set[str] = field(default_factory=set)

    def up_to(self, seeds: dict[int, int], deadline: float) -> list[VariantResults]:
        """Each variant's results on its number of `seeds`. What is stored is read even after the `deadline`."""
        wanted = {at: self.jobs[at].seeded(count) for at, count in seeds.items()}
        owners: dict[Job, list[int]] = {}  # variants may coincide
        for at, own in wanted.items():
            for job in own:
                owners.setdefault(job, []).append(at)

        new = [job for job in owners if job not in self.ended]

        def look_at_clock(*_: object) -> None:
            if monotonic() > deadline and not all(map(self._is_stored, new)):
                raise _OutOfTime

        look_at_clock()
        for job in owners.keys() & self.ended.keys():
            self._log(job, owners[job])
        with closing(_outcomes(new, self.part, self.resources, look_at_clock if deadline < inf else None)) as ending:
            for job, outcome in ending:
                self.ended[job] = outcome, outcome.error or self._results(outcome.job)
                self.trained |= set() if outcome.reused else {outcome.job.key}
                self._log(job, owners[job])
                failed = sum(isinstance(each, str) for _, each in self.ended.values())
                self.watch(len(self.ended), len(owners), f"{failed} failed" if failed else "")
        return [VariantResults(self.names[at], [self.ended[job][1] for job in own]) for at, own in wanted.items()]

    def _results(self, job: Job) -> Results:
        results = outcomes.results(job, self.part)
        return results if self.judged is None else results.where(self.judged[results.column("row")])

    def _is_stored(self, job: Job) -> bool:
        if job.folds and self.part == "test":
            if outcomes.must_train(job, []):
                return False
            job = job.on_all_of_train(outcomes.history(job)[-1].best_number)
        return not outcomes.missing(job, [self.part])

    def _log(self, job: Job, variants: Sequence[int]) -> None:
        outcome, _ = self.ended[job]
        for at in variants:
            if (at, job) not in self.logged:
                self.logged.add((at, job))
                run = self.groups[at].child(f"{self.names[at]} / seed {job.seed}", outcome.job)
                run.log_outcome(outcome, self.part)


def _outcomes(
    jobs: list[Job], split: outcomes.Part, resources: Resources, watch: Watch | None
) -> Generator[tuple[Job, Outcome], None, None]:
    """Each job with its outcome. For test, a cross-validation only finds how long to train on all of train."""
    if split != "test" or not any(each.folds for each in jobs):
        yield from ((each.job, each) for each in run_jobs(jobs, resources, [split], watch=watch))
        return
    origins: dict[Job, list[Job]] = {}
    for each in run_jobs(jobs, resources, [], watch=watch):
        if each.error:
            yield each.job, each
        else:
            origins.setdefault(each.job.on_all_of_train(each.history[-1].best_number), []).append(each.job)
    for each in run_jobs(list(origins), resources, [split], watch=watch):
        yield from ((job, each) for job in origins[each.job])
