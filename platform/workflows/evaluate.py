"""The `evaluate` command."""

from dataclasses import dataclass
from typing import Any

from cohlab.platform.corpus.leaks import Tap
from cohlab.platform.evaluation.report import report
from cohlab.platform.reports import summaries
from cohlab.platform.reports.tables import Block
from cohlab.platform.workflows.requests import Request
from cohlab.platform.workflows.results import Result
from cohlab.platform.workflows.settings import EvaluateSettings
from cohlab.platform.workflows.using import corpus_records, open_model, training_warnings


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
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in super().to_dict().items() if key != "harder" or value}


def evaluate(request: Request[EvaluateSettings]) -> EvaluateResult:
    settings, (run, model) = request.settings, open_model(request)
    texts = Tap(corpus_records(request, run)[1])
    summary = report(model.evaluate(texts, harder=settings.harder))
    skipped = texts.count - summary["documents"]
    warnings = [*training_warnings(run, model), *texts.leaks("the texts evaluated")]
    blocks: list[Block] = [f"Skipped {skipped:,} documents of under two sentences.\n"] if skipped else []
    blocks.append(summaries.scores(settings.split, summary))
    if settings.harder:
        blocks.append(summaries.harder(summary["harder"]))
    blocks += summaries.breakdown(summary)
    blocks += [f"Warning: {each}" for each in warnings]
    records = summaries.score_records(settings.split, summary)
    return EvaluateResult(
        **summary,
        run=settings.run,
        split=settings.split,
        skipped=skipped,
        warnings=warnings,
        blocks=blocks,
        records=records,
    )
