"""The `evaluate` command."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from cohlab.models.errors import UserError
from cohlab.platform.config.command_settings import EvaluateSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.corpus.document_hashes import marks
from cohlab.platform.corpus.featurizer import sentences_of
from cohlab.platform.corpus.ratings import read_rated
from cohlab.platform.evaluation.report import report
from cohlab.platform.reports import summaries
from cohlab.platform.reports.results import Result
from cohlab.platform.reports.tables import Block
from cohlab.platform.tracking.saved_models import ModelRun
from cohlab.platform.trained.choosing import Choice, Input, choose
from cohlab.platform.trained.held_out import HeldOut, Policy, held_out
from cohlab.platform.trained.origins import removal_of
from cohlab.platform.trained.using import open_model, training_warnings, without_splits
from cohlab.platform.training.predictor import Predictor

OPTIONAL = ("harder", "correlation")


@dataclass(frozen=True, kw_only=True, repr=False)
class EvaluateResult(Result):
    """The rows are the metrics."""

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
        return {key: value for key, value in super().to_dict().items() if key not in OPTIONAL or value}


def evaluate(request: Request[EvaluateSettings]) -> EvaluateResult:
    """Score a trained model on documents that it has not seen."""
    settings, (run, model) = request.settings, open_model(request)
    if settings.rating:
        held, correlation, cautions = _against_ratings(request, settings.rating, run, model)
    else:
        data = Input.of(request.data, [run])
        held, correlation, cautions = _held_out(request, run, data, choose(data, settings.split)), None, []
    if not held.documents:
        raise UserError(f"There is no document of two or more sentences to evaluate on. {held.skipped_in_words}")
    summary = report(model.evaluate(held.documents, harder=settings.harder))
    warnings = [*training_warnings(run, model), *held.warnings, *cautions]

    blocks: list[Block] = [f"{held.summary}\n"]
    records = summaries.score_records(held.part, summary)
    if correlation:
        blocks.append(summaries.agreement(correlation))
        records += summaries.agreement_records(held.part, correlation)
    blocks.append(summaries.scores(held.part, summary))
    if settings.harder:
        blocks.append(summaries.harder(summary["harder"]))
    blocks += summaries.breakdown(summary)
    blocks += [f"Warning: {warning}" for warning in warnings]
    return EvaluateResult(
        **summary,
        run=settings.run,
        split=held.part,
        scored=held.description,
        correlation=correlation,
        skipped=sum(held.skipped.values()),
        skipped_by_reason=held.skipped,
        warnings=warnings,
        blocks=blocks,
        records=records,
    )


def _held_out(request: Request[EvaluateSettings], run: ModelRun, data: Input, choice: Choice) -> HeldOut:
    return held_out(data, choice, [("The model", run)], Policy.of(request, choice.part))


def _against_ratings(
    request: Request[EvaluateSettings], rating: str, run: ModelRun, model: Predictor
) -> tuple[HeldOut, dict[str, Any], list[str]]:
    """Return the rated texts that are new to the model, their correlation with its scores, and its warnings."""
    from cohlab.platform.trained.agreement import agreement  # SciPy's statistics are slow to load

    # Here group= says what is correlated apart, whichever column kept the run's own splits apart.
    group = request.data.get("group")
    data = Input.of({name: value for name, value in request.data.items() if name != "group"}, [run])
    unread = Counter[str]()
    read = read_rated(data.source, without_splits(replace(data.reading, group=group)), rating, unread)
    texts = [replace(record, text=sentences_of(record)) for record in read]
    choice = Choice("all", f"all of {data.name}", texts, unread)

    # No model is trained on ratings, so all splits of a named input count unless one is asked for.
    is_whole = request.settings.split == "all" or (request.data.get("source") and "split" not in request.given)
    if not is_whole and (split := choose(data, request.settings.split)).part != "all":
        # A prepared split has lost its other columns, so it only says which of the rated texts to keep.
        removal = removal_of(run)
        rated, wanted = (marks([removal.apply(list(text.text)) for text in side]) for side in (texts, split.documents))
        choice = Choice(split.part, split.description, list(compress(texts, np.isin(rated, wanted))), unread)
    held = _held_out(request, run, data, choice)
    return held, *agreement(model, held.texts, rating, group, unread)
