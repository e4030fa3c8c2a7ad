"""Records out of parts, with the limits and `on_error` applied in one place."""

import logging
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.exports.placeholders import is_placeholder
from cohlab.platform.corpus.reading.faults import MISSING_COLUMN, NO_TEXT, Fault, Item, within_limits
from cohlab.platform.corpus.reading.files import explained, local_file
from cohlab.platform.corpus.reading.formats import items
from cohlab.platform.corpus.reading.locating import locate, locate_file
from cohlab.platform.corpus.reading.membership import named_columns, with_membership
from cohlab.platform.corpus.reading.parts import Part, Source
from cohlab.platform.corpus.reading.separators import divided
from cohlab.platform.corpus.records import SPLITS, Record, Skipped
from cohlab.platform.corpus.settings import ReadConfig

_LOOK_AHEAD = 1000  # records

log = logging.getLogger("cohlab")


def _stopped_by(fault: Fault, read_any: bool, rest: Iterator[Item]) -> UserError:
    """A record may lack the column that the others have, and then the column's name is not to blame."""
    if fault.reason != NO_TEXT:
        return fault.error(skippable=True)
    if read_any or any(isinstance(each, Record) for each in islice(rest, _LOOK_AHEAD)):
        return replace(fault, detail="This record lacks the text that others have.").error(skippable=True)
    return fault.error()


def _finished(record: Record, part: Part, config: ReadConfig) -> Item:
    """Apply to a reader's record what holds in every format."""
    if isinstance(record.text, str) and is_placeholder(record.text) and any(map(str.isalpha, record.text)):
        record = replace(record, text="")  # as an empty cell is, so that `score` still gives each row a result
    if part.separator:
        record = replace(record, text=divided(record.text, part.separator))
    checked = within_limits(record)
    return checked if isinstance(checked, Fault) else with_membership(checked, part, config)


def read_part(part: Part, config: ReadConfig) -> Iterator[Record | Skipped]:
    """Stream a part's records. A malformed one raises, or is yielded as `Skipped`, as `on_error` says."""
    read_any, lacks_column = False, None
    found = items(replace(part, further=(*part.further, *named_columns(config).values())), config.text_field)
    for item in found:
        if isinstance(item, Record):
            item = _finished(item, part, config)
            read_any = True
        if not isinstance(item, Fault):
            yield item
        elif config.on_error == "fail":
            raise _stopped_by(item, read_any, found)
        else:
            if lacks_column is None and item.reason in (NO_TEXT, MISSING_COLUMN):
                lacks_column = item
            yield Skipped(item.reason, item.where)
    if lacks_column and not read_any and part.span.start == 0:  # not a bad record, but the wrong column
        raise lacks_column.error()


def _with_split_of_file(item: Record | Skipped, part: Part) -> Record | Skipped:
    """Give a record the more held-out of the splits that its column and its file's name say."""
    if isinstance(item, Skipped) or part.split is None:
        return item
    return replace(item, split=max(part.split, item.split or part.split, key=SPLITS.index))


def _read_source(source: Source, config: ReadConfig, further: tuple[str, ...]) -> Iterator[Record | Skipped]:
    for warning in source.warnings:
        log.warning(warning)
    found = (
        _with_split_of_file(item, part)
        for part in source.parts
        for item in read_part(replace(part, further=further), config)
    )
    first = next(found, None)
    if first is None:
        raise UserError(f"{source.name} is empty: it holds no records.")
    yield first
    yield from found


def _read_pipe(pipe: BinaryIO, name: str, config: ReadConfig, further: tuple[str, ...]) -> Iterator[Record | Skipped]:
    """A pipe is copied to a file first, since Parquet and zip are read from their end."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "input")
        with explained(name), path.open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        yield from _read_source(locate_file(local_file(path, name), config), config, further)


def read_records(data: str, config: ReadConfig, further: tuple[str, ...] = ()) -> Iterator[Record | Skipped]:
    """Every record of `data`, in order. `-` is standard input. The `further` columns give its `cells`."""
    if data == "-":
        yield from _read_pipe(sys.stdin.buffer, "stdin", config, further)
    elif os.path.exists(data) and (Path(data).is_fifo() or data == "/dev/stdin"):
        with open(data, "rb") as pipe:
            yield from _read_pipe(pipe, data, config, further)
    else:
        yield from _read_source(locate(data, reading=config), config, further)
