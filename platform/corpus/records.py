"""Records: what readers hand to the rest of the corpus package."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = ("train", "dev", "test")


class Judgement(NamedTuple):
    """What people have said of a text."""

    rating: float  # in a pair, 1 for the better text and 0 for the worse
    group: str | None = None  # its value in the column that `group=` names; ratings are compared within it
    pair: str | None = None  # a name that it shares with the other text of its pair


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
    worse: str | list[str] | None = None  # of a row that holds a pair, until the reader makes two records of it
    judgement: Judgement | None = None  # if it has one, the order of its sentences is not held to be the true one


@dataclass(frozen=True, slots=True)
class Skipped:
    """A record that could not be read, under `on_error=skip`."""

    reason: str  # a few words, the same for every record of its kind
    where: str


def whole_pairs(records: Sequence[Record]) -> list[Record]:
    """Return the records, without any text whose pair has lost its other text."""
    pairs = [record.judgement.pair if record.judgement else None for record in records]
    sizes = Counter(pairs)
    return [record for record, pair in zip(records, pairs, strict=True) if pair is None or sizes[pair] == 2]
