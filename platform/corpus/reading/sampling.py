"""What the first records of a file show: the layout of its columns, and whether a mark separates its sentences."""

from typing import Any, NamedTuple

from cohlab.platform.corpus.reading import separators
from cohlab.platform.corpus.reading.faults import NO_ABSTRACT, NO_TEXT, Fault
from cohlab.platform.corpus.reading.files import remembered
from cohlab.platform.corpus.reading.formats import items
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.settings import ReadConfig

TEXTS = 100
_MOST_FAULTS = 1000
_VERSION = 1  # raise it with any change to what a sample finds


class Sample(NamedTuple):
    layout: str | None = None
    texts: int = 0
    separated: int = 0  # of those
    without_abstract: int = 0


def _take(part: Part, reading: ReadConfig) -> list[Any]:
    separator = separators.as_meant(reading.separator)
    layout, texts, separated, without_abstract, faults = None, 0, 0, 0, 0
    for item in items(part, reading.text_field):
        if isinstance(item, Record):
            layout = layout or item.layout
            texts += bool(item.text)
            separated += separators.holds(item.text, separator)
        else:
            without_abstract += item.reason == NO_ABSTRACT
        if isinstance(item, Fault) and item.reason != NO_ABSTRACT:
            faults += 1
            if reading.on_error == "fail" and item.reason != NO_TEXT:
                break  # reading will stop here too
        if texts == TEXTS or faults == _MOST_FAULTS:
            break
    return [layout, texts, separated, without_abstract]


def sample(part: Part, reading: ReadConfig) -> Sample:
    what = f"sample {_VERSION} {part.reader} {part.span} {reading.text_field} {reading.separator} {reading.on_error}"
    return Sample(*remembered(what, part.file, lambda: _take(part, reading)))
