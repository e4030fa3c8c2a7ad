"""Run a design: every variant on every seed, in parallel, logged as nested runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace

import pyarrow as pa

from cohlab.platform.ablation.analysis import VariantResults, analyse
from cohlab.platform.ablation.design import Design
from cohlab.platform.ablation.settings import AblationSettings
from cohlab.platform.execution.jobs import run_jobs
from cohlab.platform.execution.resources import Resources
from cohlab.platform.reports.ablation_plots import ablation_figures
from cohlab.platform.reports.ablation_table import AblationTable
from cohlab.platform.tracking.table_report import log_table
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.outcomes import Outcome


def seeded(jobs: Sequence[Job], seeds: int) -> list[Job]:
    """Each variant's job on the same seeds, variant by variant."""
    return [replace(job, seed=job.seed + number) for job in jobs for number in range(seeds)]


def run_design(
    design: Design,
    jobs: Sequence[Job],
    settings: AblationSettings,
    resources: Resources,
    parent: Run,
    watch: Callable[[int, int, str], None] = lambda done, total, detail: None,
) -> tuple[AblationTable, int]:
    """`jobs` has one job for each variant. Returns the table, and the number of trainings that it took."""
    groups = [
        parent.child(variant.name, job, kind="variant") for variant, job in zip(design.variants, jobs, strict=True)
    ]
    every = seeded(jobs, settings.seeds)
    owners: dict[Job, list[int]] = {}  # variants may coincide
    for at, job in enumerate(every):
        owners.setdefault(job, []).append(at // settings.seeds)
    ended: dict[Job, Outcome] = {}
    for job, outcome in _outcomes(list(owners), settings.part, resources):
        ended[job] = outcome
        for at in owners[job]:
            run = groups[at].child(f"{design.variants[at].name} / seed {job.seed}", outcome.job)
            run.log_outcome(outcome, settings.part)
        failed = sum(bool(each.error) for each in ended.values())
        watch(len(ended), len(owners), f"{failed} failed" if failed else "")

    scores = [
        VariantResults(
            [
                ended[job].error or outcomes.results(ended[job].job, settings.part)
                for job in seeded([each], settings.seeds)
            ]
        )
        for each in jobs
    ]
    split = f"{settings.folds} folds of train" if settings.folds and settings.split == "dev" else settings.split
    table = analyse(design, scores, jobs[0].metric, split, jobs[0].corpus.name)
    for group, row in zip(groups, table.rows, strict=True):
        figures = {
            f"{settings.split}_{table.metric}": row.mean,
            "std": row.std,
            "delta": row.delta,
            "p": row.p,
        }
        group.log_metrics({name: value for name, value in figures.items() if value is not None})
        group.set_tags({"verdict": row.verdict})
        group.end("failed" if row.error else "complete", row.error)
    log_table(parent, table, ablation_figures(table), asdict(table))
    parent.log_parquet(_documents(design, scores, settings.seed), "documents.parquet")
    parent.set_tags({"metric": table.metric, "split": table.split})
    return table, len({each.job.key for each in ended.values() if not each.reused})


def _outcomes(jobs: list[Job], split: outcomes.Part, resources: Resources) -> Iterator[tuple[Job, Outcome]]:
    """Each job with its outcome. For test, a cross-validation only finds how long to train on all of train."""
    if split != "test" or not jobs[0].folds:
        yield from ((each.job, each) for each in run_jobs(jobs, resources, [split]))
        return
    origins: dict[Job, list[Job]] = {}
    for each in run_jobs(jobs, resources, []):
        if each.error:
            yield each.job, each
        else:
            origins.setdefault(each.job.on_all_of_train(each.history[-1].best_number), []).append(each.job)
    for each in run_jobs(list(origins), resources, [split]):
        yield from ((job, each) for job in origins[each.job])


def _documents(design: Design, scores: Sequence[VariantResults], first_seed: int) -> pa.Table:
    """A row for each variant, seed and document."""
    tables = [
        each.table.add_column(0, "seed", pa.repeat(seed, len(each))).add_column(
            0, "variant", pa.repeat(variant.name, len(each))
        )
        for variant, own in zip(design.variants, scores, strict=True)
        for seed, each in enumerate(own.seeds, first_seed)
        if not isinstance(each, str)
    ]
    return pa.concat_tables(tables) if tables else pa.table({})
