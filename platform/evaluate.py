"""Score a trained model on a corpus."""

from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Literal

from cohlab.models.config import option
from cohlab.platform.cli.arguments import Arguments, Keys
from cohlab.platform.cli.main import main
from cohlab.platform.cli.prediction import RunSettings, predictor, records
from cohlab.platform.corpus.settings import ReadConfig

if TYPE_CHECKING:
    from cohlab.platform.cli.output import Output


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(RunSettings):
    split: Literal["train", "dev", "test", "all"] = option("test", "the documents to score")


@dataclass(frozen=True, kw_only=True)
class EvaluateData(ReadConfig):
    source: str | None = option(None, "a corpus name, file, folder, glob or URL; by default the run's own")


KEYS = Keys(EvaluateSettings, EvaluateData, model="decoding")


def run(arguments: Arguments, output: "Output") -> None:
    from cohlab.platform.cli.summaries import show_breakdown, show_scores
    from cohlab.platform.corpus.selection import split_records
    from cohlab.platform.evaluation.report import report
    from cohlab.platform.tracking.saved_models import data_settings

    model, split = predictor(arguments), arguments.settings.split
    data = ({} if "source" in arguments.data else data_settings(arguments.settings.run)) | arguments.data
    reading = ReadConfig(**{name: data[name] for name in ReadConfig.options() if name in data})
    texts = records(data["source"], reading) if split == "all" else split_records(data["source"], reading, split)
    read = count()
    summary = report(model.evaluate(text for text, _ in zip(texts, read, strict=False)))
    summary["skipped"] = next(read) - summary["documents"]
    if summary["skipped"]:
        output.text(f"Skipped {summary['skipped']:,} documents of under two sentences.\n")
    show_scores(output, split, summary)
    show_breakdown(output, summary)
    output.json({"run": arguments.settings.run, "split": split, **summary})


if __name__ == "__main__":
    main("evaluate")
