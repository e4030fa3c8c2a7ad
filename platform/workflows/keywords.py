"""From a Python call's keywords to its command's keys."""

import json
import os
from collections.abc import Mapping
from typing import Any

from cohlab.models.errors import UserError, unknown
from cohlab.platform.workflows.requests import ALIASES, Keys

GROUPS = {"params": "model.", "data_options": "data."}
MOST_VALUES = 100_000  # of a range; whoever takes them refuses far fewer
YAML_KEYS = ("space", "variants")


def as_keys(keys: Keys[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Each under its long name. A keyword that is None keeps its default."""
    options, given = keys.options(), {}
    known = [name for name in options if "." not in name]
    known += [short for short, long in ALIASES.items() if long in options or (keys.model == "all" and "model." in long)]
    known += ["params"] * bool(keys.model) + ["data_options"] * bool(keys.data)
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
    fields = {name: group for group, prefix in GROUPS.items() for name in keys.names(model) if name == prefix + keyword}
    for group in fields.values():
        return UserError(f"Unknown keyword '{keyword}'. Did you mean {group}={{'{keyword}': ...}}?")
    return unknown("keyword", keyword, known)


def _value(key: str, value: Any, is_text: bool) -> Any:
    if key in ("data.source", "input"):  # may be the texts themselves
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    if key in YAML_KEYS and isinstance(value, Mapping):
        return json.dumps(_plain(value), ensure_ascii=False)
    if is_text:
        return None if value is None else _text(value)
    value = _plain(value)
    if key.startswith("model.") and isinstance(value, list):
        from cohlab.platform.search.grammar import choice

        return choice(key, value)
    return value


def _text(value: Any) -> str:
    """A result stands for its run, and a list is joined by commas."""
    value = _plain(value)
    return ",".join(map(_text, value)) if isinstance(value, list) else str(value)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(each) for each in value[:MOST_VALUES]]
    if hasattr(value, "tolist"):  # NumPy's
        return _plain(value.tolist())
    return value if isinstance(value, int | float | str | None) else str(getattr(value, "run", value))
