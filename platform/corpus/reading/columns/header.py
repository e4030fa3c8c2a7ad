"""Find the header of a table. Titles and notes may stand above it."""

from cohlab.platform.corpus.reading.columns.fields import find_columns

HEADER_WITHIN_LINES = 20


def find_header_row(rows: list[tuple[str, ...]], text_field: str | None) -> int | None:
    """Return the index of the first row that names a text column. A lone word may be a title, so it comes last."""
    candidates = [index for index, row in enumerate(rows) if find_columns(row, text_field).texts]
    return min(candidates, key=lambda index: count_filled(rows[index]) == 1, default=None)


def count_filled(cells: tuple[str, ...]) -> int:
    """Return the number of cells that are not empty."""
    return sum(map(bool, cells))
