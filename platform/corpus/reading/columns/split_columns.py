"""Columns that say to which split a row belongs: their usual names, their usual values, and how one is recognized."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

from cohlab.platform.corpus.records import Split

NO_SPLIT_FIELD = "none"  # the value of `data.split_field` that ignores every split column

Verdict = Literal["splits", "other", "unknown"]

_NAME = re.compile(r".*(split|partition)(s|name|type)?|(data|sub)?set(name|type)?|fold|usage|train(dev|val|or)?test")
_VALUE = re.compile(
    r"(?:(?P<train>train(?:ing)?|trn)|(?P<dev>dev(?:el(?:opment)?)?|val(?:id(?:ate|ation)?)?)|(?P<test>test(?:ing)?|tst))"
    r"(?:[-_. ]?(?:set|split|data|\d+))?"
)
_CODES = {"0", "1", "2", "3"}
_MOST_STRAY_VALUES = 2


def may_hold_splits(plain_name: str) -> bool:
    """Tell whether a column's name, without case or punctuation, is one that split columns have."""
    return bool(_NAME.fullmatch(plain_name))


@lru_cache(maxsize=256)
def split_named(value: str) -> Split | None:
    """Return the split that a cell such as `Training` or `val` names, if it names one."""
    match = _VALUE.fullmatch(value.strip().casefold())
    if match is None:
        return None
    if match["train"]:
        return "train"
    return "dev" if match["dev"] else "test"


def judge_column(plain_name: str, cells: Sequence[Any]) -> Verdict:
    """Tell from its first filled cells whether a column holds splits, holds something else, or may yet do either."""
    values = [str(cell).strip() for cell in cells]
    strays = [value for value in values if split_named(value) is None]
    if 2 * len(strays) < len(values):
        return "splits"
    if plain_name in ("split", "partition") and values and set(values) <= _CODES:
        return "splits"  # in a code that only the user can read, so reading will stop and ask
    if len(set(strays)) > _MOST_STRAY_VALUES:
        return "other"
    return "splits" if len(strays) < len(values) else "unknown"
