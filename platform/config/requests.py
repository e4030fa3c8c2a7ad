"""A request: a command's keys after they have been parsed and checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar, get_args

from cohlab.models.config import Config, Option
from cohlab.models.errors import UserError, unknown
from cohlab.models.loading.declared import model_options
from cohlab.platform.config.progress import Progress, no_progress

Settings = TypeVar("Settings", bound=Config)

ALIASES = {
    "data": "data.source",
    "vectors": "data.vectors",
    "group": "data.group",
    "rating": "data.rating",
    "epochs": "model.epochs",
}
SHORT_NAMES = {long: short for short, long in ALIASES.items()}


@dataclass(frozen=True)
class Request(Generic[Settings]):
    """What a command is asked to do."""

    settings: Settings
    given: frozenset[str] = frozenset()  # the keys that the user set
    data: dict[str, Any] = field(default_factory=dict)  # the `data.*` values that were given
    model: dict[str, Any] = field(default_factory=dict)  # `model.*` values and sweeps over the preset's; unchecked
    progress: Progress = no_progress


@dataclass(frozen=True)
class Keys(Generic[Settings]):
    """The keys that a command takes."""

    settings: type[Settings]
    data: type[Config] | None = None
    model: Literal["all", "decoding"] | None = None  # which `model.*` keys it takes
    factors: Mapping[str, Callable[[str, Any], Any]] = field(default_factory=dict)  # parsers of keys that take levels

    def options(self) -> dict[str, Option]:
        """Return each key's declaration, except for the `model.*` keys, which depend on the model."""
        data = {f"data.{name}": spec for name, spec in self.data.options().items()} if self.data else {}
        return self.settings.options() | data

    def names(self, model: str = "dcm") -> list[str]:
        """Return every key as it is typed, with this model's fields."""
        fields = model_options(model.split(",")[0]) if self.model == "all" else ()
        return [SHORT_NAMES.get(name, name) for name in (*self.options(), *(f"model.{name}" for name in fields))]

    def request(self, given: Mapping[str, Any], progress: Progress = no_progress) -> Request[Settings]:
        """Parse and check the `given` keys, which have their long names. Text is read as on the command line."""
        options, values = self.options(), {}
        preset = _preset_keys(given) if "preset" in given and "preset" in options else {}
        for key, value in {**preset, **given}.items():
            if self.model and key.startswith("model."):
                values[key] = parse_value(key, value, None)
            elif key in self.factors:
                values[key] = self.factors[key](key, value)
            elif key in options:
                values[key] = options[key].check(key, parse_value(key, value, options[key]))
            else:
                raise unknown("key", key, [*self.names(given.get("model", "dcm")), "format"])
        settings = self.settings(**{key: value for key, value in values.items() if key in self.settings.options()})
        return Request(
            settings, frozenset(given), _with_prefix("data.", values), _with_prefix("model.", values), progress
        )


def split_arguments(words: Sequence[str]) -> dict[str, str]:
    """Turn `key=value` arguments into a dict, with each key under its long name."""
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


def parse_value(key: str, value: Any, spec: Option | None) -> Any:
    """Parse typed text as the value of a key. Without a `spec` the key is a model's field, and may be a sweep."""
    if not isinstance(value, str) or (spec is not None and value in get_args(spec.kind)):  # Hydra is slow to load
        return value
    if spec is not None and spec.kind is str:
        # Paths, URLs and names are taken as typed: Hydra's grammar has uses for many of their characters.
        if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
            return value[1:-1]
        return None if value == "null" and spec.optional else value
    from cohlab.platform.config import grammar

    value = grammar.parse(key, value)
    if spec is not None and isinstance(value, grammar.Sweep):
        raise UserError(f"{key} takes one value; it cannot be swept.")
    return value.lower() if spec is not None and isinstance(value, str) else value


def _with_prefix(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values whose keys have this prefix, under their names without it."""
    return {key.removeprefix(prefix): value for key, value in values.items() if key.startswith(prefix)}


def _preset_keys(given: Mapping[str, Any]) -> dict[str, str]:
    """Return the keys that `preset=` stands for."""
    from cohlab.platform.config.model_yaml import ModelYaml

    if "," in given.get("model", ""):
        raise UserError("preset= applies to one model, not to a comparison of several.")
    if "model" not in given and given.keys() & {"init", "config"}:
        raise UserError("preset= is one of a model's own. Name the model too, with model=.")
    return ModelYaml.of_model(given.get("model", "dcm")).preset(str(given["preset"]))
