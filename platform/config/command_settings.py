"""The keys of the commands that take only a few. `tune`, `ablate` and `reproduce` have files of their own."""

from dataclasses import dataclass
from typing import Literal

from cohlab.models.config import Config, option
from cohlab.models.errors import UserError
from cohlab.platform.config.metric_names import Metric
from cohlab.platform.config.search_settings import WITHIN
from cohlab.platform.config.training_settings import TrainSettings
from cohlab.platform.corpus.settings import SplitConfig
from cohlab.platform.stats.scales import DEFAULT_WITHIN

RUN_NEEDED = "run= is needed: the id that `train` or `tune` printed."
UNCHECKED = "score even a model of an earlier release whose training documents are no longer known"


@dataclass(frozen=True, kw_only=True)
class PrepareSettings(Config):
    to: str | None = option(None, "a new folder for the splits as JSON Lines, to train and test another tool on")


@dataclass(frozen=True, kw_only=True)
class TrainCommandSettings(TrainSettings):
    config: str | None = option(
        None,
        "the config.yaml of an exported run, to repeat it; other keys override it, and model=stored trusts its code",
    )
    ensemble: int = option(1, "train this many seeds in parallel, and join them as one model", low=1, high=64)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folds and self.ensemble > 1:
            raise UserError("ensemble= needs dev to score the joined model on. Leave folds= out, and give epochs=.")


@dataclass(frozen=True, kw_only=True)
class RunSettings(Config):
    run: str | None = option(None, "the run id that `train` or `tune` printed, or an exported folder")
    model: str | None = option(
        None, "for a model of your own, a file to run in place of its stored code, or `stored` to trust that code"
    )


@dataclass(frozen=True, kw_only=True)
class ModelSettings(RunSettings):
    model: str | None = option(
        None,
        "without run=, a model that needs no training; with it, a file to run in place of your own model's stored "
        "code, or `stored` to trust that code",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.run is None and self.model in (None, "stored"):
            raise UserError(f"{RUN_NEEDED} Or name a model that needs no training, with model=.")


@dataclass(frozen=True, kw_only=True)
class InputSettings(ModelSettings):
    input: str = option("-", "a file, folder, glob or URL; - is stdin")


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(InputSettings):
    by: Literal["text", "sentence"] = option("text", "sentence adds how well each one follows what precedes it")


@dataclass(frozen=True, kw_only=True)
class CorpusData(SplitConfig):
    source: str | None = option(None, "a corpus name, file, folder, glob or URL; by default the run's own")


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(ModelSettings):
    split: Literal["train", "dev", "test", "all"] = option(
        "test", "the documents to score; all, if the input has no splits or with rating= and data="
    )
    harder: bool = option(True, "also try shuffles of blocks of sentences, and swaps of neighbours")
    unchecked: bool = option(False, UNCHECKED)


@dataclass(frozen=True, kw_only=True)
class ExplainSettings(InputSettings):
    split: Literal["train", "dev", "test", "all"] = option(
        "dev", "with data=, the documents to explain; all, if it has no splits"
    )
    documents: int = option(100, "most texts to explain; of more, a random sample", low=1, high=5000)
    context_documents: int | None = option(
        None, "more texts for the table of context, which is cheaper", low=1, high=20_000
    )
    shown: int = option(20, "texts that the page shows in full", low=0, high=500)
    method: Literal["occlusion", "shapley", "transitions"] | None = option(
        None,
        "how words are weighed: shapley is ten times slower, and transitions only marks where a text breaks; "
        "by default occlusion, or transitions for a pretrained network that reads whole texts",
    )
    out: str = option("explain.html", "the page to write")
    unchecked: bool = option(False, UNCHECKED)


@dataclass(frozen=True, kw_only=True)
class ExplainData(CorpusData):
    source: str | None = option(None, "a corpus, in place of input=; what the model was trained on is left out")


@dataclass(frozen=True, kw_only=True)
class CompareSettings(Config):
    runs: str | None = option(
        None,
        "run ids, exported folders, files of predictions or models that need no training, as A,B,B:search=greedy; "
        "the first is the baseline",
    )
    split: Literal["train", "dev", "test", "all"] = option(
        "test", "the documents to score; all, if the input has no splits"
    )
    metric: Metric | None = option(None, "what is compared; by default the first run's objective")
    within: float = option(DEFAULT_WITHIN, WITHIN, low=0, high=2)
    on_overlap: Literal["fail", "skip"] = option("fail", "stop at documents that a run trained on, or leave them out")
    unchecked: bool = option(False, UNCHECKED)
    model: Literal["stored"] | None = option(None, "`stored` trusts the code that the models hold, if any")


@dataclass(frozen=True, kw_only=True)
class ExportSettings(RunSettings):
    to: str | None = option(None, "the folder to write, which must be new or empty")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.run is None:
            raise UserError(RUN_NEEDED)
        if self.to is None:
            raise UserError("to= is needed: a new folder.")


@dataclass(frozen=True, kw_only=True)
class StoredSettings(Config):
    kind: (
        Literal[
            "studies", "runs", "corpora", "tokenized", "unfinished", "inputs", "files", "outbox", "backups", "mlflow"
        ]
        | None
    ) = option(None, "list all of one kind; by default the largest of each")
    remove: str | None = option(None, "names as listed, or patterns such as runs/*, with commas between")
    dry_run: bool = option(False, "list what remove= names; remove nothing")
    force: bool = option(False, "disregard the studies of other homes and databases, and remove texts' only copies")


@dataclass(frozen=True, kw_only=True)
class UiSettings(Config):
    run: str | None = option(None, "the run to link to; by default the list of results")
    port: int = option(5000, "the port on 127.0.0.1; by default a free one if 5000 is taken", low=1, high=65535)
