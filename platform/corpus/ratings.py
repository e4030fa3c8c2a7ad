"""Texts with people's ratings, however a table lays them out: a list, an object, a column or a row for each rater."""

import math
import re
import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading import read_records
from cohlab.platform.corpus.reading.columns.fields import FORMATS_WITH_COLUMNS, OTHER_TEXTS, is_blank, normalized_name
from cohlab.platform.corpus.reading.faults import Fault
from cohlab.platform.corpus.reading.formats.exports.placeholders import is_placeholder
from cohlab.platform.corpus.records import SPLITS, Record, Skipped
from cohlab.platform.corpus.settings import ReadConfig

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_RATER_NAME = re.compile(r"\d|(^|[\W_])[A-Za-z]$|[a-z][A-Z]$")  # annot0, A3F9K, rater_b, raterB
_MIN_WORDS_OF_PROSE = 5


class Rating(NamedTuple):
    """A text's mean rating, which its record carries as `cells`."""

    mean: float
    rows: int  # of the input, which all hold this text


def read_rated(source: str, reading: ReadConfig, rating: str, unread: Counter[str]) -> list[Record]:
    """Read each distinct text of `source` once in each of its groups, with its mean `Rating` as its `cells`.

    `rating` names a column, or several with commas between. `unread` counts what `data.on_error=skip` passes over.
    """
    rows = []
    for item in read_records(source, reading, (rating, OTHER_TEXTS)):
        if isinstance(item, Skipped):
            unread[item.reason] += 1
        elif item.cells:
            rows.append(item)
        else:
            raise UserError(
                f"{item.where}: this format has no column {rating!r}. "
                f"Give the texts and their ratings as {FORMATS_WITH_COLUMNS}."
            )
    if reading.text_field is None:
        _refuse_another_rated_column(rows)

    decimal_commas = _has_decimal_commas([value for row in rows for value in _rater_values(row.cells[0])])
    rated = []
    for row in rows:
        mean = _mean_rating(row.cells[0], rating, decimal_commas, row.where)
        if not isinstance(mean, Fault):
            rated.append(replace(row, cells=Rating(mean, 1)))
        elif reading.on_error == "skip":
            unread[mean.reason] += 1
        else:
            raise mean.error(skippable=True)
    return [_merged(copies) for copies in _copies(rated, by_group=True)]


def alike_groups(groups: Iterable[str | None]) -> tuple[str, str] | None:
    """Return two names that may be one group typed in two ways, if there are any."""
    first_spelling: dict[str, str] = {}
    for name in filter(None, dict.fromkeys(groups)):
        bare = normalized_name(unicodedata.normalize("NFKC", name))
        if any(map(str.isalpha, bare)) and first_spelling.setdefault(bare, name) != name:
            return first_spelling[bare], name
    return None


def _copies(rows: Sequence[Record], *, by_group: bool) -> Iterable[list[Record]]:
    """Gather the rows that hold the same words. A blank text is a copy of no other."""
    by_text: dict[tuple[str | int, str | None], list[Record]] = defaultdict(list)
    for number, row in enumerate(rows):
        text = row.text if isinstance(row.text, str) else " ".join(row.text)
        words = " ".join(text.split())
        group = row.group if by_group else None
        by_text[words or number, group].append(row)
    return by_text.values()


def _merged(copies: Sequence[Record]) -> Record:
    """Make one record of the rows of a text. It takes the most held-out of their splits."""
    split = max((row.split for row in copies if row.split), key=SPLITS.index, default=None)
    return replace(copies[0], cells=Rating(fmean(row.cells[0] for row in copies), len(copies)), split=split)


def _refuse_another_rated_column(rows: Sequence[Record]) -> None:
    """Stop if rows share their text but differ in other prose, as the rated summaries of one article do."""
    for first, *others in _copies(rows, by_group=False):
        for other in others:
            for column, text in other.cells[1].items():
                if len(text.split()) >= _MIN_WORDS_OF_PROSE and text != first.cells[1].get(column):
                    raise UserError(
                        f"{other.where} has the same text as {first.where}, but another {column!r}, so that column "
                        f"may be what was rated. If it is, set {shlex.quote(f'data.text_field={column}')}. If these "
                        "rows are several people's ratings of one text, name its column with data.text_field=."
                    )


def _rater_values(cell: Any) -> Iterator[Any]:
    """Yield each rater's value in a cell. An object whose keys are not raters is yielded whole."""
    if isinstance(cell, dict) and all(_RATER_NAME.search(key) for key in cell):
        cell = list(cell.values())
    if isinstance(cell, list):
        for inner in cell:
            yield from _rater_values(inner)
    elif not (is_blank(cell) or (isinstance(cell, str) and is_placeholder(cell))):
        yield cell


def _mean_rating(cell: Any, column: str, decimal_commas: bool, where: str) -> float | Fault:
    numbers = []
    for value in _rater_values(cell):
        number = _number(value, decimal_commas)
        if number is None:
            return Fault("rating is not a number", where, _not_a_number_advice(value, column))
        numbers.append(number)
    return fmean(numbers) if numbers else Fault("no rating", where, f"Its {column!r} is empty.")


def _not_a_number_advice(value: Any, column: str) -> str:
    if not isinstance(value, dict):
        return f"Its {column!r} is {str(value)!r:.40}; write a plain number, such as 4 or 3.5."
    names = [f"{column}.{key}" for key in value]
    return (
        f"Its {column!r} holds {', '.join(map(repr, value))}, which may be different qualities. "
        f"Name one, as in {shlex.quote(f'rating={names[0]}')}, or take their mean with "
        f"{shlex.quote('rating=' + ','.join(names))}."
    )


def _normalized(cell: str) -> str:
    return cell.strip().replace("\N{MINUS SIGN}", "-")


def _has_decimal_commas(values: Sequence[Any]) -> bool:
    """Tell whether commas are decimal: 1,250 could be either, but 3,5 beside it settles it, unless there are points."""
    texts = [_normalized(value) for value in values if isinstance(value, str)]
    if any("." in text and _NUMBER.fullmatch(text) for text in texts):
        return False
    return any(_WITH_COMMA.fullmatch(text) and not _THOUSANDS.fullmatch(text) for text in texts)


def _number(value: Any, decimal_commas: bool) -> float | None:
    text = _normalized(str(int(value) if isinstance(value, bool) else value))
    if decimal_commas:
        text = text.replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None
