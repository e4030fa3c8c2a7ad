"""From a Python call's keywords to its command's keys."""

import json
import os
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.config.requests import ALIASES, Keys

GROUPS = {"params": "model.", "data_options": "data."}
MOST_VALUES = 100_000  # of a range; whoever takes them refuses far fewer
YAML_KEYS = ("space", "variants")
STUDY_KEYS = ("baseline", "study")


def keywords_of(keys: Keys[Any]) -> list[str]:
    options = keys.options()
    known = [name for name in options if "." not in name]
    known += [short for short, long in ALIASES.items() if long in options or (keys.model == "all" and "model." in long)]
    return known + ["params"] * bool(keys.model) + ["data_options"] * bool(keys.data)


def describe_keywords(keys: Keys[Any]) -> str:
    """A line for each keyword."""
    options, lines = keys.options(), []
    for name in keywords_of(keys):
        if spec := options.get(key := ALIASES.get(name, name)):
            lines.append(
                f"{name}={spec.default!r}: {spec.about}" + f" ({', '.join(spec.choices)})" * bool(spec.choices)
            )
        else:
            lines.append(f"{name}: " + (f"a dict of {GROUPS[name]}* keys" if name in GROUPS else f"short for {key}"))
    return "\n".join(lines)


def as_keys(keys: Keys[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Each under its long name. A keyword that is None keeps its default."""
    options, known, given = keys.options(), keywords_of(keys), {}
    for keyword, value in keywords.items():
        if keyword not in known:
            raise _unknown(keys, keyword, known, _text(keywords.get("model") or "dcm"))
        if value is None:
            continue
        if keyword not in GROUPS:
            own = {ALIASES.get(keyword, keyword): value}
        elif isinstance(value, Mapping):
            own = {GROUPS[keyword] + str(name).removeprefix(GROUPS[keyword]): each for name, each in value.items()}
        else:
            raise UserError(f"{keyword} must be a dict of fields and their values; got {type(value).__name__}.")
        for key, each in own.items():
            if key in given:
                raise UserError(f"{key} is given twice.")
            is_text = key in options and options[key].kind is str and key not in keys.factors
            given[key] = _value(key, each, is_text)
    return given


def _unknown(keys: Keys[Any], keyword: str, known: list[str], model: str) -> UserError:
    """The nearest may be a key that goes within `params=` or `data_options=`."""
    written = {
        name.removeprefix(prefix): f"{group}={{'{name.removeprefix(prefix)}': ...}}"
        for name in keys.names(model)
        for group, prefix in GROUPS.items()
        if name.startswith(prefix)
    } | {name: f"'{name}'" for name in known}
    nearest = get_close_matches(keyword.rpartition(".")[2], written, n=1)
    hint = f"Did you mean {written[nearest[0]]}?" if nearest else f"Choose from: {', '.join(sorted(known))}."
    if keyword == "format":
        hint = "A result's to_dict() is what format=json prints." + f" {hint}" * (keyword in written)
    return UserError(f"Unknown keyword '{keyword}'. {hint}")


def _value(key: str, value: Any, is_text: bool) -> Any:
    if key in ("data.source", "input"):  # may be the texts themselves
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    if key in YAML_KEYS and isinstance(value, Mapping):
        return json.dumps(as_plain_data(value), ensure_ascii=False) if value or key != "space" else "none"
    if key in STUDY_KEYS:
        value = getattr(value, "study", value)
    if is_text:
        return None if value is None else _text(value)
    value = as_plain_data(value)
    if key.startswith("model.") and isinstance(value, list):
        from cohlab.platform.config.grammar import choice

        return choice(key, value)
    return value


def _text(value: Any) -> str:
    """A result stands for its run, and a list is joined by commas."""
    value = as_plain_data(value)
    return ",".join(map(_text, value)) if isinstance(value, list) else str(value)


def as_plain_data(value: Any) -> Any:
    """As JSON could hold it."""
    if isinstance(value, set | frozenset):
        value = sorted(value, key=lambda each: (isinstance(each, str), each or 0))
    if isinstance(value, Mapping):
        return {str(key): as_plain_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_plain_data(each) for each in value[:MOST_VALUES]]
    if hasattr(value, "tolist"):  # NumPy's
        return as_plain_data(value.tolist())
    return value if isinstance(value, int | float | str | None) else str(getattr(value, "run", value))
