"""The steps of the `ablate` command."""

import logging
from dataclasses import asdict

from cohlab.platform.ablation import tuning
from cohlab.platform.ablation.ablation import ablate, seeded
from cohlab.platform.ablation.design import Design
from cohlab.platform.ablation.planning import plan_design
from cohlab.platform.ablation.settings import AblationSettings
from cohlab.platform.cli import setup
from cohlab.platform.cli.arguments import Arguments
from cohlab.platform.cli.dry_run import Plan
from cohlab.platform.cli.output import Output
from cohlab.platform.cli.progress import progress
from cohlab.platform.evaluation.comparison import seeds_for_significance
from cohlab.platform.evaluation.table import LEGEND, AblationTable
from cohlab.platform.runtime.cluster import keeping_ray
from cohlab.platform.runtime.failure import RunFailed
from cohlab.platform.search.settings import SearchSettings
from cohlab.platform.search.space import Space
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.training.job import Job
from cohlab.platform.training.resources import Resources


def run_ablation(arguments: Arguments, output: Output) -> None:
    settings: AblationSettings = arguments.settings
    design = plan_design(settings, arguments.preset | arguments.model, "model" in arguments.given)
    design.check_runs(settings.seeds + (settings.trials or 0))
    metric = setup.objective(design.variants[0].model, settings)
    settings = settings.from_values(settings.values() | {"metric": metric})
    spaces = tuning.spaces(design, settings, metric, set(arguments.model)) if settings.trials else []
    resources = setup.resources_for(settings, alone=False)
    warnings = _seed_warnings(len(design.variants) - 1, settings.seeds)
    with keeping_ray():
        data = setup.Data.prepared(arguments)
        jobs = [data.job(each.model, each.config, settings) for each in design.variants]
        if settings.split == "dev":
            data.warn_of_small_dev(settings)
        if settings.dry_run:
            _plan(design, jobs, spaces, settings, resources).show(output)
            return
        name = (
            settings.study
            or f"ablation of {','.join(dict.fromkeys(each.model for each in jobs))} on {data.corpus.name}"
        )
        with Tracker.session() as tracker, progress("run") as update:
            parent = tracker.open(name, kind="ablation", key=settings.study and f"ablation {settings.study}")
            parent.log_dict({"settings": settings.values(), "data": data.settings}, "settings.json")
            if spaces:
                jobs = tuning.tuned(design, jobs, spaces, settings, resources, parent)
            table, trainings = ablate(design, jobs, settings, resources, parent, update)
            if table.rows[0].error:
                raise RunFailed(f"There is nothing to compare with, since {table.failures[0]}")
            parent.end("complete")
    _show(output, table)
    output.text(f"Open the report: cohlab ui run={parent.id}")
    output.json({"run": parent.id, **asdict(table), "trainings": trainings, "warnings": warnings})


def _seed_warnings(comparisons: int, seeds: int) -> list[str]:
    if seeds >= (needed := seeds_for_significance(comparisons)):
        return []
    warning = (
        f"{seeds} seeds are too few for their agreement alone ever to reach significance; that takes {needed} here. "
        "Only large effects can show, and verdicts rest on the seeds' scores being about normal."
    )
    logging.getLogger("cohlab").warning(warning)
    return [warning]


def _plan(
    design: Design, jobs: list[Job], spaces: list[Space], settings: AblationSettings, resources: Resources
) -> Plan:
    plan = Plan(resources)
    for at, (variant, job) in enumerate(zip(design.variants, jobs, strict=True)):
        if spaces:
            plan.add_search(job, spaces[at], SearchSettings(trials=settings.trials), f"{variant.name}, ")
        for each in seeded([job], settings.seeds):
            if each.folds and settings.split == "test":
                plan.add(f"{variant.name}, folds", each, "dev")
                each = each.on_all_of_train(each.epochs)
            plan.add(variant.name, each, settings.split)
    return plan


def _show(output: Output, table: AblationTable) -> None:
    for section in table.sections():
        output.table(*section)
    for line in (*table.failures, LEGEND, ""):
        output.text(line)
