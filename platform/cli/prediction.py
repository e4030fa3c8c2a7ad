"""What `evaluate`, `order` and `score` share: the model of a run, and a user's records."""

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
    from cohlab.platform.training.predictor import Predictor


@dataclass(frozen=True, kw_only=True)
class RunSettings(Config):
    run: str | None = option(None, "the MLflow run id that `train` or `tune` printed")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.run is None:
            raise UserError("run= is needed: the id that `train` or `tune` printed.")


@dataclass(frozen=True, kw_only=True)
class InputSettings(RunSettings):
    input: str = option("-", "a file, folder, glob or URL; - is stdin")


def predictor(arguments: Arguments) -> "Predictor":
    from cohlab.platform.search.grammar import single_values
    from cohlab.platform.tracking.saved_models import load

    return load(arguments.settings.run, **single_values(arguments.model))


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
