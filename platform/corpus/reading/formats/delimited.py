"""Read CSV and TSV as spreadsheets, pandas and scripts write them."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice, repeat
from typing import NamedTuple

from cohlab.platform.corpus.reading.columns.fields import (
    choose_columns,
    find_columns,
    further_columns,
    make_record,
    no_text,
)
from cohlab.platform.corpus.reading.columns.header import HEADER_WITHIN_LINES, count_filled, find_header_row
from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, Item, too_large
from cohlab.platform.corpus.reading.inputs.files import File, open_content
from cohlab.platform.corpus.reading.inputs.lines import NumberedLine, numbered_lines
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Skipped

DELIMITERS = ",\t;|"
_LONGEST_COLUMN_NAME = 80
_MOST_REREADINGS = 10  # of the mean line, after stray quotes; each such quote usually ends at the next
_ALWAYS_REREAD_LINES = 100_000
_ROW_OF_NAMES = re.compile(r'("?\w+"?)?([,\t;|]"?[^\W\d][\w-]*"?)+')


class Header(NamedTuple):
    """A line of column names."""

    line_index: int  # counted from 0
    delimiter: str
    names: tuple[str, ...]


def looks_delimited(head: str) -> bool:
    """Tell whether text is a table, for a file whose suffix does not say so."""
    lines = head.lstrip().split("\n", HEADER_WITHIN_LINES)
    header = _find_header(lines, None)
    if header is None:
        return bool(_ROW_OF_NAMES.fullmatch(lines[0]))
    if len(header.names) == 1:  # "Abstract" above a paragraph is a heading
        return header.line_index == 0 and (header.names[0].islower() or '\n"' in head)
    is_prose = any(name.endswith((".", "!", "?")) or name.count(" ") > 2 for name in header.names)
    return not is_prose


def read_delimited(part: Part, text_field: str | None) -> Iterator[Item]:
    """Yield a record for each filled row below the header."""
    file = part.file
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_BYTES))
    with open_content(file) as stream:
        header, lines = _read_header(numbered_lines(stream, file), file, text_field)
        choose_columns(header.names, text_field, file.at(header.line_index + 1))  # raises if several fit
        further_columns(header.names, part.further, file.at(header.line_index + 1))  # raises if one is missing
        columns = find_columns(header.names, text_field)
        least_cells = header.names.index(columns.texts[0]) + 1
        # In Web of Science's tables, quotation marks are part of the text.
        unquoted_width = len(header.names) if columns.layout == "wos-table" else 0
        number = 0
        for where, cells in _Rows(lines, header.delimiter, file, unquoted_width):
            if isinstance(cells, list) and not any(map(str.strip, cells)):
                continue
            if isinstance(cells, list) and tuple(map(str.strip, cells)) == header.names:
                yield Skipped("repeated header", where)
                continue
            number += 1
            if isinstance(cells, Fault):
                yield cells
            elif len(cells) < least_cells or any(map(str.strip, cells[len(header.names) :])):
                detail = (
                    f"The row has {len(cells)} and the header {len(header.names)}. "
                    f"Text that holds {header.delimiter!r} or a line break needs double quotes around it."
                )
                yield Fault("wrong number of cells", where, detail)
            else:
                row = dict(zip(header.names, chain(cells, repeat("")), strict=False))
                yield make_record(row, text_field, where, part.default_id(number), part.further)


def _read_header(
    lines: Iterator[NumberedLine], file: File, text_field: str | None
) -> tuple[Header, Iterator[NumberedLine]]:
    """Return the header, and the lines after it. Raise if none of the first lines names a text column."""
    first_lines = []
    fault = None
    for number, line in islice(lines, HEADER_WITHIN_LINES):
        first_lines.append((number, line))
        if isinstance(line, Fault):
            fault = line
            break
    texts = [line for _, line in first_lines if isinstance(line, str)]
    if header := _find_header(texts, text_field):
        return header, chain(first_lines[header.line_index + 1 :], lines)
    if fault:
        raise fault.error()
    widest = max((candidate.names for candidate in _possible_headers(texts)), key=count_filled, default=())
    raise no_text(widest, text_field, file.name).error()


def _find_header(lines: list[str], text_field: str | None) -> Header | None:
    candidates = _possible_headers(lines)
    index = find_header_row([candidate.names for candidate in candidates], text_field)
    return None if index is None else candidates[index]


def _possible_headers(lines: list[str]) -> list[Header]:
    """Return the first lines that could be a header, each under the delimiter that divides it most."""
    headers = []
    for index, line in enumerate(lines[:HEADER_WITHIN_LINES]):
        line = line[: csv.field_size_limit()]
        cells = {
            delimiter: next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            for delimiter in DELIMITERS
        }
        delimiter = max(cells, key=lambda candidate: len(cells[candidate]))
        names = tuple(name.strip() for name in cells[delimiter])
        if any(names) and all(len(name) <= _LONGEST_COLUMN_NAME for name in names):
            headers.append(Header(index, delimiter, names))
    return headers


class _Rows:
    """A table's rows, each with the place where it starts. After a stray quote, reading resumes on the next line."""

    def __init__(self, lines: Iterator[NumberedLine], delimiter: str, file: File, unquoted_width: int) -> None:
        self.lines = lines
        self.delimiter = delimiter
        self.file = file
        self.unquoted_width = unquoted_width  # unless 0, a line with this many cells is known to be a whole row
        self.empty_row = re.compile(rf'(?:(?:"")?[{delimiter}\n])*+')
        self.put_back: deque[NumberedLine] = deque()  # lines to read again
        self.put_back_count = 0
        self.row_lines: list[NumberedLine] = []  # the lines that the current row has taken
        self.row_size = 0

    def __iter__(self) -> Iterator[tuple[str, list[str] | Fault]]:
        while True:
            cells = self._parse_row()
            if not self.row_lines:
                return
            first_number, _ = self.row_lines[0]
            where = self.file.at(first_number)
            if cells is None or self._took_text_for_quoting(cells):
                yield where, self._recover(where)
            else:
                yield where, cells

    def _parse_row(self) -> list[str] | None:
        """Return the cells of the next row, or None if it is malformed or there is none."""
        self.row_lines = []
        self.row_size = 0
        reader = csv.reader(self._take_lines(), delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            return next(reader, None)
        except csv.Error:
            return None

    def _take_lines(self) -> Iterator[str]:
        """Yield lines for as long as the parser asks, up to a faulty one or a record's limit."""
        while self.row_size <= MAX_RECORD_BYTES:
            numbered = self.put_back.popleft() if self.put_back else next(self.lines, None)
            if numbered is None:
                return
            _, line = numbered
            if not self.row_lines and isinstance(line, str) and self.empty_row.fullmatch(line):
                continue  # a spreadsheet may write a million, and the parser is slow to start
            self.row_lines.append(numbered)
            if isinstance(line, Fault):
                return
            self.row_size += len(line)
            yield line

    def _took_text_for_quoting(self, cells: list[str]) -> bool:
        """Tell whether the parser joined cells or lines, though the first line is a whole row by itself."""
        _, first_line = self.row_lines[0]
        if not self.unquoted_width or self.delimiter != "\t" or isinstance(first_line, Fault):
            return False
        is_whole_row = first_line.count("\t") + 1 >= self.unquoted_width
        return is_whole_row and (len(self.row_lines) > 1 or len(cells) < self.unquoted_width)

    def _recover(self, where: str) -> list[str] | Fault:
        """Return the fault of a row that could not be parsed, or its cells if it is a line of unquoted TSV."""
        _, first_line = self.row_lines[0]
        last_number, last_line = self.row_lines[-1]
        if isinstance(last_line, Fault):
            return last_line
        self.put_back.extendleft(reversed(self.row_lines[1:]))
        self.put_back_count += len(self.row_lines) - 1
        if self.put_back_count > max(_ALWAYS_REREAD_LINES, _MOST_REREADINGS * last_number):
            detail = "Row after row opens a quote that is never closed. Save the table again, with its cells quoted."
            raise Fault("malformed CSV", where, detail).error()
        if self.row_size > MAX_RECORD_BYTES:
            return too_large(where)
        if self.delimiter == "\t" and isinstance(first_line, str):  # TSV is often written with no quoting at all
            return first_line.rstrip("\n").split("\t")
        return Fault("malformed CSV", where, "A quote is never closed, or one inside a quoted cell is not doubled.")
