"""What the commands that use a trained model share: the model of a run, and a user's records."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cohlab.models.config import Config, option
from cohlab.models.errors import UserError
from cohlab.platform.cli.arguments import Arguments
from cohlab.platform.corpus.records import Record, Skipped
from cohlab.platform.corpus.settings import ReadConfig

if TYPE_CHECKING:
    from cohlab.platform.tracking.saved_models import ModelRun
    from cohlab.platform.training.predictor import Predictor


@dataclass(frozen=True, kw_only=True)
class RunSettings(Config):
    run: str | None = option(None, "the MLflow run id that `train` or `tune` printed")
    model: str | None = option(None, "for a model of your own, its file, if that has moved")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.run is None:
            raise UserError("run= is needed: the id that `train` or `tune` printed.")


@dataclass(frozen=True, kw_only=True)
class InputSettings(RunSettings):
    input: str = option("-", "a file, folder, glob or URL; - is stdin")


@dataclass(frozen=True, kw_only=True)
class CorpusData(ReadConfig):
    source: str | None = option(None, "a corpus name, file, folder, glob or URL; by default the run's own")


def model_run(arguments: Arguments) -> "ModelRun":
    from cohlab.platform.tracking.saved_models import ModelRun

    return ModelRun(arguments.settings.run)


def predictor(arguments: Arguments, run: "ModelRun | None" = None) -> "Predictor":
    from cohlab.platform.search.grammar import single_values

    changes = single_values(arguments.model) | {"model_file": arguments.settings.model}
    return (run or model_run(arguments)).predictor(**changes)


def corpus_records(arguments: Arguments, run: "ModelRun") -> tuple[str, Iterator[Record]]:
    """The source that `data=` names, by default the run's own, and its records of `split=`."""
    from cohlab.platform.corpus.selection import split_records

    data = ({} if arguments.data.get("source") else run.data_settings()) | {
        name: value for name, value in arguments.data.items() if name != "source" or value
    }
    reading = ReadConfig(**{name: data[name] for name in ReadConfig.options() if name in data})
    source, split = data["source"], arguments.settings.split
    return source, records(source, reading) if split == "all" else split_records(source, reading, split)


def records(source: str, config: ReadConfig) -> Iterator[Record]:
    """Malformed records that `data.on_error=skip` passes over are counted on stderr."""
    from cohlab.platform.corpus.reading import read_records

    if source == "-" and sys.stdin.isatty():
        logging.getLogger("cohlab").info("Reading the text from stdin; end it with Ctrl-D.")
    skipped: Counter[str] = Counter()
    for each in read_records(source, config):
        if isinstance(each, Skipped):
            skipped[each.reason] += 1
        else:
            yield each
    for reason, count in skipped.items():
        logging.getLogger("cohlab").warning(f"skipped {count:,}: {reason}")
