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
    """What is known of one field."""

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
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()

    def check(self, key: str, value: Any) -> Any:
        """`value` as the field's type, or a `UserError` that names `key`."""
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
        declared: dict[str, Mapping[str, Any]] = {}
        for base in reversed(cls.__mro__[:-1]):
            inherited = getattr(base, "__dataclass_fields__", {}).values()
            declared |= {each.name: each.metadata for each in inherited if each.metadata}
        hints, found = get_type_hints(cls), {}
        for each in fields(cls):
            hint = hints[each.name]
            kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
            found[each.name] = Option(kinds[0], NoneType in kinds, each.default, **declared.get(each.name, {}))
        return found

    @classmethod
    def from_values(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Build from users' values; errors name each field as `prefix` + its name."""
        options = cls.options()
        for name in values.keys() - options.keys():
            raise unknown("key", prefix + name, (prefix + each for each in options))
        return cls(**{name: options[name].check(prefix + name, value) for name, value in values.items()})

    def values(self) -> dict[str, Any]:
        return asdict(self)

    def key_values(self) -> dict[str, Any]:
        options = self.options()
        values = self.values().items()
        return {name: each for name, each in values if not options[name].added or each != options[name].default}

    def with_default_decoding(self) -> Self:
        return replace(self, **{name: spec.default for name, spec in self.options().items() if spec.decoding})
