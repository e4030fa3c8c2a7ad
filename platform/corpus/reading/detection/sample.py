"""What the first records of a file show: its column layout, its split column, and whether it has a separator."""

from typing import NamedTuple

from cohlab.platform.corpus.reading import separators
from cohlab.platform.corpus.reading.columns.fields import is_blank, normalized_name
from cohlab.platform.corpus.reading.columns.split_columns import Verdict, judge_column
from cohlab.platform.corpus.reading.faults import NO_ABSTRACT, NO_TEXT, Fault
from cohlab.platform.corpus.reading.formats.registry import read_items
from cohlab.platform.corpus.reading.inputs.files import cached_result
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.settings import ReadConfig

SAMPLED_TEXTS = 100
_MOST_FAULTS = 1000
_VERSION = 3  # raise it with any change to what a sample finds


class Sample(NamedTuple):
    """Counts over a file's first records."""

    layout: str | None  # a key of `LAYOUTS`
    texts: int
    separated: int  # texts that hold the sentence separator
    without_abstract: int
    split_columns: dict[str, Verdict]  # for each column that is named like a split column

    def columns_judged(self, verdict: Verdict) -> tuple[str, ...]:
        """Return those of `split_columns` that have this verdict."""
        return tuple(column for column in self.split_columns if self.split_columns[column] == verdict)


def take_sample(part: Part, reading: ReadConfig) -> Sample:
    """Return what a part's first records show. The result is cached for a large file."""
    settings = f"{reading.text_field} {reading.separator} {reading.on_error} {part.file.encoding}"
    purpose = f"sample {_VERSION} {part.reader} {part.span} {settings}"
    return Sample(*cached_result(purpose, part.file, lambda: _read_sample(part, reading)))


def _read_sample(part: Part, reading: ReadConfig) -> Sample:
    separator = separators.from_setting(reading.separator)
    layout = None
    texts = separated = without_abstract = faults = 0
    filled_cells: dict[str, list[str]] = {}  # of each column that is named like a split column
    for item in read_items(part, reading.text_field):
        if isinstance(item, Record):
            layout = layout or item.layout
            if item.text:
                texts += 1
            if separators.holds(item.text, separator):
                separated += 1
            for column, cell in item.split_cells:
                cells = filled_cells.setdefault(column, [])
                if not is_blank(cell):
                    cells.append(str(cell))
        elif item.reason == NO_ABSTRACT:
            without_abstract += 1
        elif isinstance(item, Fault):
            faults += 1
            if reading.on_error == "fail" and item.reason != NO_TEXT:
                break  # reading will stop here too
        if texts == SAMPLED_TEXTS or faults == _MOST_FAULTS:
            break
    verdicts = {column: judge_column(normalized_name(column), cells) for column, cells in filled_cells.items()}
    return Sample(layout, texts, separated, without_abstract, verdicts)
