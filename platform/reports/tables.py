"""What a result shows, in a terminal, a notebook or a file: tables, and lines of text."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol


class Section(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def cells(self) -> list[list[str]]:
        return [[cell(each) for each in row] for row in self.rows]


Block = Section | str


class PaperTable(Protocol):
    """What can be written in each of the `formats`."""

    @property
    def caption(self) -> str: ...

    @property
    def notes(self) -> list[str]: ...

    def sections(self) -> list[Section]: ...

    def records(self) -> list[list[Any]]: ...


def cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def short(value: Any) -> str:
    """A setting or a cost, which may be of any size."""
    return (
        f"{value:.3g}"
        if isinstance(value, float) and abs(value) < 1000
        else cell(round(value) if isinstance(value, float) else value)
    )
