"""The `compare` command."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cohlab.models.errors import UserError
from cohlab.platform.ablation.analysis import VariantResults, analyse
from cohlab.platform.ablation.design import MAX_VARIANTS, against_baseline
from cohlab.platform.ablation.over_seeds import Method, advice_over_seeds
from cohlab.platform.ablation.paired_result import PairedResult, unchanged
from cohlab.platform.ablation.rounds import Family
from cohlab.platform.ablation.table_artifacts import record
from cohlab.platform.config.command_settings import CompareSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.reports.ablation_table import AblationTable
from cohlab.platform.reports.notices import warn
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.trained.compared_models import open_entry, split_entries
from cohlab.platform.trained.dataset import Dataset
from cohlab.platform.trained.held_out_documents import HeldOutDocuments, LabelledModel, OverlapPolicy
from cohlab.platform.trained.trained_model import TrainedModel


@dataclass(frozen=True, kw_only=True, repr=False)
class CompareResult(PairedResult):
    """What `compare` returns. Its frame has a row for each model."""

    runs: list[str]  # the id or folder of each row
    scored: str  # in words, such as "the test split of nips"
    skipped: int
    skipped_by_reason: dict[str, int]


def compare(request: Request[CompareSettings]) -> CompareResult:
    """Score trained models on the same documents, which none of them has seen, and test each against the first."""
    settings = request.settings
    labelled_models = _open_models(settings.runs or "")
    models = [model for _, model in labelled_models]
    metric = settings.metric or models[0].job_record["metric"] or "tau"

    dataset = Dataset.of(request.data, models)
    held_out = _unseen_documents(request, dataset, labelled_models)
    results = _evaluate_each(request, labelled_models, held_out)

    table = _test_against_first(results, metric, held_out.split, dataset.name, settings.within)
    warnings = warn([*held_out.warnings, *unchanged(table)])
    advice = advice_over_seeds([Method.of(model) for model in models], metric)
    table = replace(table, warnings=warnings, over_seeds=advice)

    run_id = _log_comparison(settings, table, results, models)
    return _result(table, run_id, models, held_out)


def _open_models(runs: str) -> list[LabelledModel]:
    entries = split_entries(runs)
    if not 2 <= len(entries) <= MAX_VARIANTS:
        raise UserError(
            f"runs= needs 2 to {MAX_VARIANTS} ids or exported folders, as runs=A,B. The first is the baseline."
        )
    return [open_entry(entry) for entry in entries]


def _unseen_documents(
    request: Request[CompareSettings], dataset: Dataset, models: Sequence[LabelledModel]
) -> HeldOutDocuments:
    selection = dataset.select(request.settings.split)  # once, so that all models meet the same sentences
    policy = OverlapPolicy.of(request, selection.split)
    policy = replace(policy, keeps_train=False, refuses_train=request.settings.on_overlap == "fail")
    held_out = HeldOutDocuments.for_models(selection, models, policy)
    if len(held_out.documents) < 2:
        raise UserError(
            "A comparison needs at least 2 unseen documents of two or more sentences; "
            f"got {len(held_out.documents)}. {held_out.skipped_in_words}"
        )
    return held_out


def _evaluate_each(
    request: Request[CompareSettings], models: Sequence[LabelledModel], held_out: HeldOutDocuments
) -> list[VariantResults]:
    results = []
    with request.progress("run") as update:
        for label, model in models:
            predictor = model.load_predictor(request.settings.model)  # not kept, as all may not fit in memory
            results.append(VariantResults(label, [predictor.evaluate(held_out.documents)]))
            update(len(results), len(models), "")
    return results


def _test_against_first(
    results: list[VariantResults], metric: str, split: str, corpus_name: str, within: float
) -> AblationTable:
    labels = [result.name for result in results]
    differences = Family(against_baseline(labels), [1] * (len(results) - 1), within)
    no_interactions = Family([], [], within)
    return analyse(results, differences, no_interactions, metric, split, corpus_name)


def _log_comparison(
    settings: CompareSettings, table: AblationTable, results: list[VariantResults], models: Sequence[TrainedModel]
) -> str:
    """Log the comparison to MLflow, and return the id of its run."""
    best = models[int(np.argmax([row.mean or 0 for row in table.rows]))]
    with Tracker.session() as tracker:
        run = tracker.open(f"comparison of {len(models)} runs on {table.corpus}", kind="comparison")
        run.log_dict({"settings": settings.values()}, "settings.json")
        record(run, table, results, [model.job_record["seed"] for model in models])
        if not best.folder:  # the run of an exported folder may be in another MLflow
            run.set_tags({"best_run": best.run_id})
        run.end("complete")
    return run.id


def _result(
    table: AblationTable, run_id: str, models: Sequence[TrainedModel], held_out: HeldOutDocuments
) -> CompareResult:
    result = CompareResult.of(
        table,
        run_id,
        runs=[model.location for model in models],
        scored=held_out.description,
        skipped=sum(held_out.skipped.values()),
        skipped_by_reason=held_out.skipped,
    )
    return replace(result, blocks=[f"{held_out.summary}\n", *result.blocks])
