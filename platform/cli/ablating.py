"""The steps of the `ablate` command."""

import logging
from dataclasses import asdict, replace
from typing import Any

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
from cohlab.platform.search.study import winner_of
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.training.job import Job
from cohlab.platform.training.resources import Resources


def run_ablation(arguments: Arguments, output: Output) -> None:
    winner = winner_of(arguments.settings.baseline) if arguments.settings.baseline else None
    arguments = _inheriting(arguments, winner) if winner else arguments
    settings: AblationSettings = arguments.settings
    design = plan_design(settings, arguments.preset | arguments.model, winner)
    design.check_runs(settings.seeds + (settings.trials or 0))
    metric = setup.objective(design.variants[0].model, settings)
    settings = settings.from_values(settings.values() | {"metric": metric})
    spaces = tuning.spaces(design, settings, metric, {*arguments.model, *arguments.preset}) if settings.trials else []
    resources = setup.resources_for(settings, alone=False)
    warnings = _warn(_cautions(len(design.variants) - 1, settings))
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
    same = [each.variant for each in table.rows[1:] if each.ci == [0, 0]]
    warnings += _warn(
        [f"{name} gave the baseline's results exactly; it may have no bearing on {metric} here." for name in same]
    )
    _show(output, table)
    output.text(f"Open the report: cohlab ui run={parent.id}")
    output.json({"run": parent.id, **asdict(table), "trainings": trainings, "warnings": warnings})


def _inheriting(arguments: Arguments, winner: dict[str, Any]) -> Arguments:
    """A study's model, objective and corpus, unless others were typed."""
    settings = replace(
        arguments.settings, **{key: winner[key] for key in ("model", "metric") if key not in arguments.given}
    )
    inherited = {} if "source" in arguments.data else winner["data"] or {}
    return replace(arguments, settings=settings, data=inherited | arguments.data)


def _cautions(comparisons: int, settings: AblationSettings) -> list[str]:
    found = []
    if settings.seeds < (needed := seeds_for_significance(comparisons)):
        found.append(
            f"{settings.seeds} seeds are too few for their agreement alone ever to reach significance; that takes "
            f"{needed} here. Only large effects can show, and verdicts rest on the seeds' scores being about normal."
        )
    if settings.baseline and settings.split == "dev":
        found.append(
            "The baseline was tuned, perhaps on these documents, which favours it. split=test is free of that."
        )
    return found


def _warn(messages: list[str]) -> list[str]:
    for each in messages:
        logging.getLogger("cohlab").warning(each)
    return messages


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
            plan.add(variant.name, each, settings.part)
    return plan


def _show(output: Output, table: AblationTable) -> None:
    for section in table.sections():
        output.table(*section)
    for line in (*table.failures, LEGEND, ""):
        output.text(line)
