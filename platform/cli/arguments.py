"""Turn `key=value` words into checked settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from cohlab.models.config import Config, Option, option
from cohlab.models.errors import UserError, unknown

ALIASES = {"data": "data.source", "vectors": "data.vectors", "epochs": "model.epochs"}


@dataclass(frozen=True, kw_only=True)
class OutputSettings(Config):
    format: Literal["table", "json"] = option("table", "what goes to stdout")


@dataclass(frozen=True)
class Keys:
    """The keys that a command takes."""

    settings: type[Config]
    data: type[Config] | None = None
    model: Literal["all", "decoding"] | None = None

    def options(self) -> dict[str, Option]:
        """All but the `model.*` ones, which depend on the model."""
        data = {f"data.{name}": spec for name, spec in self.data.options().items()} if self.data else {}
        return self.settings.options() | OutputSettings.options() | data


@dataclass(frozen=True)
class Arguments:
    settings: Any
    as_json: bool
    given: frozenset[str]  # the keys that were typed
    data: dict[str, Any] = field(default_factory=dict)  # the `data.*` values that were given
    model: dict[str, Any] = field(default_factory=dict)  # `model.*` values and sweeps, not yet checked
    preset: dict[str, Any] = field(default_factory=dict)  # the preset's `model.*` values


def split(words: Sequence[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not key:
            raise UserError(f"Arguments are written key=value; got '{word}'. --help lists the keys.")
        key = key.lstrip("+-")
        if ALIASES.get(key, key) in given:
            raise UserError(f"{key} is given twice.")
        if not text:
            raise UserError(f"{key}= needs a value.")
        given[ALIASES.get(key, key)] = text
    return given


def parse(keys: Keys, words: Sequence[str]) -> Arguments:
    given, options = split(words), keys.options()
    preset = _preset(given) if "preset" in given and "preset" in options else {}
    values = {}
    for key, text in ({key: text for key, text in preset.items() if not key.startswith("model.")} | given).items():
        if keys.model and key.startswith("model."):
            values[key] = _value(key, text, None)
        elif key in options:
            values[key] = options[key].check(key, _value(key, text, options[key]))
        else:
            raise unknown("key", key, _known(keys, given))
    own = {key: value for key, value in values.items() if key in keys.settings.options()}
    return Arguments(
        keys.settings(**own),
        values.get("format") == "json",
        frozenset(given),
        _under("data.", values),
        _under("model.", values),
        {name: _value(f"model.{name}", text, None) for name, text in _under("model.", preset).items()},
    )


def _under(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(prefix): value for key, value in values.items() if key.startswith(prefix)}


def _value(key: str, text: str, spec: Option | None) -> Any:
    if spec is not None and spec.kind is str:
        # Paths, URLs and names are taken as typed: Hydra's grammar has uses for many of their characters.
        if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
            return text[1:-1]
        return None if text == "null" and spec.optional else text
    from cohlab.platform.search import grammar

    value = grammar.parse(key, text)
    if spec is not None and isinstance(value, grammar.Sweep):
        raise UserError(f"{key} takes one value; only model.* fields can be swept.")
    return value.lower() if spec is not None and isinstance(value, str) else value


def _preset(given: Mapping[str, str]) -> dict[str, str]:
    from cohlab.platform.search.card import Card

    if "," in given.get("model", ""):
        raise UserError("preset= applies to one model, not to a comparison of several.")
    return Card.of_model(given.get("model", "dcm")).preset(given["preset"])


def _known(keys: Keys, given: Mapping[str, str]) -> list[str]:
    from cohlab.platform.cli.help import model_options

    names = list(keys.options())
    if keys.model == "all":
        names += [f"model.{name}" for name in model_options(given.get("model", "dcm").split(",")[0])]
    return [next((short for short, long in ALIASES.items() if long == name), name) for name in names]
