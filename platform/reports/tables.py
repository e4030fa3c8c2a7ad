"""What a result shows, in a terminal, a notebook or a file: tables, and lines of text."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self


class Link(str):
    """Text that leads to an address, in the formats that have links."""

    url: str

    def __new__(cls, text: str, url: str = "") -> Self:
        link = super().__new__(cls, text)
        link.url = url
        return link


class Score(NamedTuple):
    """A cell of a main table."""

    mean: float
    std: float | None  # over seeds
    is_best: bool  # it is set in bold
    is_significant: bool  # it gets a dagger

    @property
    def shown_mean(self) -> str:
        """The mean, rounded."""
        return f"{self.mean:z.3f}"

    def __str__(self) -> str:
        spread = "" if self.std is None else f" ± {self.std:.3f}"
        return self.shown_mean + spread + ("†" if self.is_significant else "")


class Section(NamedTuple):
    """One table with its caption."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    groups: Sequence[str] = ()  # a heading above each column's own; neighbours with the same one share it
    text_columns: int = 1  # the first so many name the row, and are aligned left

    def flat_header(self) -> list[str]:
        """Return the header in one line, each column with its group."""
        groups = self.groups or [""] * len(self.header)
        return [f"{group} {name}" if group else name for group, name in zip(groups, self.header, strict=True)]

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
    if isinstance(value, str):
        return value  # as it is, since it may be a `Label` or a `Link`
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def number_or_blank(value: float | None, spec: str = ".3f") -> str:
    """Format a number that a row may lack."""
    return "" if value is None else format(value, spec)


def score_interval(interval: Sequence[float]) -> str:
    """Format the interval of a score. That of a difference needs `stats.verdicts.shown_interval`."""
    low, high = interval
    return f"[{low:.3f}, {high:.3f}]"


def short(value: Any) -> str:
    """Format a setting or a cost, which may be of any size, in about three significant digits."""
    if not isinstance(value, float):
        return cell(value)
    return f"{value:.3g}" if abs(value) < 1000 else cell(round(value))
