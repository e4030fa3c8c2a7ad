"""Read Excel workbooks with openpyxl: each visible sheet that has a text column."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, dropwhile, takewhile
from typing import Any, NamedTuple

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.columns.fields import further_columns, make_record, no_text
from cohlab.platform.corpus.reading.columns.header import HEADER_WITHIN_LINES, find_header_row
from cohlab.platform.corpus.reading.faults import Item
from cohlab.platform.corpus.reading.inputs.files import File, cached_result, open_stored
from cohlab.platform.corpus.reading.parts import Cut, Part, Span
from cohlab.platform.corpus.records import Skipped


class _Row(NamedTuple):
    """A row of a sheet. Its cells are keyed by the number of their column."""

    number: int
    cells: dict[int, Any]  # those that have a value
    strings: dict[int, str]  # those that are not blank, as stripped text

    @property
    def names(self) -> tuple[str, ...]:
        """What the columns are called, if this is the header."""
        return tuple(self.strings.values())


def cut_workbook(file: File, text_field: str | None) -> list[Cut]:
    """Cut a workbook into the sheets that have a text column."""
    titles = cached_result(f"sheets {text_field}", file, lambda: _titles_of_text_sheets(file, text_field))
    return [Cut(Span(index, sheet=title), file.size // len(titles)) for index, title in enumerate(titles)]


def read_workbook(part: Part, text_field: str | None) -> Iterator[Item]:
    """Yield a record for each filled row below the header of the part's sheet."""
    sheet_name = f"{part.file.name}, sheet {part.span.sheet}"
    with _sheets(part.file) as sheets:
        (sheet,) = (sheet for sheet in sheets if sheet.title == part.span.sheet)
        first_rows = _first_rows(sheet)
        header_row = first_rows[find_header_row([row.names for row in first_rows], text_field) or 0]
        header = header_row.strings
        further_columns(header_row.names, part.further, sheet_name)  # raises if one is missing
        number = 0
        for row in dropwhile(lambda row: row.number <= header_row.number, _rows(sheet)):
            where = f"{sheet_name}, row {row.number}"
            if row.strings == header:
                yield Skipped("repeated header", where)
            else:
                number += 1
                cells_by_column = {name: row.cells.get(column) for column, name in header.items()}
                yield make_record(cells_by_column, text_field, where, part.default_id(number), part.further)


def _titles_of_text_sheets(file: File, text_field: str | None) -> list[str]:
    with _sheets(file) as sheets:
        first_rows = {sheet.title: [row.names for row in _first_rows(sheet)] for sheet in sheets}
    titles = [title for title, rows in first_rows.items() if find_header_row(rows, text_field) is not None]
    if not titles:
        widest = max(chain(*first_rows.values()), key=len, default=())
        raise no_text(widest, text_field, file.name).error()
    return titles


@contextmanager
def _sheets(file: File) -> Iterator[list[Any]]:
    """Open a workbook, and yield its visible sheets."""
    from openpyxl import load_workbook

    with open_stored(file) as stream:
        try:
            with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it does not know
                book = load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                yield [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        except UserError:
            raise
        except (KeyError, IndexError, ValueError, TypeError, SyntaxError) as error:
            raise UserError(f"{file.name} is a damaged workbook ({error}). Save it again, or as CSV.") from None


def _rows(sheet: Any) -> Iterator[_Row]:
    """Yield the filled rows.

    openpyxl's `iter_rows` makes up each missing row and cell, so one far cell would cost as much as all before it.
    Its parser gives only those that the file holds.
    """
    from openpyxl.utils.escape import unescape
    from openpyxl.worksheet._reader import WorkSheetParser

    book = sheet.parent
    with sheet._get_source() as source:
        parser = WorkSheetParser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        for number, parsed_cells in parser.parse():
            values = {cell["column"]: cell["value"] for cell in parsed_cells if cell["value"] is not None}
            cells = {column: unescape(value) if isinstance(value, str) else value for column, value in values.items()}
            strings = {column: string for column, value in cells.items() if (string := str(value).strip())}
            if strings:
                yield _Row(number, cells, strings)


def _first_rows(sheet: Any) -> list[_Row]:
    return list(takewhile(lambda row: row.number <= HEADER_WITHIN_LINES, _rows(sheet)))
