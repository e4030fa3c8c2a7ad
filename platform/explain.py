"""Show what a trained model relies on, in an HTML page."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from cohlab.models.config import option
from cohlab.platform.cli.arguments import Arguments, Keys
from cohlab.platform.cli.main import main
from cohlab.platform.cli.prediction import CorpusData, InputSettings

if TYPE_CHECKING:
    from cohlab.platform.cli.output import Output


@dataclass(frozen=True, kw_only=True)
class ExplainSettings(InputSettings):
    split: Literal["train", "dev", "test", "all"] = option("dev", "with data=, the documents to explain")
    documents: int = option(100, "most texts to explain; of more, a random sample", low=1, high=5000)
    context_documents: int | None = option(
        None, "more texts for the table of context, which is cheaper", low=1, high=20_000
    )
    shown: int = option(20, "texts that the page shows in full", low=0, high=500)
    method: Literal["occlusion", "shapley"] = option("occlusion", "how words are weighed; shapley is ten times slower")
    out: str = option("explain.html", "the page to write")


@dataclass(frozen=True, kw_only=True)
class ExplainData(CorpusData):
    source: str | None = option(None, "a corpus to divide as `prepare` does, in place of input=")


KEYS = Keys(ExplainSettings, ExplainData, model="decoding")


def run(arguments: Arguments, output: "Output") -> None:
    from cohlab.platform.cli.explaining import run_explanation

    run_explanation(arguments, output)


if __name__ == "__main__":
    main("explain")
