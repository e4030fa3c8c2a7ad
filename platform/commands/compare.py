"""The `compare` command."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cohlab.models.errors import UserError
from cohlab.platform.ablation.analysis import VariantResults, analyse, score_warnings
from cohlab.platform.ablation.design import MAX_VARIANTS, against_baseline
from cohlab.platform.ablation.over_seeds import Method, advice_over_seeds
from cohlab.platform.ablation.paired_result import PairedResult, unchanged
from cohlab.platform.ablation.rounds import Family
from cohlab.platform.ablation.table_artifacts import record
from cohlab.platform.config.command_settings import CompareSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.corpus.records import Record
from cohlab.platform.evaluation.agreement import check_judged
from cohlab.platform.evaluation.metrics import Results, check_metric, metrics_for
from cohlab.platform.evaluation.predictions import MissingPredictions, Predictions
from cohlab.platform.reports.ablation_table import AblationTable
from cohlab.platform.reports.labels import first_names
from cohlab.platform.reports.notices import warn
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.trained.compared_models import System, name_of, open_entries, split_entries
from cohlab.platform.trained.dataset import Dataset, Selection
from cohlab.platform.trained.held_out_documents import HeldOutDocuments, LabelledModel, OverlapPolicy
from cohlab.platform.trained.predictor import Predictor
from cohlab.platform.trained.trained_model import TrainedModel

SINGLE_RUNS = "A file of predictions is one run of its tool, and does not say which documents that was trained on."

LabelledSystem = tuple[str, System]


@dataclass(frozen=True, kw_only=True, repr=False)
class CompareResult(PairedResult):
    """What `compare` returns. Its frame has a row for each model."""

    runs: list[str]  # the id, folder or file of each row
    scored: str  # in words, such as "the test split of nips"
    skipped: int
    skipped_by_reason: dict[str, int]


def compare(request: Request[CompareSettings]) -> CompareResult:
    """Score models and files of predictions on the same unseen documents, and test each against the first."""
    settings = request.settings
    entries = _entries(settings.runs or "")
    systems = open_entries(entries)
    models = [(label, system) for label, system in systems if isinstance(system, TrainedModel)]
    files = [system for _, system in systems if isinstance(system, Predictions)]
    dataset, selection = _select(request, models)
    metric = _metric(settings, dataset, models, files)
    held_out = _unseen_documents(request, dataset, selection, models)
    results = _evaluate_each(request, systems, held_out)

    table = _test_against_first(results, metric, held_out.split, dataset.name, settings.within)
    file_warnings = [warning for file in files for warning in file.warnings(held_out.documents)]
    warnings = warn([*held_out.warnings, *file_warnings, *score_warnings(results), *unchanged(table)])
    advice = SINGLE_RUNS if files else advice_over_seeds([Method.of(model) for _, model in models], metric)
    names = list(dict.fromkeys(name_of(system) for _, system in systems))
    table = replace(table, model=first_names(names), warnings=warnings, over_seeds=advice)

    run_id = _log_comparison(settings, table, results, [system for _, system in systems])
    return _result(table, run_id, _locations(entries, systems), held_out)


def _entries(runs: str) -> list[str]:
    entries = split_entries(runs)
    if not 2 <= len(entries) <= MAX_VARIANTS:
        raise UserError(
            f"runs= needs 2 to {MAX_VARIANTS} ids, exported folders or files of predictions, as runs=A,B. "
            "The first is the baseline."
        )
    return entries


def _select(request: Request[CompareSettings], models: Sequence[LabelledModel]) -> tuple[Dataset, Selection]:
    """Select the documents once, so that all meet the same sentences."""
    if models:
        return Dataset.selected(request, [model for _, model in models])
    if not request.data.get("source"):
        raise UserError("Files of predictions do not hold the true orders. Name their corpus with data=.")
    dataset = Dataset.of(request.data, [])
    # Files alone meet the documents that `prepare to=` gave their tools.
    return dataset, dataset.select_as_prepared(request.settings.split, "split" in request.given)


def _metric(
    settings: CompareSettings, dataset: Dataset, models: Sequence[LabelledModel], files: Sequence[Predictions]
) -> str:
    """Return the metric that was asked for, or else the first model's objective, or else one that all files give."""
    candidates: list[str] = list(metrics_for(dataset.judgements))
    if settings.metric:
        check_metric(settings.metric, dataset.judgements, dataset.name)
        candidates = [settings.metric]
    elif models and (objective := models[0][1].job_record["metric"]) in candidates:
        candidates.insert(0, objective)
    given_by = [(file.name, file.metrics(dataset.judgements)) for file in files]
    for metric in candidates:
        if all(metric in metrics for _, metrics in given_by):
            return metric
    offers = "; ".join(f"{name} gives {', '.join(metrics)}" for name, metrics in given_by)
    fault = f"Not every file gives {settings.metric}" if settings.metric else "The files have no metric in common"
    raise UserError(f"{fault}: {offers}. Discrimination needs scores, and the other metrics need orders.")


def _unseen_documents(
    request: Request[CompareSettings], dataset: Dataset, selection: Selection, models: Sequence[LabelledModel]
) -> HeldOutDocuments:
    policy = OverlapPolicy.of(request, selection.split)
    policy = replace(policy, keeps_train=False, refuses_train=request.settings.on_overlap == "fail")
    held_out = HeldOutDocuments.for_models(selection, models, policy)
    if dataset.judgements:
        check_judged(held_out.documents, dataset.reading.rating, dataset.reading.group, selection.skipped)
    elif len(held_out.documents) < 2:
        raise UserError(
            "A comparison needs at least 2 unseen documents of two or more sentences; "
            f"got {len(held_out.documents)}. {held_out.skipped_in_words}"
        )
    return held_out


def _evaluate_each(
    request: Request[CompareSettings], systems: Sequence[LabelledSystem], held_out: HeldOutDocuments
) -> list[VariantResults]:
    """Return each system's results. Files go first, so that a mistake in one shows before a model is run."""
    results: dict[int, Results] = {}
    for index, (_, system) in enumerate(systems):
        if isinstance(system, Predictions):
            results[index] = _evaluate_file(system, held_out)
    with request.progress("run") as update:
        for index, (_, system) in enumerate(systems):
            if isinstance(system, TrainedModel):
                predictor = system.load_predictor(request.settings.model)  # not kept, as all may not fit in memory
                results[index] = _evaluate_model(predictor, held_out.documents)
                update(len(results), len(systems), "")
    return [VariantResults(label, [results[index]]) for index, (label, _) in enumerate(systems)]


def _evaluate_model(predictor: Predictor, documents: Sequence[Record]) -> Results:
    if documents[0].judgement:
        return Results.of_scores(documents, (scored.score for scored in predictor.stream_scores(documents)))
    return predictor.evaluate(documents)


def _evaluate_file(file: Predictions, held_out: HeldOutDocuments) -> Results:
    try:
        return file.results(held_out.documents)
    except MissingPredictions as error:
        remedy = " To compare files alone on that test split, add split=test." if held_out.split == "all" else ""
        raise UserError(f"{error} The documents here are {held_out.description}.{remedy}") from error


def _test_against_first(
    results: list[VariantResults], metric: str, split: str, corpus_name: str, within: float
) -> AblationTable:
    labels = [result.name for result in results]
    differences = Family(against_baseline(labels), [1] * (len(results) - 1), within)
    no_interactions = Family([], [], within)
    return analyse(results, differences, no_interactions, metric, split, corpus_name)


def _log_comparison(
    settings: CompareSettings, table: AblationTable, results: list[VariantResults], systems: Sequence[System]
) -> str:
    """Log the comparison to MLflow, and return the id of its run."""
    best = systems[int(np.argmax([row.mean or 0 for row in table.rows]))]
    seeds = [system.job_record["seed"] if isinstance(system, TrainedModel) else 0 for system in systems]
    with Tracker.session() as tracker:
        run = tracker.open(f"comparison of {len(systems)} runs on {table.corpus}", kind="comparison")
        run.log_dict({"settings": settings.values()}, "settings.json")
        record(run, table, results, seeds)
        if isinstance(best, TrainedModel) and best.is_logged:  # the run of an exported folder may be in another MLflow
            run.set_tags({"best_run": best.run_id})
        run.end("complete")
    return run.id


def _locations(entries: Sequence[str], systems: Sequence[LabelledSystem]) -> list[str]:
    pairs = zip(entries, systems, strict=True)
    return [system.location if isinstance(system, TrainedModel) else entry for entry, (_, system) in pairs]


def _result(table: AblationTable, run_id: str, locations: list[str], held_out: HeldOutDocuments) -> CompareResult:
    result = CompareResult.of(
        table,
        run_id,
        runs=locations,
        scored=held_out.description,
        skipped=sum(held_out.skipped.values()),
        skipped_by_reason=held_out.skipped,
    )
    return replace(result, blocks=[f"{held_out.summary}\n", *result.blocks])
