"""What a result shows, in a terminal, a notebook or a file: tables, and lines of text."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol


class Section(NamedTuple):
    """One table with its caption."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def cells(self) -> list[list[str]]:
        """Return the rows as text."""
        return [[cell(value) for value in row] for row in self.rows]


Block = Section | str


class PaperTable(Protocol):
    """A table that formats.py can write: `sections` are rounded for reading, and `records` are unrounded, for CSV."""

    @property
    def caption(self) -> str: ...

    @property
    def notes(self) -> list[str]: ...

    def sections(self) -> list[Section]: ...

    def records(self) -> list[list[Any]]: ...


def cell(value: Any) -> str:
    """Format a score or a count for a table."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def short(value: Any) -> str:
    """Format a setting or a cost, which may be of any size, in about three significant digits."""
    if not isinstance(value, float):
        return cell(value)
    return f"{value:.3g}" if abs(value) < 1000 else cell(round(value))
