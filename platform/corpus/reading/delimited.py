"""CSV and TSV as spreadsheets, pandas and scripts write them."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, Item, too_large
from cohlab.platform.corpus.reading.fields import choose_columns, find_columns, further_columns, make_record, no_text
from cohlab.platform.corpus.reading.files import File, open_content
from cohlab.platform.corpus.reading.lines import numbered_lines
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Skipped

SEPARATORS = ",\t;|"
HEADER_WITHIN_LINES = 20


class Header(NamedTuple):
    place: int  # among the first lines
    separator: str
    names: tuple[str, ...]


def _possible_headers(lines: list[str]) -> list[Header]:
    """Lines that could be a header, each under the separator that divides it most."""
    headers = []
    for place, line in enumerate(lines[:HEADER_WITHIN_LINES]):
        line = line[: csv.field_size_limit()]
        cells = {each: next(csv.reader([line], delimiter=each, skipinitialspace=True), []) for each in SEPARATORS}
        separator = max(cells, key=lambda each: len(cells[each]))
        names = tuple(name.strip() for name in cells[separator])
        if any(names) and all(len(name) <= 80 for name in names):
            headers.append(Header(place, separator, names))
    return headers


def _width(header: Header) -> int:
    return sum(map(bool, header.names))


def _find_header(lines: list[str], text_field: str | None) -> Header | None:
    """The first line that names a text column. A lone word may be a title, so it comes last."""
    named = [each for each in _possible_headers(lines) if find_columns(each.names, text_field).texts]
    return min(named, key=lambda each: _width(each) == 1, default=None)


def looks_delimited(head: str) -> bool:
    """Whether text with no telling suffix is a table."""
    lines = head.lstrip().split("\n", HEADER_WITHIN_LINES)
    if header := _find_header(lines, None):
        if len(header.names) == 1:  # "Abstract" above a paragraph is a heading
            return header.place == 0 and (header.names[0].islower() or '\n"' in head)
        return not any(name.endswith((".", "!", "?")) or name.count(" ") > 2 for name in header.names)
    return bool(re.fullmatch(r'("?\w+"?)?([,\t;|]"?[^\W\d][\w-]*"?)+', lines[0]))


class _Rows:
    """Rows with the line on which each starts. After a stray quote, reading resumes on the next line."""

    def __init__(self, lines: Iterator[tuple[int, str | Fault]], separator: str, file: File, width: int) -> None:
        """`width` is the number of columns, if a line that has as many is known to be a whole row."""
        self.lines, self.separator, self.file, self.width = lines, separator, file, width
        self.again: deque[tuple[int, str | Fault]] = deque()
        self.taken: list[tuple[int, str | Fault]] = []
        self.size = 0

    def _feed(self) -> Iterator[str]:
        while self.size <= MAX_RECORD_BYTES:
            numbered = self.again.popleft() if self.again else next(self.lines, None)
            if numbered is None:
                return
            self.taken.append(numbered)
            line = numbered[1]
            if isinstance(line, Fault):
                return
            self.size += len(line)
            yield line

    def __iter__(self) -> Iterator[tuple[str, list[str] | Fault]]:
        tabs = self.separator == "\t"
        while True:
            self.taken, self.size = [], 0
            reader = csv.reader(self._feed(), delimiter=self.separator, skipinitialspace=True, strict=True)
            try:
                cells = next(reader, None)
            except csv.Error:
                cells = None
            if not self.taken:
                return
            (number, first), (_, last) = self.taken[0], self.taken[-1]
            where = self.file.at(number)
            is_whole = tabs and isinstance(first, str) and 0 < self.width <= first.count("\t") + 1
            if cells is not None and not (is_whole and (len(self.taken) > 1 or len(cells) < self.width)):
                yield where, cells
            elif isinstance(last, Fault):
                yield where, last
            else:
                self.again.extendleft(reversed(self.taken[1:]))
                if self.size > MAX_RECORD_BYTES:
                    yield where, too_large(where)
                elif tabs and isinstance(first, str):  # TSV is often written with no quoting at all
                    yield where, first.rstrip("\n").split("\t")
                else:
                    detail = "A quote is never closed, or one inside a quoted cell is not doubled."
                    yield where, Fault("malformed CSV", where, detail)


def read_delimited(part: Part, text_field: str | None) -> Iterator[Item]:
    file = part.file
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_BYTES))
    with open_content(file) as stream:
        lines = numbered_lines(stream, file)
        first: list[tuple[int, str | Fault]] = []
        for numbered in islice(lines, HEADER_WITHIN_LINES):
            first.append(numbered)
            if isinstance(numbered[1], Fault):
                break
        texts = [line for _, line in first if isinstance(line, str)]
        header = _find_header(texts, text_field)
        if header is None:
            if first and isinstance(first[-1][1], Fault):
                raise first[-1][1].error()
            widest = max(_possible_headers(texts), key=_width, default=None)
            raise no_text(widest.names if widest else (), text_field, file.name).error()
        choose_columns(header.names, text_field, file.at(header.place + 1))
        further_columns(header.names, part.further, file.at(header.place + 1))
        names, number = header.names, 0
        columns = find_columns(names, text_field)
        needed = names.index(columns.texts[0]) + 1
        width = len(names) if columns.layout == "wos-table" else 0  # its quotation marks are part of the text
        for where, cells in _Rows(chain(first[header.place + 1 :], lines), header.separator, file, width):
            if isinstance(cells, list) and not any(map(str.strip, cells)):
                continue
            if isinstance(cells, list) and tuple(map(str.strip, cells)) == names:
                yield Skipped("repeated header", where)
                continue
            number += 1
            if isinstance(cells, Fault):
                yield cells
            elif len(cells) < needed or any(map(str.strip, cells[len(names) :])):
                detail = (
                    f"The row has {len(cells)} and the header {len(names)}. "
                    f"Text that holds {header.separator!r} or a line break needs double quotes around it."
                )
                yield Fault("wrong number of cells", where, detail)
            else:
                row = dict(zip(names, chain(cells, [""] * len(names)), strict=False))
                yield make_record(row, text_field, where, part.default_id(number), part.further)
