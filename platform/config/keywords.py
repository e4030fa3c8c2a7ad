"""Turn the keywords of a Python call into the keys of its command."""

import json
import os
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.config.requests import ALIASES, Keys

PREFIXES = {"params": "model.", "data_options": "data."}  # keywords that take a dict of the keys with this prefix
MAX_VALUES = 100_000  # taken from a range, so that a huge one is refused quickly
YAML_KEYS = ("space", "variants", "file")
STUDY_KEYS = ("baseline", "study")


def keywords_of(keys: Keys[Any]) -> list[str]:
    """Return the keywords that the command's Python function takes."""
    options = keys.options()
    keywords = [name for name in options if "." not in name]
    for short_name, key in ALIASES.items():
        if key in options or (keys.model == "all" and key.startswith("model.")):
            keywords.append(short_name)
    if keys.model:
        keywords.append("params")
    if keys.data:
        keywords.append("data_options")
    return keywords


def describe_keywords(keys: Keys[Any]) -> str:
    """Return a line of help for each keyword."""
    options = keys.options()
    lines = []
    for keyword in keywords_of(keys):
        key = ALIASES.get(keyword, keyword)
        if spec := options.get(key):
            choices = f" ({', '.join(spec.choices)})" if spec.choices else ""
            lines.append(f"{keyword}={spec.default!r}: {spec.about}{choices}")
        elif keyword in PREFIXES:
            lines.append(f"{keyword}: a dict of {PREFIXES[keyword]}* keys")
        else:
            lines.append(f"{keyword}: short for {key}")
    return "\n".join(lines)


def as_keys(keys: Keys[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords as keys under their long names. A keyword that is None is left out, to keep its default."""
    options = keys.options()
    known = keywords_of(keys)
    given: dict[str, Any] = {}
    for keyword, argument in keywords.items():
        if keyword not in known:
            raise _unknown_keyword(keys, keyword, known, _as_text(keywords.get("model") or "dcm"))
        if argument is None:
            continue
        for key, value in _keys_of_keyword(keyword, argument).items():
            if key in given:
                raise UserError(f"{key} is given twice.")
            takes_text = key in options and options[key].kind is str and key not in keys.factors
            given[key] = _as_value(key, value, takes_text)
    return given


def _keys_of_keyword(keyword: str, argument: Any) -> dict[str, Any]:
    if keyword not in PREFIXES:
        return {ALIASES.get(keyword, keyword): argument}
    if not isinstance(argument, Mapping):
        raise UserError(f"{keyword} must be a dict of fields and their values; got {type(argument).__name__}.")
    prefix = PREFIXES[keyword]
    return {prefix + str(name).removeprefix(prefix): value for name, value in argument.items()}


def _unknown_keyword(keys: Keys[Any], keyword: str, known: list[str], model: str) -> UserError:
    """Return an error that suggests the nearest name, which may belong within `params=` or `data_options=`."""
    spellings = {}
    for key in keys.names(model):
        for group, prefix in PREFIXES.items():
            if key.startswith(prefix):
                name = key.removeprefix(prefix)
                spellings[name] = f"{group}={{'{name}': ...}}"
    spellings |= {name: f"'{name}'" for name in known}

    nearest = get_close_matches(keyword.rpartition(".")[2], spellings, n=1)
    hint = f"Did you mean {spellings[nearest[0]]}?" if nearest else f"Choose from: {', '.join(sorted(known))}."
    if keyword == "format":
        json_hint = "A result's to_dict() is what format=json prints."
        hint = f"{json_hint} {hint}" if keyword in spellings else json_hint
    return UserError(f"Unknown keyword '{keyword}'. {hint}")


def _as_value(key: str, value: Any, takes_text: bool) -> Any:
    """Convert a Python object to what the key would hold if it had been typed."""
    if key in ("data.source", "input"):  # a path, or the texts themselves
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    if key in YAML_KEYS and isinstance(value, Mapping):
        if key == "space" and not value:
            return "none"
        return json.dumps(as_plain_data(value), ensure_ascii=False)
    if key in STUDY_KEYS:
        value = getattr(value, "study", value)  # the result of `tune` stands for its study
    if takes_text:
        return None if value is None else _as_text(value)
    value = as_plain_data(value)
    if key.startswith("model.") and isinstance(value, list):
        from cohlab.platform.config.grammar import choice  # Hydra is slow to load

        return choice(key, value)
    return value


def _as_text(value: Any) -> str:
    """Write a value as text, and a list with commas between its items."""
    value = as_plain_data(value)
    return ",".join(map(_as_text, value)) if isinstance(value, list) else str(value)


def as_plain_data(value: Any) -> Any:
    """Convert a value to lists, dicts, numbers and text, as JSON could hold it. A result becomes its run's id."""
    if isinstance(value, set | frozenset):
        value = sorted(value, key=lambda item: (isinstance(item, str), item or 0))
    if isinstance(value, Mapping):
        return {str(key): as_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_plain_data(item) for item in value[:MAX_VALUES]]
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return as_plain_data(value.tolist())
    if isinstance(value, int | float | str | None):
        return value
    return str(getattr(value, "run", value))
