"""Typed, frozen settings that check themselves. Models and commands both declare theirs this way."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Self, TypeVar, Union, get_args, get_origin, get_type_hints

from cohlab.models.errors import UserError, unknown

T = TypeVar("T")

_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def option(
    default: T,
    about: str,
    *,
    low: float | None = None,
    high: float | None = None,
    decoding: bool = False,
    added: bool = False,
) -> T:
    """Declare a field of a `Config`.

    `low` and `high` are inclusive. A `decoding` field changes how a trained model is used but not
    its weights, so changing it never causes another training. A field that is `added` to a model whose jobs are
    stored already, with a default that changes nothing, leaves their keys as they are.
    """
    metadata = {"about": about, "low": low, "high": high, "decoding": decoding, "added": added}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Option:
    """One field of a `Config`: its type, default, description and bounds."""

    kind: Any
    optional: bool
    default: Any
    about: str = ""
    low: float | None = None
    high: float | None = None
    decoding: bool = False
    added: bool = False

    @property
    def choices(self) -> tuple[Any, ...]:
        """The values of a `Literal` field; empty for any other."""
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()

    def check(self, key: str, value: Any) -> Any:
        """Return `value` as the field's type, or raise a `UserError` that names `key`."""
        if value is None and self.optional:
            return None
        if self.choices:
            if value not in self.choices:
                raise UserError(f"{key} must be one of {', '.join(self.choices)}; got {value!r}.")
            return value
        if self.kind is float and type(value) is int:
            value = float(value)
        if self.kind is int and type(value) is float and value.is_integer():
            value = int(value)
        if type(value) is not self.kind or (self.kind is float and not math.isfinite(value)):
            raise UserError(f"{key} must be {_KIND_NAMES[self.kind]}; got {value!r}.")
        if self.low is not None and value < self.low:
            raise UserError(f"{key} must be at least {self.low}; got {value}.")
        if self.high is not None and value > self.high:
            raise UserError(f"{key} must be at most {self.high}; got {value}.")
        return value


@dataclass(frozen=True, kw_only=True)
class Config:
    """Base of all settings. A subclass may give an inherited field a new default by plain assignment."""

    def __post_init__(self) -> None:
        for name, spec in self.options().items():
            object.__setattr__(self, name, spec.check(name, getattr(self, name)))

    @classmethod
    @cache
    def options(cls) -> dict[str, Option]:
        """Return each field's `Option` by its name."""
        # A field that a subclass assigns plainly keeps the description and bounds that a base gave it.
        metadata: dict[str, Mapping[str, Any]] = {}
        for base in reversed(cls.__mro__):
            for declared in getattr(base, "__dataclass_fields__", {}).values():
                if declared.metadata:
                    metadata[declared.name] = declared.metadata
        hints = get_type_hints(cls)
        options = {}
        for declared in fields(cls):
            name, hint = declared.name, hints[declared.name]
            kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
            options[name] = Option(kinds[0], NoneType in kinds, declared.default, **metadata.get(name, {}))
        return options

    @classmethod
    def from_values(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Build from users' values; errors name each field as `prefix` + its name."""
        options = cls.options()
        for name in values.keys() - options.keys():
            raise unknown("key", prefix + name, (prefix + known for known in options))
        return cls(**{name: options[name].check(prefix + name, value) for name, value in values.items()})

    def values(self) -> dict[str, Any]:
        """Return each field's value by its name."""
        return asdict(self)

    def key_values(self) -> dict[str, Any]:
        """Return the values that go into a job's key: all but the `added` fields that are at their defaults."""
        options = self.options()
        return {
            name: value
            for name, value in self.values().items()
            if not (options[name].added and value == options[name].default)
        }

    def with_default_decoding(self) -> Self:
        """Return a copy whose decoding fields are at their defaults, which trains the same weights."""
        return replace(self, **{name: spec.default for name, spec in self.options().items() if spec.decoding})
