"""The `evaluate` command."""

from dataclasses import dataclass
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.config.command_settings import EvaluateSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.evaluation.report import report
from cohlab.platform.reports import summaries
from cohlab.platform.reports.results import Result
from cohlab.platform.reports.tables import Block
from cohlab.platform.trained.dataset import Dataset, Selection
from cohlab.platform.trained.held_out_documents import HeldOutDocuments
from cohlab.platform.trained.trained_model import TrainedModel

OPTIONAL_KEYS = ("harder", "correlation")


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
    skipped: int
    skipped_by_reason: dict[str, int]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return what `format=json` prints, without the parts that were not asked for."""
        return {key: value for key, value in super().to_dict().items() if key not in OPTIONAL_KEYS or value}


def evaluate(request: Request[EvaluateSettings]) -> EvaluateResult:
    """Score a trained model on documents that it has not seen, and with `rating=` against people's ratings."""
    settings = request.settings
    model = TrainedModel.load(request)
    rating = request.data.get("rating")
    if rating:
        selection = _select_rated(request, rating, model)
    else:
        selection = Dataset.of(request.data, [model]).select(settings.split)
    held_out = HeldOutDocuments.for_model(selection, model, request)
    warnings = list(held_out.warnings)

    correlation = None
    if rating:
        from cohlab.platform.trained.agreement import measure_agreement  # SciPy's statistics are slow to import

        group = request.data.get("group")
        agreement = measure_agreement(model, held_out.texts, rating, group, selection.skipped)
        correlation = agreement.correlation
        warnings += agreement.warnings

    if not held_out.documents:
        raise UserError(f"There is no document of two or more sentences to evaluate on. {held_out.skipped_in_words}")
    scores = report(model.evaluate(held_out.documents, settings.harder))
    return _result(settings, held_out, scores, correlation, warnings)


def _select_rated(request: Request[EvaluateSettings], rating: str, model: TrainedModel) -> Selection:
    """Return the rated texts. No model is trained on ratings, so all of a named input counts unless split= is typed."""
    typed = dict(request.data)
    group = typed.pop("group", None)  # here it says what is correlated apart, and not what was split apart
    del typed["rating"]
    dataset = Dataset.of(typed, [model])
    rated = dataset.select_rated(rating, group)
    if request.settings.split == "all" or (typed.get("source") and "split" not in request.given):
        return rated
    # A prepared split has lost its other columns, so it only says which of the rated texts to keep.
    of_split = dataset.select(request.settings.split)
    return rated if of_split.split == "all" else rated.restricted_to(of_split, model.removal)


def _result(
    settings: EvaluateSettings,
    held_out: HeldOutDocuments,
    scores: dict[str, Any],
    correlation: dict[str, Any] | None,
    warnings: list[str],
) -> EvaluateResult:
    blocks: list[Block] = [f"{held_out.summary}\n"]
    records = summaries.score_records(held_out.split, scores)
    if correlation:
        blocks.append(summaries.agreement(correlation))
        records += summaries.agreement_records(held_out.split, correlation)
    blocks.append(summaries.scores(held_out.split, scores))
    if settings.harder:
        blocks.append(summaries.harder(scores["harder"]))
    blocks += summaries.breakdown(scores)
    blocks += [f"Warning: {warning}" for warning in warnings]
    return EvaluateResult(
        **scores,
        run=settings.run,
        split=held_out.split,
        scored=held_out.description,
        correlation=correlation,
        skipped=sum(held_out.skipped.values()),
        skipped_by_reason=held_out.skipped,
        warnings=warnings,
        blocks=blocks,
        records=records,
    )
