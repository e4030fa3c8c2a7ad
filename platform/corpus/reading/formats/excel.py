"""Read Excel workbooks with openpyxl: each visible sheet that has a text column."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice, repeat
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.columns.fields import further_columns, make_record, no_text
from cohlab.platform.corpus.reading.columns.header import HEADER_WITHIN_LINES, count_filled, find_header_row
from cohlab.platform.corpus.reading.faults import Item
from cohlab.platform.corpus.reading.inputs.files import File, cached_result, open_stored
from cohlab.platform.corpus.reading.parts import Cut, Part, Span
from cohlab.platform.corpus.records import Skipped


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
        header_index = find_header_row(first_rows, text_field) or 0
        header = first_rows[header_index]
        further_columns(filter(None, header), part.further, sheet_name)  # raises if one is missing
        number = 0
        for row_number, row in islice(enumerate(_rows(sheet), 1), header_index + 1, None):
            where = f"{sheet_name}, row {row_number}"
            cells = _as_strings(row)
            if cells == header:
                yield Skipped("repeated header", where)
            elif any(cells):
                number += 1
                cells_by_column = dict(zip(header, chain(row, repeat(None)), strict=False))
                yield make_record(cells_by_column, text_field, where, part.default_id(number), part.further)


def _titles_of_text_sheets(file: File, text_field: str | None) -> list[str]:
    with _sheets(file) as sheets:
        first_rows = {sheet.title: _first_rows(sheet) for sheet in sheets}
    titles = [title for title, rows in first_rows.items() if find_header_row(rows, text_field) is not None]
    if not titles:
        widest = max(chain(*first_rows.values()), key=count_filled, default=())
        raise no_text(filter(None, widest), text_field, file.name).error()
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


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs record them wrongly, which would cut the table short
    for row in sheet.iter_rows(values_only=True):
        yield tuple(unescape(cell) if isinstance(cell, str) else cell for cell in row)


def _as_strings(row: tuple[Any, ...]) -> tuple[str, ...]:
    return tuple("" if cell is None else str(cell).strip() for cell in row)


def _first_rows(sheet: Any) -> list[tuple[str, ...]]:
    return [_as_strings(row) for row in islice(_rows(sheet), HEADER_WITHIN_LINES)]
