"""The texts that a user gives to a trained model."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from cohlab.platform.corpus.reading import read_records
from cohlab.platform.corpus.reading.columns.split_columns import NO_SPLIT_FIELD
from cohlab.platform.corpus.records import Record, Skipped
from cohlab.platform.corpus.settings import ReadConfig

logger = logging.getLogger("cohlab")


def read_texts(source: str, reading: ReadConfig, skipped: Counter[str] | None = None) -> Iterator[Record]:
    """Yield every record of a file, folder, glob, URL or stdin, whatever its split.

    The malformed records that `data.on_error=skip` passes over are counted by reason, on stderr and in `skipped`.
    """
    if source == "-" and sys.stdin.isatty():
        logger.info("Reading the text from stdin; end it with Ctrl-D.")
    malformed = Counter[str]()
    for record in read_records(source, without_splits(reading)):
        if isinstance(record, Skipped):
            malformed[record.reason] += 1
        else:
            yield record
    for reason, count in malformed.items():
        logger.warning(f"skipped {count:,}: {reason}")
    if skipped is not None:
        skipped.update(malformed)


def without_splits(reading: ReadConfig) -> ReadConfig:
    """Return these settings, changed to ignore any split column that the user has not named."""
    return replace(reading, split_field=reading.split_field or NO_SPLIT_FIELD)
