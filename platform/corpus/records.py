"""Records: what readers hand to the rest of the corpus package."""

from dataclasses import dataclass
from typing import Any, Literal

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = ("train", "dev", "test")


@dataclass(frozen=True, slots=True)
class Record:
    """One document of an input, as it was read."""

    id: str
    text: str | list[str]  # raw, or already in sentences; may be blank
    where: str  # file and line, for messages
    categories: tuple[str, ...] = ()
    permutations: list[list[int]] | None = None  # the corpus's own shuffles, as orders of `text`
    layout: str | None = None  # how the text was put together, if no single column held it
    cells: tuple[Any, ...] = ()  # of the further columns that were asked for, if its format has columns
    split_cells: tuple[tuple[str, Any], ...] = ()  # (column, cell) for columns with a split column's name
    split: Split | None = None  # as the record's own split column says
    group: str | None = None  # its value in the column that `group=` names


@dataclass(frozen=True, slots=True)
class Skipped:
    """A record that could not be read, under `on_error=skip`."""

    reason: str  # a few words, the same for every record of its kind
    where: str
