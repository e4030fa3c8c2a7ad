"""Records out of parts, with the limits and `on_error` applied in one place."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.delimited import read_delimited
from cohlab.platform.corpus.reading.faults import NO_TEXT, Fault, Item, within_limits
from cohlab.platform.corpus.reading.feeds import read_feed
from cohlab.platform.corpus.reading.files import explained, local_file
from cohlab.platform.corpus.reading.json_document import read_json_document
from cohlab.platform.corpus.reading.json_lines import read_json_lines
from cohlab.platform.corpus.reading.locating import locate, locate_file
from cohlab.platform.corpus.reading.parquet import read_parquet
from cohlab.platform.corpus.reading.parts import Format, Part, Source
from cohlab.platform.corpus.reading.permutations import read_permutations
from cohlab.platform.corpus.reading.plain import read_blocks, read_chen, read_document_lines
from cohlab.platform.corpus.records import Record, Skipped
from cohlab.platform.corpus.settings import ReadConfig

Reader = Callable[[Part, str | None], Iterator[Item]]

_WITH_COLUMNS: dict[str, Reader] = {
    Format.PARQUET: read_parquet,
    Format.JSON_LINES: read_json_lines,
    Format.JSON: read_json_document,
    Format.CSV: read_delimited,
    Format.XML: read_feed,
}
_WITHOUT_COLUMNS: dict[str, Callable[[Part], Iterator[Item]]] = {
    Format.CHEN: read_chen,
    Format.PERMUTATIONS: read_permutations,
    Format.TAGGED: read_blocks,
    Format.DOCUMENT_LINES: read_document_lines,
    Format.SENTENCE_LINES: read_blocks,
    Format.PARAGRAPHS: read_blocks,
}


def _items(part: Part, text_field: str | None) -> Iterator[Item]:
    if part.format in _WITH_COLUMNS:
        return _WITH_COLUMNS[part.format](part, text_field)
    if text_field and part.format not in (Format.CHEN, Format.PERMUTATIONS):
        return read_delimited(part, text_field)  # a table after all, or a message that the column is missing
    return _WITHOUT_COLUMNS[part.format](part)


def read_part(part: Part, config: ReadConfig) -> Iterator[Record | Skipped]:
    """Stream a part's records. A malformed one raises, or is yielded as `Skipped`, as `on_error` says."""
    read_any, textless = False, None
    for item in _items(part, config.text_field):
        if isinstance(item, Record):
            item = within_limits(item)
            read_any = True
        if not isinstance(item, Fault):
            yield item
        elif config.on_error == "fail":
            raise item.error(skippable=read_any or item.reason != NO_TEXT)
        else:
            textless = textless or (item if item.reason == NO_TEXT else None)
            yield Skipped(item.reason, item.where)
    if textless and not read_any and part.span.start == 0:  # not a bad record, but the wrong column
        raise textless.error()


def _read_source(source: Source, config: ReadConfig) -> Iterator[Record | Skipped]:
    items = (item for part in source.parts for item in read_part(part, config))
    first = next(items, None)
    if first is None:
        raise UserError(f"{source.name} is empty: it holds no records.")
    yield first
    yield from items


def _read_pipe(pipe: BinaryIO, name: str, config: ReadConfig) -> Iterator[Record | Skipped]:
    """A pipe is copied to a file first, since Parquet and zip are read from their end."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "input")
        with explained(name), path.open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        yield from _read_source(locate_file(local_file(path, name)), config)


def read_records(data: str, config: ReadConfig) -> Iterator[Record | Skipped]:
    """Every record of `data`, in order. `-` is standard input."""
    if data == "-":
        yield from _read_pipe(sys.stdin.buffer, "stdin", config)
    elif os.path.exists(data) and (Path(data).is_fifo() or data == "/dev/stdin"):
        with open(data, "rb") as pipe:
            yield from _read_pipe(pipe, data, config)
    else:
        yield from _read_source(locate(data, reading=config), config)
