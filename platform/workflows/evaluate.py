"""The `evaluate` command."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from cohlab.platform.corpus.featurizer import sentences_of
from cohlab.platform.corpus.leaks import Tap
from cohlab.platform.corpus.marks import marks
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.evaluation.report import report
from cohlab.platform.reports import summaries
from cohlab.platform.reports.tables import Block
from cohlab.platform.tracking.saved_models import ModelRun
from cohlab.platform.training.predictor import Predictor
from cohlab.platform.workflows import using
from cohlab.platform.workflows.origins import Overlap
from cohlab.platform.workflows.requests import Request
from cohlab.platform.workflows.results import Result
from cohlab.platform.workflows.settings import EvaluateSettings

OPTIONAL = ("harder", "correlation")


@dataclass(frozen=True, kw_only=True, repr=False)
class EvaluateResult(Result):
    """The rows are the metrics."""

    run: str | None
    split: str
    documents: int
    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    weighted: dict[str, float] | None
    by_length: list[dict[str, Any]]
    by_category: list[dict[str, Any]]
    harder: list[dict[str, Any]] | None = None
    correlation: dict[str, Any] | None = None  # with rating=: spearman, kendall, ci and more
    skipped: int
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in super().to_dict().items() if key not in OPTIONAL or value}


def evaluate(request: Request[EvaluateSettings]) -> EvaluateResult:
    if request.settings.rating and request.data.get("source") and "split" not in request.given:
        request = replace(request, settings=replace(request.settings, split="all"))
    settings, (run, model) = request.settings, using.open_model(request)
    documents: Iterable[Record]
    if settings.rating:
        documents, correlation, cautions = _rated(request, run, model)
    else:
        documents, correlation, cautions = _in_sentences(using.corpus_records(request, run)[1]), None, []
    overlap = None
    if settings.split != "train" and not using.is_held_out(request, run):
        overlap = Overlap(run, documents, leaves_out=settings.split != "all" and bool(run.config().get("lineage")))
    texts = Tap(overlap or documents)
    summary = report(model.evaluate(texts, harder=settings.harder))
    skipped = texts.count - summary["documents"]
    warnings = [*using.training_warnings(run, model), *texts.leaks("the texts evaluated")]
    warnings += [*(overlap.warnings() if overlap else []), *cautions]

    blocks: list[Block] = [summaries.agreement(correlation)] if correlation else []
    blocks += [f"Skipped {skipped:,} documents of under two sentences.\n"] if skipped else []
    blocks.append(summaries.scores(settings.split, summary))
    if settings.harder:
        blocks.append(summaries.harder(summary["harder"]))
    blocks += summaries.breakdown(summary)
    blocks += [f"Warning: {each}" for each in warnings]
    records = summaries.score_records(settings.split, summary)
    records += summaries.agreement_records(settings.split, correlation) if correlation else []
    return EvaluateResult(
        **summary,
        run=settings.run,
        split=settings.split,
        correlation=correlation,
        skipped=skipped,
        warnings=warnings,
        blocks=blocks,
        records=records,
    )


def _in_sentences(records: Iterable[Record]) -> Iterator[Record]:
    return (replace(each, text=sentences_of(each)) for each in records)


def _rated(
    request: Request[EvaluateSettings], run: ModelRun, model: Predictor
) -> tuple[list[Record], dict[str, Any], list[str]]:
    """The records, their correlation and its warnings."""
    from cohlab.platform.workflows.agreement import agreement  # SciPy's statistics are slow to load

    data, rating, group = using.corpus_settings(request, run), str(request.settings.rating), request.data.get("group")
    reading, unread = ReadConfig.within(data), Counter[str]()
    read = list(_in_sentences(using.records(data["source"], reading, (rating, group) if group else (rating,), unread)))
    if request.settings.split != "all":  # a stored split has lost its other columns, so it only says which to keep
        inside = marks([sentences_of(each) for each in using.corpus_records(request, run)[1]])
        read = list(compress(read, np.isin(marks([each.text for each in read]), inside)))
    return read, *agreement(model, read, rating, group, reading.on_error == "skip", unread)
