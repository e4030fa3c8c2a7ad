"""The `evaluate` command."""

from dataclasses import dataclass
from itertools import count
from typing import Any

from cohlab.platform.evaluation.report import report
from cohlab.platform.reports import summaries
from cohlab.platform.reports.tables import Block
from cohlab.platform.workflows.requests import Request
from cohlab.platform.workflows.results import Result
from cohlab.platform.workflows.settings import EvaluateSettings
from cohlab.platform.workflows.using import corpus_records, open_model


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
    skipped: int

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in super().to_dict().items() if key != "harder" or value}


def evaluate(request: Request[EvaluateSettings]) -> EvaluateResult:
    settings, (run, model) = request.settings, open_model(request)
    (_, texts), read = corpus_records(request, run), count()
    summary = report(model.evaluate((text for text, _ in zip(texts, read, strict=False)), harder=settings.harder))
    skipped = next(read) - summary["documents"]
    blocks: list[Block] = [f"Skipped {skipped:,} documents of under two sentences.\n"] if skipped else []
    blocks.append(summaries.scores(settings.split, summary))
    if settings.harder:
        blocks.append(summaries.harder(summary["harder"]))
    blocks += summaries.breakdown(summary)
    records = summaries.score_records(settings.split, summary)
    return EvaluateResult(
        **summary, run=settings.run, split=settings.split, skipped=skipped, blocks=blocks, records=records
    )
