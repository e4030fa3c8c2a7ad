"""`data.FIELD=A,B`: which settings of a corpus can be factors, and how their levels are written."""

import os
from typing import Any

from cohlab.models.config import Option
from cohlab.models.errors import UserError
from cohlab.platform.corpus.settings import DataConfig, SplitConfig

OWN_COMMAS = ("data.categories",)  # a single value of these keys has commas in it


def factor_options() -> dict[str, Option]:
    """Return the `data.*` keys that can be factors: those that leave dev and test alone, so variants stay paired."""
    fixed = {"source", "train", *SplitConfig.options()}
    return {f"data.{name}": spec for name, spec in DataConfig.options().items() if name not in fixed}


def parse_data_factor(key: str, given: Any) -> Any:
    """Return the checked value of a `data.*` key, or a `Choice` of its levels if it has several."""
    from cohlab.platform.config import grammar

    spec = factor_options()[key]
    if isinstance(given, str):
        given = _text_levels(key, given) if spec.kind is str else grammar.parse(key, given)
    if isinstance(given, grammar.Interval):
        raise UserError(f"A factor needs levels, as {key}=100,1000, rather than an interval.")
    if isinstance(given, grammar.Choice | list):
        levels = given if isinstance(given, list) else given.values
        return grammar.choice(key, [spec.check(key, level) for level in levels])
    return spec.check(key, given)


def _text_levels(key: str, text: str) -> Any:
    """Split text into levels at its commas, except for those in quotes, in categories, or in a path that exists."""
    from cohlab.platform.config import grammar

    if text.startswith("choice("):
        return grammar.parse(key, text)
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" and text.count(text[0]) == 2:
        return text[1:-1]
    if "," not in text or key in OWN_COMMAS or os.path.exists(os.path.expanduser(text)):
        return None if text == "null" else text
    return [_text_levels(key, level.strip()) for level in text.split(",") if level.strip()]
