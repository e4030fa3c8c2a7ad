"""Score a trained model on a corpus."""

from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any, Literal

from cohlab.models.config import option
from cohlab.platform.cli.arguments import Arguments, Keys
from cohlab.platform.cli.main import main
from cohlab.platform.cli.prediction import CorpusData, RunSettings, corpus_records, model_run, predictor

if TYPE_CHECKING:
    from cohlab.platform.cli.output import Output


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(RunSettings):
    split: Literal["train", "dev", "test", "all"] = option("test", "the documents to score")
    harder: bool = option(True, "also try shuffles of blocks of sentences, and swaps of neighbours")


KEYS = Keys(EvaluateSettings, CorpusData, model="decoding")


def run(arguments: Arguments, output: "Output") -> None:
    from cohlab.platform.cli.summaries import show_breakdown, show_scores
    from cohlab.platform.evaluation.report import report

    settings: EvaluateSettings = arguments.settings
    stored = model_run(arguments)
    model, (_, texts), read = predictor(arguments, stored), corpus_records(arguments, stored), count()
    summary = report(model.evaluate((text for text, _ in zip(texts, read, strict=False)), harder=settings.harder))
    summary["skipped"] = next(read) - summary["documents"]
    if summary["skipped"]:
        output.text(f"Skipped {summary['skipped']:,} documents of under two sentences.\n")
    show_scores(output, settings.split, summary)
    if settings.harder:
        _show_harder(output, summary["harder"])
    show_breakdown(output, summary)
    output.json({"run": settings.run, "split": settings.split, **summary})


def _show_harder(output: "Output", rows: list[dict[str, Any]]) -> None:
    shown = [row | {"interval": row["interval"] and "[{:.3f}, {:.3f}]".format(*row["interval"])} for row in rows]
    header = ["test", "accuracy", "95% interval", "documents", "pairs", "too short"]
    output.table("Harder tests of discrimination", header, [list(row.values()) for row in shown])


if __name__ == "__main__":
    main("evaluate")
