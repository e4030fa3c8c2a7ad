"""People's ratings, and the groups that they are compared within, from the cells of records."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from statistics import fmean
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.faults import Fault
from cohlab.platform.corpus.reading.fields import is_missing, plain
from cohlab.platform.corpus.records import Record

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass
class Ratings:
    rows: list[int] = field(default_factory=list)  # of the records that have a rating
    values: list[float] = field(default_factory=list)
    groups: list[Hashable] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # the others, by reason

    def alike_groups(self) -> tuple[str, str] | None:
        """Two names that may be one group, typed in two ways."""
        first: dict[str, str] = {}
        for name in (each for each in dict.fromkeys(self.groups) if isinstance(each, str)):
            bare = plain(unicodedata.normalize("NFKC", name))
            if any(map(str.isalpha, bare)) and first.setdefault(bare, name) != name:
                return first[bare], name
        return None


def ratings_of(records: Sequence[Record], rating: str, group: str | None, skip: bool) -> Ratings:
    """A record's `cells` are its rating and, with `group`, its group. With `skip`, faulty ones are only counted."""
    for each in (each for each in records if not each.cells):
        raise UserError(
            f"{each.where}: this format has no column {rating!r}. "
            "Give the texts and their ratings as CSV, Excel, JSON, JSON Lines, Parquet or Arrow."
        )
    found, commas = Ratings(), _has_decimal_commas([each.cells[0] for each in records])
    for row, record in enumerate(records):
        value, fault = _number(record.cells[0], commas), None
        if _is_blank(record.cells[0]):
            fault = Fault("no rating", record.where, f"Its {rating!r} is empty.")
        elif value is None:
            detail = f"Its {rating!r} is {record.cells[0]!r:.40}; write a plain number, such as 4 or 3.5."
            fault = Fault("rating is not a number", record.where, detail)
        elif group and _is_blank(record.cells[1]):
            fault = Fault("no group", record.where, f"Its {group!r} is empty.")
        else:
            found.rows.append(row)
            found.values.append(value)
            found.groups.append(_label(record.cells[1]) if group else None)
        if fault and not skip:
            raise fault.error(skippable=True)
        found.skipped.update([fault.reason] if fault else [])
    return found


def _is_blank(cell: Any) -> bool:
    return is_missing(cell) or cell == [] or (isinstance(cell, str) and not cell.strip())


def _label(cell: Any) -> Hashable:
    return cell if isinstance(cell, int | float | Decimal) else str(cell).strip()


def _written(cell: str) -> str:
    return cell.strip().replace("\N{MINUS SIGN}", "-")


def _has_decimal_commas(cells: Sequence[Any]) -> bool:
    """1,250 alone could be either; 3,5 in the same column settles it, unless there are points too."""
    texts = [_written(each) for each in cells if isinstance(each, str)]
    if any("." in each and _NUMBER.fullmatch(each) for each in texts):
        return False
    return any(_WITH_COMMA.fullmatch(each) and not _THOUSANDS.fullmatch(each) for each in texts)


def _number(cell: Any, commas: bool) -> float | None:
    """A list holds several people's ratings, and gives their mean."""
    if isinstance(cell, list):
        each_one = [_number(each, commas) for each in cell if not _is_blank(each)]
        numbers = [each for each in each_one if each is not None]
        return fmean(numbers) if numbers and numbers == each_one else None
    text = _written(str(int(cell) if isinstance(cell, bool) else cell))
    text = text.replace(",", ".") if commas else text
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None
