"""Write a search's settings as arguments that give the same settings when they are pasted into a shell."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.platform.config.grammar import Choice, format_value, parse


def changed(config: Config, was: Config | None = None) -> dict[str, Any]:
    """Return the values that differ from those of `was`, or else from the defaults."""
    defaults = was.values() if was else {name: spec.default for name, spec in config.options().items()}
    return {name: value for name, value in config.values().items() if value != defaults[name]}


def model_arguments(fields: Mapping[str, Any]) -> list[str]:
    """Return `model.FIELD=VALUE` for each value or sweep, not yet quoted for the shell."""
    return [f"model.{name}={_in_grammar(value)}" for name, value in fields.items()]


def _in_grammar(value: Any) -> str:
    """Quote any text that Hydra's grammar would read as something else, such as a path with a comma."""
    if isinstance(value, Choice):
        return f"choice({','.join(map(_in_grammar, value.values))})"
    if not isinstance(value, str):
        return format_value(value)
    with suppress(UserError):
        if parse("value", value) == value:
            return value
    return QuotedString(value, Quote.double).with_quotes()
