"""Say how a study's settings now differ from those that it was started with."""

from collections.abc import Mapping
from typing import Any

from cohlab.models.loading.registry import short_name
from cohlab.platform.config.grammar import format_value

SHOWN = 5


def differences(was: Mapping[str, Any], now: Mapping[str, Any], data: tuple[Any, Any]) -> list[str]:
    """`data` holds the `data.*` settings then and now, where they are known.

    Fields that a later release adds are no difference, nor is the folder of a model's file.
    """
    was, now = ({**each, "model": short_name(each.get("model", ""))} for each in (was, now))
    keys = [key for key, value in was.items() if now.get(key) != value]
    found = []
    for key in ["model"] if "model" in keys else keys:  # another model has other fields as well
        found += _of_corpus(*data) if key == "corpus" else [_changed(key, was[key], now.get(key))]
    return found if len(found) <= SHOWN else [*found[:SHOWN], f"and {len(found) - SHOWN} more"]


def data_differences(was: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Say which of the `data.*` settings have changed."""
    return [
        _changed("data" if key == "source" else f"data.{key}", value, now.get(key))
        for key, value in was.items()
        if now.get(key) != value
    ]


def _of_corpus(was: Mapping[str, Any] | None, now: Mapping[str, Any] | None) -> list[str]:
    if not was or not now:
        return ["the corpus, or how it is prepared, has changed"]
    vectors = f" or of {now['vectors']}" if now.get("vectors") else ""
    return data_differences(was, now) or [f"the content of {now['source']}{vectors} has changed"]


def _changed(key: str, was: Any, now: Any) -> str:
    return f"{key} was {format_value(was)} and is now {format_value(now)}"
