"""The `ablate` command."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from cohlab.platform.ablation import tuning
from cohlab.platform.ablation.ablation import first_seeds, run_design
from cohlab.platform.ablation.design import Design
from cohlab.platform.ablation.planning import check_paired, plan_design
from cohlab.platform.ablation.recording import record
from cohlab.platform.ablation.settings import AblationSettings
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import keeping_ray
from cohlab.platform.search.settings import SearchSettings
from cohlab.platform.search.space import Space
from cohlab.platform.search.stored_study import winner_of
from cohlab.platform.stats.power import seeds_for_significance
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.training.job import Job
from cohlab.platform.workflows import setup
from cohlab.platform.workflows.dry_run import DryRunResult, Plan
from cohlab.platform.workflows.paired import PairedResult, unchanged, warn
from cohlab.platform.workflows.requests import Request

FEW_DOCUMENTS = 20


@dataclass(frozen=True, kw_only=True, repr=False)
class AblateResult(PairedResult):
    effects: list[dict[str, Any]]
    curves: list[dict[str, Any]]
    stopped: str | None
    trainings: int


def ablate(request: Request[AblationSettings]) -> AblateResult | DryRunResult:
    settings = request.settings
    if winner := winner_of(settings.baseline) if settings.baseline else None:
        kept = winner.keys() & {"model", "metric", "init"} - request.given
        settings = replace(settings, **{key: winner[key] for key in kept})
    request, start = setup.started(replace(request, settings=settings))
    settings, data_keys = request.settings, request.data
    if start:
        winner = winner or {"model": settings.model, "config": start.config.values(), "data": None}
        data_keys = start.data | data_keys
    design = plan_design(settings, request.model, data_keys, winner, start.fits if start else None)
    check_paired(design, settings)
    design.check_runs((settings.most_seeds or first_seeds(settings)) + (settings.trials or 0))
    metric = setup.objective(design.variants[0].model, settings)
    settings = settings.from_values(settings.values() | {"metric": metric})
    spaces = tuning.spaces(design, settings, metric, set(request.model)) if settings.trials else []
    if start:
        spaces = [start.narrowed(each) for each in spaces]
        for each in design.variants:
            start.check(each.config.values())
            start.reading(each.data.values())
    resources = setup.resources_for(settings, alone=False)
    warnings = warn(_cautions(design, settings))
    with keeping_ray():
        # They share the tokenized input, and so the documents of dev and test.
        wanted = dict.fromkeys(each.data for each in design.variants)
        corpora = {each: setup.TrainingData.prepared(each.values(), start) for each in wanted}
        jobs = [corpora[each.data].job(each.model, each.config, settings) for each in design.variants]
        data = corpora[design.variants[0].data]
        warnings += dict.fromkeys(warning for each in corpora.values() for warning in each.corpus.warnings)
        warnings += warn(_few_documents(data, settings))
        if settings.dry_run:
            return _plan(design, jobs, spaces, settings, resources).result()
        models = ",".join(dict.fromkeys(each.model for each in jobs))
        name = settings.study or f"ablation of {models} on {data.corpus.name}"
        with Tracker.session() as tracker, request.progress("run") as update:
            parent = tracker.open(name, kind="ablation", key=settings.study and f"ablation {settings.study}")
            parent.log_dict({"settings": settings.values(), "data": data.settings}, "settings.json")
            if spaces:
                jobs = tuning.tuned(design, jobs, spaces, settings, resources, parent)
            found = run_design(design, jobs, settings, resources, parent, update)
            table = replace(found.table, warnings=warnings + warn(unchanged(found.table)))
            record(parent, table, found.variants, [settings.seed] * len(jobs))
            if table.rows[0].error:
                raise RunFailed(f"There is nothing to compare with, since {table.failures[0]}")
            parent.end("complete")
    return AblateResult.of(table, parent.id, trainings=found.trainings)


def _cautions(design: Design, settings: AblationSettings) -> list[str]:
    found = []
    if settings.seeds != "auto" and settings.seeds < (needed := seeds_for_significance(len(design.variants) - 1)):
        found.append(
            f"{settings.seeds} seeds are too few for their agreement alone ever to reach significance; that takes "
            f"{needed} here. Only large effects can show, and verdicts rest on the seeds' scores being about normal."
        )
    if settings.baseline and settings.split == "dev":
        found.append(
            "The baseline was tuned, perhaps on these documents, which favours it. split=test is free of that."
        )
    return found


def _few_documents(data: setup.TrainingData, settings: AblationSettings) -> list[str]:
    count = data.corpus.manifest["documents"]["dev"]
    if settings.split == "test" or settings.folds or count >= FEW_DOCUMENTS:
        return []
    return [f"{count} dev documents are too few to tell variants apart; folds=3 cross-validates on train."]


def _plan(
    design: Design, jobs: list[Job], spaces: list[Space], settings: AblationSettings, resources: Resources
) -> Plan:
    if settings.seeds == "auto":
        logging.getLogger("cohlab").info("This is the first round; how many follow depends on its results")
    plan = Plan(resources)
    for at, (variant, job) in enumerate(zip(design.variants, jobs, strict=True)):
        if spaces:
            plan.add_search(job, spaces[at], SearchSettings(trials=settings.trials), f"{variant.name}, ")
        for each in job.seeded(first_seeds(settings)):
            if each.folds and settings.split == "test":
                plan.add(f"{variant.name}, folds", each, "dev")
                each = each.on_all_of_train(each.epochs)
            plan.add(variant.name, each, settings.part)
    return plan
