"""What a command returns. The command line prints it, and Python gets it as it is."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from cohlab.platform.reports import formats
from cohlab.platform.reports.tables import Block, PaperTable, Section

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

HIDDEN = {"json": False}  # marks a field that is no JSON key
LINES_SHOWN = 20


def _frame(rows: Sequence[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows)


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """The result of a command. A subclass's fields are its command's JSON keys, and hold plain data."""

    blocks: Sequence[Block] = field(metadata=HIDDEN, compare=False)  # what a person is shown
    records: Sequence[dict[str, Any]] = field(metadata=HIDDEN, compare=False)  # the rows of its frame

    def to_dict(self) -> dict[str, Any]:
        """Return what `format=json` prints."""
        keys = (declared.name for declared in fields(self) if declared.metadata != HIDDEN)
        return json.loads(json.dumps({key: getattr(self, key) for key in keys}))

    def to_frame(self) -> "pd.DataFrame":
        """Return its rows as a pandas DataFrame."""
        return _frame(self.records)

    def __repr__(self) -> str:
        return formats.plain(self.blocks, width=120)

    def _repr_html_(self) -> str:
        return formats.html_blocks(self.blocks)


@dataclass(frozen=True, kw_only=True, repr=False)
class TableResult(Result):
    """A result that is a table for a paper."""

    table: PaperTable = field(metadata=HIDDEN, compare=False)

    def to_latex(self) -> str:
        """Return the table as LaTeX, which needs booktabs."""
        return formats.latex(self.table)

    def to_markdown(self) -> str:
        """Return the table as Markdown."""
        return formats.markdown(self.table)


class Lines(Generic[T]):
    """The result of `order` or `score`: a dataclass for each text.

    The command line prints `stream` as it comes; Python keeps them all.
    """

    def __init__(self, stream: Iterable[T]) -> None:
        self.stream = stream

    @cached_property
    def all(self) -> list[Any]:
        """Every line. The first use reads the whole input."""
        return list(self.stream)

    def __iter__(self) -> Iterator[T]:
        return iter(self.all)

    def __len__(self) -> int:
        return len(self.all)

    def __getitem__(self, index: int) -> T:
        return self.all[index]

    def to_dict(self) -> list[dict[str, Any]]:
        """Return the lines that `format=json` prints."""
        return [asdict(line) for line in self.all]

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas DataFrame with a row for each text."""
        return _frame(self.to_dict())

    def __repr__(self) -> str:
        return repr(self.all)

    def _repr_html_(self) -> str:
        rows = [asdict(line) for line in self.all[:LINES_SHOWN]]
        caption = f"{len(rows):,} of {len(self):,} texts"
        return formats.html_blocks([Section(caption, list(rows[0]) if rows else [], [[*row.values()] for row in rows])])
