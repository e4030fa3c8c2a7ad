"""Read the records of a part or of a whole input. The limits and `data.on_error` are applied here, for every format."""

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
from cohlab.platform.corpus.reading.columns.membership import named_columns, with_membership
from cohlab.platform.corpus.reading.faults import MISSING_COLUMN, NO_TEXT, Fault, Item, within_limits
from cohlab.platform.corpus.reading.formats.exports.placeholders import is_placeholder
from cohlab.platform.corpus.reading.formats.registry import read_items
from cohlab.platform.corpus.reading.inputs.files import SAVE_AS_CSV, check_expansion, local_file, read_errors_explained
from cohlab.platform.corpus.reading.locator import locate, locate_file
from cohlab.platform.corpus.reading.parts import Format, Part, Source
from cohlab.platform.corpus.reading.separators import divided
from cohlab.platform.corpus.records import SPLITS, Judgement, Record, Skipped
from cohlab.platform.corpus.settings import ReadConfig

_LOOK_AHEAD_RECORDS = 1000

log = logging.getLogger("cohlab")


def read_records(data: str, config: ReadConfig, further: tuple[str, ...] = ()) -> Iterator[Record | Skipped]:
    """Yield every record of `data`, in order. `-` is standard input. The `further` columns give a record's `cells`."""
    if data == "-":
        yield from _read_pipe(sys.stdin.buffer, "stdin", config, further)
    elif os.path.exists(data) and (Path(data).is_fifo() or data == "/dev/stdin"):
        with open(data, "rb") as pipe:
            yield from _read_pipe(pipe, data, config, further)
    else:
        yield from _read_source(locate(data, reading=config), config, further)


def read_part(part: Part, config: ReadConfig) -> Iterator[Record | Skipped]:
    """Yield a part's records. A malformed one raises, or is yielded as `Skipped`, as `on_error` says."""
    has_read_a_record = False
    missing_column: Fault | None = None
    further = (*part.further, *named_columns(config).values())
    part_items = read_items(replace(part, further=further), config.text_field)
    for item in _within_expansion(part_items, part):
        if isinstance(item, Record):
            has_read_a_record = True
            texts = [_finish_record(text, part, config) for text in _texts_of_row(item)]
            faults = [text for text in texts if isinstance(text, Fault)]
            if not faults:
                yield from (text for text in texts if isinstance(text, Record))
                continue
            item = faults[0]
        if isinstance(item, Skipped):
            yield item
        elif config.on_error == "fail":
            raise _error_for(item, has_read_a_record, part_items)
        else:
            if missing_column is None and item.reason in (NO_TEXT, MISSING_COLUMN):
                missing_column = item
            yield Skipped(item.reason, item.where)
    if missing_column and not has_read_a_record and part.span.start == 0:  # not a bad record, but the wrong column
        raise missing_column.error()


def _within_expansion(items: Iterator[Item], part: Part) -> Iterator[Item]:
    """Refuse a table whose texts far outgrow its file. Workbooks, Parquet and Arrow store a repeated text only once."""
    characters = 0
    for item in items:
        if isinstance(item, Record) and part.reader in (Format.XLSX, Format.PARQUET, Format.ARROW):
            for text in (item.text, item.worse or ""):
                characters += len(text) if isinstance(text, str) else sum(map(len, text))
            check_expansion(part.file, characters, SAVE_AS_CSV)
        yield item


def _texts_of_row(record: Record) -> list[Record]:
    """Return the record, or if its row holds a pair, a record for the better text and one for the worse."""
    if record.worse is None:
        return [record]
    return [
        replace(record, id=f"{record.id}#better", worse=None, judgement=Judgement(1.0, pair=record.id)),
        replace(
            record, id=f"{record.id}#worse", text=record.worse, worse=None, judgement=Judgement(0.0, pair=record.id)
        ),
    ]


def _finish_record(record: Record, part: Part, config: ReadConfig) -> Item:
    """Blank a placeholder, divide the text at its separator, check the limits, and fill in the split and group."""
    if isinstance(record.text, str) and is_placeholder(record.text) and any(map(str.isalpha, record.text)):
        record = replace(record, text="")  # as an empty cell is, so that `score` still gives each row a result
    if part.separator:
        record = replace(record, text=divided(record.text, part.separator))
    checked = within_limits(record)
    if isinstance(checked, Fault):
        return checked
    return with_membership(checked, part, config)


def _error_for(fault: Fault, has_read_a_record: bool, later_items: Iterator[Item]) -> UserError:
    """Return the error that stops reading. It blames the text column's name only if no other record has that column."""
    if fault.reason != NO_TEXT:
        return fault.error(skippable=True)
    if has_read_a_record or any(isinstance(item, Record) for item in islice(later_items, _LOOK_AHEAD_RECORDS)):
        return replace(fault, detail="This record lacks the text that others have.").error(skippable=True)
    return fault.error()


def _read_pipe(pipe: BinaryIO, name: str, config: ReadConfig, further: tuple[str, ...]) -> Iterator[Record | Skipped]:
    """Copy a pipe to a file and read that, since Parquet and zip are read from their end."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "input")
        with read_errors_explained(name), path.open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        yield from _read_source(locate_file(local_file(path, name), config), config, further)


def _read_source(source: Source, config: ReadConfig, further: tuple[str, ...]) -> Iterator[Record | Skipped]:
    for warning in source.warnings:
        log.warning(warning)
    is_empty = True
    for part in source.parts:
        for item in read_part(replace(part, further=further), config):
            is_empty = False
            yield _with_split_of_file(item, part)
    if is_empty:
        raise UserError(f"{source.name} is empty: it holds no records.")


def _with_split_of_file(item: Record | Skipped, part: Part) -> Record | Skipped:
    """Give a record the more held-out of the splits that its column and its file's name say."""
    if isinstance(item, Skipped) or part.split is None:
        return item
    return replace(item, split=max(part.split, item.split or part.split, key=SPLITS.index))
