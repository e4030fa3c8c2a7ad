"""Excel workbooks, read by openpyxl: each visible sheet that has a text column."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice, repeat
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.delimited import HEADER_WITHIN_LINES
from cohlab.platform.corpus.reading.faults import Item
from cohlab.platform.corpus.reading.fields import find_columns, further_columns, make_record, no_text
from cohlab.platform.corpus.reading.files import File, open_stored, remembered
from cohlab.platform.corpus.reading.parts import Cut, Part, Span
from cohlab.platform.corpus.records import Skipped


@contextmanager
def _sheets(file: File) -> Iterator[list[Any]]:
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


def _names(row: tuple[Any, ...]) -> tuple[str, ...]:
    return tuple("" if cell is None else str(cell).strip() for cell in row)


def _first_rows(sheet: Any) -> list[tuple[str, ...]]:
    return [_names(row) for row in islice(_rows(sheet), HEADER_WITHIN_LINES)]


def _header(rows: list[tuple[str, ...]], text_field: str | None) -> int | None:
    """The place of the first row that names a text column. A lone word may be a title, so it comes last."""
    named = [place for place, names in enumerate(rows) if find_columns(names, text_field).texts]
    return min(named, key=lambda place: sum(map(bool, rows[place])) == 1, default=None)


def cut_workbook(file: File, text_field: str | None) -> list[Cut]:
    def titles() -> list[str]:
        with _sheets(file) as sheets:
            firsts = {sheet.title: _first_rows(sheet) for sheet in sheets}
        if found := [title for title, rows in firsts.items() if _header(rows, text_field) is not None]:
            return found
        widest = max(chain(*firsts.values()), key=lambda names: sum(map(bool, names)), default=())
        raise no_text(filter(None, widest), text_field, file.name).error()

    found = remembered(f"sheets {text_field}", file, titles)
    return [Cut(Span(place, sheet=title), file.size // len(found)) for place, title in enumerate(found)]


def read_workbook(part: Part, text_field: str | None) -> Iterator[Item]:
    with _sheets(part.file) as sheets:
        (sheet,) = (each for each in sheets if each.title == part.span.sheet)
        first = _first_rows(sheet)
        place, number = _header(first, text_field) or 0, 0
        further_columns(filter(None, first[place]), part.further, f"{part.file.name}, sheet {sheet.title}")
        for line, row in islice(enumerate(_rows(sheet), 1), place + 1, None):
            where, cells = f"{part.file.name}, sheet {sheet.title}, row {line}", _names(row)
            if cells == first[place]:
                yield Skipped("repeated header", where)
            elif any(cells):
                number += 1
                named = dict(zip(first[place], chain(row, repeat(None)), strict=False))
                yield make_record(named, text_field, where, part.default_id(number), part.further)
