"""`data.FIELD=A,B`: which settings of a corpus can be factors, and how their levels are written."""

import os
from typing import Any

from cohlab.models.config import Option
from cohlab.models.errors import UserError
from cohlab.platform.corpus.settings import DataConfig, SplitConfig

OWN_COMMAS = ("data.categories",)  # one value is a list already


def varying() -> dict[str, Option]:
    """The keys that leave dev and test as they are, so that variants stay paired."""
    fixed = {"source", *SplitConfig.options()}
    return {f"data.{name}": spec for name, spec in DataConfig.options().items() if name not in fixed}


def data_value(key: str, given: Any) -> Any:
    """A checked value, or a `Choice` of them, for a key that is `varying`. A list is the levels of a factor."""
    from cohlab.platform.config import grammar

    spec = varying()[key]
    if isinstance(given, str):
        given = _text_levels(key, given) if spec.kind is str else grammar.parse(key, given)
    if isinstance(given, grammar.Interval):
        raise UserError(f"A factor needs levels, as {key}=100,1000, rather than an interval.")
    if isinstance(given, grammar.Choice | list):
        levels = given if isinstance(given, list) else given.values
        return grammar.choice(key, [spec.check(key, each) for each in levels])
    return spec.check(key, given)


def _text_levels(key: str, text: str) -> Any:
    """Commas part levels, unless they are the value's own: in quotes, in categories, or in a path that exists."""
    from cohlab.platform.config import grammar

    if text.startswith("choice("):
        return grammar.parse(key, text)
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" and text.count(text[0]) == 2:
        return text[1:-1]
    if "," not in text or key in OWN_COMMAS or os.path.exists(os.path.expanduser(text)):
        return None if text == "null" else text
    return [_text_levels(key, each.strip()) for each in text.split(",") if each.strip()]
