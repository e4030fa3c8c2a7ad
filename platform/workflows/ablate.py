"""The `ablate` command."""

import logging
from dataclasses import asdict, dataclass, replace
from typing import Any

from cohlab.platform.ablation import tuning
from cohlab.platform.ablation.ablation import run_design, seeded
from cohlab.platform.ablation.design import Design
from cohlab.platform.ablation.planning import plan_design
from cohlab.platform.ablation.settings import AblationSettings
from cohlab.platform.evaluation.comparison import seeds_for_significance
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import keeping_ray
from cohlab.platform.reports.tables import Block
from cohlab.platform.search.settings import SearchSettings
from cohlab.platform.search.space import Space
from cohlab.platform.search.study import winner_of
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.training.job import Job
from cohlab.platform.workflows import setup
from cohlab.platform.workflows.dry_run import DryRunResult, Plan
from cohlab.platform.workflows.requests import Request
from cohlab.platform.workflows.results import TableResult


@dataclass(frozen=True, kw_only=True, repr=False)
class AblateResult(TableResult):
    run: str
    metric: str
    split: str
    corpus: str
    seeds: int
    documents: int
    rows: list[dict[str, Any]]  # the baseline first
    effects: list[dict[str, Any]]
    by_length: list[dict[str, Any]]
    trainings: int
    warnings: list[str]


def ablate(request: Request[AblationSettings]) -> AblateResult | DryRunResult:
    winner = winner_of(request.settings.baseline) if request.settings.baseline else None
    request = _inheriting(request, winner) if winner else request
    settings = request.settings
    design = plan_design(settings, request.model, winner)
    design.check_runs(settings.seeds + (settings.trials or 0))
    metric = setup.objective(design.variants[0].model, settings)
    settings = settings.from_values(settings.values() | {"metric": metric})
    spaces = tuning.spaces(design, settings, metric, set(request.model)) if settings.trials else []
    resources = setup.resources_for(settings, alone=False)
    warnings = _warn(_cautions(len(design.variants) - 1, settings))
    with keeping_ray():
        data = setup.TrainingData.prepared(request.data)
        jobs = [data.job(each.model, each.config, settings) for each in design.variants]
        if settings.split == "dev":
            data.warn_of_small_dev(settings)
        if settings.dry_run:
            return _plan(design, jobs, spaces, settings, resources).result()
        name = (
            settings.study
            or f"ablation of {','.join(dict.fromkeys(each.model for each in jobs))} on {data.corpus.name}"
        )
        with Tracker.session() as tracker, request.progress("run") as update:
            parent = tracker.open(name, kind="ablation", key=settings.study and f"ablation {settings.study}")
            parent.log_dict({"settings": settings.values(), "data": data.settings}, "settings.json")
            if spaces:
                jobs = tuning.tuned(design, jobs, spaces, settings, resources, parent)
            table, trainings = run_design(design, jobs, settings, resources, parent, update)
            if table.rows[0].error:
                raise RunFailed(f"There is nothing to compare with, since {table.failures[0]}")
            parent.end("complete")
    same = [each.variant for each in table.rows[1:] if each.ci == [0, 0]]
    warnings += _warn(
        [f"{name} gave the baseline's results exactly; it may have no bearing on {metric} here." for name in same]
    )
    blocks: list[Block] = [*table.sections(), *table.notes, "", f"Open the report: cohlab ui run={parent.id}"]
    keys: dict[str, Any] = asdict(table) | {"run": parent.id, "trainings": trainings, "warnings": warnings}
    return AblateResult(**keys, table=table, blocks=blocks, records=keys["rows"])


def _inheriting(request: Request[AblationSettings], winner: dict[str, Any]) -> Request[AblationSettings]:
    """A study's model, objective and corpus, unless others were typed."""
    settings = replace(
        request.settings, **{key: winner[key] for key in ("model", "metric") if key not in request.given}
    )
    inherited = {} if "source" in request.data else winner["data"] or {}
    return replace(request, settings=settings, data=inherited | request.data)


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
