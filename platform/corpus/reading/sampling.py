"""What the first records of a file show: its layout, its split column, and whether a mark separates its sentences."""

from collections import defaultdict
from typing import Any, NamedTuple

from cohlab.platform.corpus.reading import separators
from cohlab.platform.corpus.reading.faults import NO_ABSTRACT, NO_TEXT, Fault
from cohlab.platform.corpus.reading.fields import is_blank, plain
from cohlab.platform.corpus.reading.files import remembered
from cohlab.platform.corpus.reading.formats import items
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.reading.split_columns import Verdict, judge_column
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.settings import ReadConfig

TEXTS = 100
_MOST_FAULTS = 1000
_VERSION = 3  # raise it with any change to what a sample finds


class Sample(NamedTuple):
    layout: str | None
    texts: int
    separated: int  # of those
    without_abstract: int
    split_columns: dict[str, Verdict]  # each column that is called as split columns are

    def columns_of(self, verdict: Verdict) -> tuple[str, ...]:
        return tuple(column for column in self.split_columns if self.split_columns[column] == verdict)


def _take(part: Part, reading: ReadConfig) -> list[Any]:
    separator = separators.as_meant(reading.separator)
    layout, texts, separated, without_abstract, faults = None, 0, 0, 0, 0
    split_cells: dict[str, list[str]] = defaultdict(list)
    for item in items(part, reading.text_field):
        if isinstance(item, Record):
            layout = layout or item.layout
            texts += bool(item.text)
            separated += separators.holds(item.text, separator)
            for column, cell in item.split_cells:
                split_cells[column] += [] if is_blank(cell) else [str(cell)]
        else:
            without_abstract += item.reason == NO_ABSTRACT
        if isinstance(item, Fault) and item.reason != NO_ABSTRACT:
            faults += 1
            if reading.on_error == "fail" and item.reason != NO_TEXT:
                break  # reading will stop here too
        if texts == TEXTS or faults == _MOST_FAULTS:
            break
    verdicts = {column: judge_column(plain(column), cells) for column, cells in split_cells.items()}
    return [layout, texts, separated, without_abstract, verdicts]


def sample(part: Part, reading: ReadConfig) -> Sample:
    what = f"sample {_VERSION} {part.reader} {part.span} {reading.text_field} {reading.separator} {reading.on_error}"
    what += f" {part.file.encoding}"
    return Sample(*remembered(what, part.file, lambda: _take(part, reading)))
