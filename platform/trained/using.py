"""What the commands that use a trained model share: the model of a run, and a user's records."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from cohlab.platform.config.requests import Request
from cohlab.platform.corpus.featurizer import has_earlier_rules
from cohlab.platform.corpus.reading import read_records
from cohlab.platform.corpus.reading.split_columns import NO_SPLIT_FIELD
from cohlab.platform.corpus.records import Record, Skipped
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.corpus.stored_corpus import prepared_corpus, warnings_of
from cohlab.platform.tracking.saved_models import ModelRun
from cohlab.platform.trained.exported import open_run
from cohlab.platform.training.predictor import Predictor


def open_model(request: Request[Any]) -> tuple[ModelRun, Predictor]:
    run, decoding = open_run(request.settings.run), request.model
    if decoding:  # Hydra loads only if there is a value to read
        from cohlab.platform.config.grammar import single_values

        decoding = single_values(decoding)
    return run, run.predictor(**decoding, model_file=request.settings.model)


def training_warnings(run: ModelRun, model: Predictor) -> list[str]:
    """Return the warnings of the corpus that the model was trained on."""
    if not has_earlier_rules(model.featurizer.settings):
        return model.warnings
    if corpus := prepared_corpus(run.config()["corpus"]):
        return warnings_of(corpus)
    gone = (
        "The model's corpus was prepared by an earlier cohlab and is no longer stored, "
        "so it cannot be searched for position leaks."
    )
    return [*model.warnings, gone]


def without_splits(reading: ReadConfig) -> ReadConfig:
    """Return the settings for reading every record, whatever a split column that the user has not named holds."""
    return replace(reading, split_field=reading.split_field or NO_SPLIT_FIELD)


def input_records(request: Request[Any]) -> Iterator[Record]:
    """Yield every record of `input=`."""
    return records(request.settings.input, without_splits(ReadConfig.within(request.data)))


def records(source: str, config: ReadConfig, skipped: Counter[str] | None = None) -> Iterator[Record]:
    """Yield an input's records. Those that `data.on_error=skip` passes over are counted on stderr and in `skipped`."""
    if source == "-" and sys.stdin.isatty():
        logging.getLogger("cohlab").info("Reading the text from stdin; end it with Ctrl-D.")
    malformed = Counter[str]()
    for record in read_records(source, config):
        if isinstance(record, Skipped):
            malformed[record.reason] += 1
        else:
            yield record
    for reason, count in malformed.items():
        logging.getLogger("cohlab").warning(f"skipped {count:,}: {reason}")
    if skipped is not None:
        skipped.update(malformed)
