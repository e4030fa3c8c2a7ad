"""The `ablate` command."""

import logging
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.ablation import tuning, unseen
from cohlab.platform.ablation.ablation import first_seeds, run_design
from cohlab.platform.ablation.design import Design
from cohlab.platform.ablation.paired_result import PairedResult, unchanged
from cohlab.platform.ablation.planning import can_fold, check_paired, plan_design
from cohlab.platform.ablation.recording import record
from cohlab.platform.config.ablation_settings import AblationSettings
from cohlab.platform.config.model_yaml import fields_written_by_user
from cohlab.platform.config.requests import Request
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import keeping_ray
from cohlab.platform.reports.notices import warn
from cohlab.platform.runtime.plan import DryRunResult, Plan
from cohlab.platform.runtime.runtime import objective
from cohlab.platform.runtime.training_data import TrainingData
from cohlab.platform.search.finalists import FOLDS, TINY_DEV, folds_for
from cohlab.platform.search.space import Space
from cohlab.platform.search.stored_study import winner_of
from cohlab.platform.stats.power import seeds_for_significance
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.training.job import Job

if TYPE_CHECKING:
    from cohlab.platform.trained.starting_model import StartingModel

logger = logging.getLogger("cohlab")


@dataclass(frozen=True, kw_only=True, repr=False)
class AblateResult(PairedResult):
    effects: list[dict[str, Any]]
    curves: list[dict[str, Any]]
    stopped: str | None
    trainings: int


def ablate(request: Request[AblationSettings]) -> AblateResult | DryRunResult:
    """Train a model's variants on the same seeds, and compare each with the baseline."""
    settings = request.settings
    if winner := winner_of(settings.baseline) if settings.baseline else None:
        kept = winner.keys() & {"model", "metric", "init"} - request.given
        settings = replace(settings, **{key: winner[key] for key in kept})
    request, start = runtime.started(replace(request, settings=settings))
    design = _design(request, winner, start)
    settings = _with_defaults(request, design)
    design.check_runs((settings.most_seeds or first_seeds(settings)) + (settings.trials or 0))
    metric = objective(design.variants[0].model, settings)
    spaces = tuning.spaces(design, settings, metric, set(request.model)) if settings.trials else []
    if start:
        spaces = [start.narrowed(space, fields_written_by_user(settings.model, settings.space)) for space in spaces]
        for each in design.variants:
            start.check(each.config.values())
            start.reading(each.data.values())
    resources = runtime.resources_for(settings, alone=False)
    with keeping_ray():
        # They share the tokenized input, and so the documents of dev and test.
        wanted = dict.fromkeys(each.data for each in design.variants)
        corpora = {each: TrainingData.prepared(each.values(), start) for each in wanted}
        jobs = [corpora[each.data].job(each.model, each.config, settings) for each in design.variants]
        data = corpora[design.variants[0].data]
        settings = replace(settings, folds=_folds(design, jobs, settings))
        jobs = [replace(job, folds=settings.folds or None) for job in jobs]
        judged = unseen.unseen_documents(jobs[0].corpus, settings, winner) if winner else None
        seed = unseen.first_seed(settings, winner)
        warnings = warn(_cautions(design, settings, data.corpus, judged))
        warnings += dict.fromkeys(warning for each in corpora.values() for warning in each.corpus.warnings)
        if settings.dry_run:
            return _plan(design, jobs, spaces, settings, resources, seed).result()
        models = ",".join(dict.fromkeys(each.model for each in jobs))
        name = settings.study or f"ablation of {models} on {data.corpus.name}"
        with Tracker.session() as tracker, request.progress("run") as update:
            parent = tracker.open(name, kind="ablation", key=settings.study and f"ablation {settings.study}")
            parent.log_dict({"settings": settings.values(), "data": data.settings}, "settings.json")
            if spaces:
                recorded = {config: prepared.settings for config, prepared in corpora.items()}
                jobs = tuning.tuned(design, jobs, spaces, settings, resources, parent, recorded)
            jobs = [replace(job, seed=seed) for job in jobs]
            found = run_design(design, jobs, settings, resources, parent, update, judged)
            table = replace(found.table, warnings=warnings + warn(unchanged(found.table)))
            record(parent, table, found.variants, [seed] * len(jobs))
            if table.rows[0].error:
                raise RunFailed(f"There is nothing to compare with, since {table.failures[0]}")
            parent.end("complete")
    return AblateResult.of(table, parent.id, trainings=found.trainings)


def _design(request: Request[AblationSettings], winner: dict[str, Any] | None, start: "StartingModel | None") -> Design:
    """Plan the variants of a study's `winner`, of the model that init= names, or of the model's defaults."""
    settings, data_keys = request.settings, request.data
    if start:
        winner = winner or {"model": settings.model, "config": start.config.values(), "data": None}
        data_keys = start.data | data_keys
    design = plan_design(settings, request.model, data_keys, winner, start.fits if start else None)
    check_paired(design, settings)
    return design


def _with_defaults(request: Request[AblationSettings], design: Design) -> AblationSettings:
    """Fill in the objective, the split, and enough seeds for this many comparisons."""
    settings = request.settings
    filled: dict[str, Any] = {
        "metric": objective(design.variants[0].model, settings),
        "split": settings.judged_split,
    }
    if "seeds" not in request.given:
        filled["seeds"] = max(first_seeds(settings), seeds_for_significance(len(design.variants) - 1))
    if settings.split is None and settings.judged_split == "test":
        logger.info("Tuning sees train and dev, so the variants are judged on test, and on seeds that it did not use.")
    return settings.from_values(settings.values() | filled)


def _folds(design: Design, jobs: list[Job], settings: AblationSettings) -> int | None:
    """Return the folds that were typed; or, as in a search, three if dev is tiny."""
    if settings.folds is not None:
        return settings.folds
    if not can_fold(design, settings) or not all(folds_for(job, TINY_DEV) for job in jobs):
        return None
    logger.info(f"Dev is too small to judge or choose by, so {FOLDS} folds of train take its place; folds=0 uses dev.")
    return FOLDS


def _cautions(
    design: Design, settings: AblationSettings, corpus: Corpus, judged: NDArray[np.bool_] | None
) -> list[str]:
    """Return what the table's reader must know of how it was made."""
    cautions = []
    if settings.seeds != "auto" and settings.seeds < (needed := seeds_for_significance(len(design.variants) - 1)):
        cautions.append(
            f"{settings.seeds} seeds are too few for their agreement alone ever to reach significance; that takes "
            f"{needed} here. Only large effects can show, and verdicts rest on the seeds' scores being about normal."
        )
    count = corpus.manifest["documents"]["dev"]
    if settings.judged_split == "dev" and not settings.folds and count < TINY_DEV:
        cautions.append(f"{count} dev documents are too few to show any but large effects.")
    if settings.baseline and "," in settings.model and not settings.trials:
        cautions.append("Only the first model was tuned, which favours it.")
    if judged is not None and not judged.all():
        cautions.append(
            f"{(~judged).sum():,} of {len(judged):,} documents are left out, since the study '{settings.baseline}' "
            "trained on them or chose its winner by them."
        )
    return cautions


def _plan(
    design: Design, jobs: list[Job], spaces: list[Space], settings: AblationSettings, resources: Resources, seed: int
) -> Plan:
    if settings.seeds == "auto":
        logger.info("This is the first round; how many follow depends on its results")
    plan = Plan(resources)
    for at, (variant, job) in enumerate(zip(design.variants, jobs, strict=True)):
        if spaces:
            plan.add_search(job, spaces[at], SearchSettings(trials=settings.trials), f"{variant.name}, ")
        for each in replace(job, seed=seed).seeded(first_seeds(settings)):
            if each.folds and settings.judged_split == "test":
                plan.add(f"{variant.name}, folds", each, "dev")
                each = each.on_all_of_train(each.epochs)
            plan.add(variant.name, each, settings.part)
    return plan
