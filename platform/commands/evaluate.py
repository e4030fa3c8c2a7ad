"""The `evaluate` command."""

from dataclasses import dataclass
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.config.command_settings import EvaluateSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.evaluation import agreement
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.report import report
from cohlab.platform.reports import summaries
from cohlab.platform.reports.results import Result
from cohlab.platform.reports.tables import Block
from cohlab.platform.trained.dataset import Dataset
from cohlab.platform.trained.held_out_documents import HeldOutDocuments
from cohlab.platform.trained.trained_model import TrainedModel

OPTIONAL_KEYS = ("harder", "correlation", "preference")


@dataclass(frozen=True, kw_only=True, repr=False)
class EvaluateResult(Result):
    """What `evaluate` returns. Its frame has a row for each metric."""

    run: str | None
    split: str  # "all" if the input has no splits
    scored: str  # in words, such as "the test split of nips"
    documents: int
    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    weighted: dict[str, float] | None
    by_length: list[dict[str, Any]]
    by_category: list[dict[str, Any]]
    harder: list[dict[str, Any]] | None = None
    correlation: dict[str, Any] | None = None  # with rating=: spearman, kendall, ci and more
    preference: dict[str, Any] | None = None  # for pairs: accuracy, ci, pairs and more
    skipped: int
    skipped_by_reason: dict[str, int]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return what `format=json` prints, without the parts that were not asked for."""
        return {key: value for key, value in super().to_dict().items() if key not in OPTIONAL_KEYS or value}


def evaluate(request: Request[EvaluateSettings]) -> EvaluateResult:
    """Score a model on documents that it has not seen: by their true order, or by what people said of them."""
    settings = request.settings
    model = TrainedModel.load(request)
    dataset, selection = Dataset.selected(request, [model])
    held_out = HeldOutDocuments.for_model(selection, model, request)
    documents = held_out.documents
    if not dataset.judgements:
        if not documents:
            raise UserError(
                f"There is no document of two or more sentences to evaluate on. {held_out.skipped_in_words}"
            )
        return _result(settings, held_out, model.evaluate(documents, settings.harder))

    rating, group = dataset.reading.rating, dataset.reading.group
    agreement.check_judged(documents, rating, group, selection.skipped)
    results = Results.of_scores(documents, (scored.score for scored in model.score(documents)))
    if rating:
        return _result(settings, held_out, results, agreement.correlation(results, rating, group, selection.skipped))
    return _result(settings, held_out, results, preference=agreement.preference(results))


def _result(
    settings: EvaluateSettings,
    held_out: HeldOutDocuments,
    results: Results,
    correlation: dict[str, Any] | None = None,
    preference: dict[str, Any] | None = None,
) -> EvaluateResult:
    scores = report(results)
    warnings = [*held_out.warnings, *agreement.agreement_warnings(results)]
    blocks: list[Block] = [f"{held_out.summary}\n"]
    if correlation:
        blocks.append(summaries.agreement(correlation))
        records = summaries.agreement_records(held_out.split, correlation)
    else:
        blocks.append(summaries.scores(held_out.split, scores))
        records = summaries.score_records(held_out.split, scores)
    if "harder" in scores:
        blocks.append(summaries.harder(scores["harder"]))
    blocks += summaries.breakdown(scores)
    blocks += [f"Warning: {warning}" for warning in warnings]
    return EvaluateResult(
        **scores,
        run=settings.run,
        split=held_out.split,
        scored=held_out.description,
        correlation=correlation,
        preference=preference,
        skipped=sum(held_out.skipped.values()),
        skipped_by_reason=held_out.skipped,
        warnings=warnings,
        blocks=blocks,
        records=records,
    )
