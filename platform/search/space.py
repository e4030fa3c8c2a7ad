"""A search space: the fields that vary, their values, and when each applies."""

import random
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from graphlib import CycleError, TopologicalSorter
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from cohlab.models.config import Config, Option
from cohlab.models.errors import UserError, unknown
from cohlab.platform.config.grammar import Choice, Interval, Sweep, format_value
from cohlab.platform.config.model_yaml import parse_conditional_entry
from cohlab.platform.evaluation.metrics import METRICS

if TYPE_CHECKING:
    from optuna import Trial

MAX_GRID = 100_000
GRID_POINTS = 3  # taken from an interval


@dataclass(frozen=True)
class Dimension:
    sweep: Sweep
    when: dict[str, tuple[Any, ...]]  # other fields, or `metric`, and the values that they must have
    whole: bool

    def suggest(self, trial: "Trial", name: str) -> Any:
        sweep = self.sweep
        if isinstance(sweep, Choice):
            return trial.suggest_categorical(name, sweep.values)
        if self.whole:
            return trial.suggest_int(name, int(sweep.low), int(sweep.high), log=sweep.log)
        return trial.suggest_float(name, sweep.low, sweep.high, log=sweep.log)

    def points(self) -> list[Any]:
        sweep = self.sweep
        if isinstance(sweep, Choice):
            return list(sweep.values)
        spaced = (np.geomspace if sweep.log else np.linspace)(sweep.low, sweep.high, GRID_POINTS).tolist()
        return sorted({round(each) for each in spaced}) if self.whole else spaced

    def holds(self, value: Any) -> bool:
        if isinstance(self.sweep, Choice):
            return value in self.sweep.values
        return value is not None and self.sweep.low <= value <= self.sweep.high

    def nearest(self, value: Any) -> Any:
        if isinstance(self.sweep, Interval):
            inside = min(max(value or 0, self.sweep.low), self.sweep.high)
            return int(inside) if self.whole else inside
        if all(isinstance(each, int | float) for each in (value, *self.sweep.values)):
            return min(self.sweep.values, key=lambda each: abs(each - value))
        return value if value in self.sweep.values else self.sweep.values[0]


@dataclass(frozen=True)
class Space:
    base: Config  # the values of the fields that are not searched
    metric: str
    dimensions: dict[str, Dimension]  # each after those that it depends on

    @classmethod
    def build(
        cls,
        defaults: Config,
        metric: str,
        given: Mapping[str, Any],
        overrides: Mapping[str, Any],
        stored: Mapping[str, Any] | None = None,
    ) -> "Space":
        """Combine a file's `space`, the fields that a study has `stored`, and `overrides`; the later ones win.

        `stored` is as `describe` gives it. Of `overrides`, a sweep replaces its field's entry and a value fixes it.
        """
        options = defaults.options()
        entries = {name.removeprefix("model."): parse_conditional_entry(name, each) for name, each in given.items()}
        entries |= {name: _stored_entry(described) for name, described in (stored or {}).items()}
        entries |= {name: (value, {}) for name, value in overrides.items()}
        fixed = {name: value for name, (value, _) in entries.items() if not isinstance(value, Sweep)}
        base, dimensions = defaults.from_values(defaults.values() | fixed, "model."), {}
        for name, (value, when) in entries.items():
            if isinstance(value, Sweep):
                conditions = {other: _condition(options, other, each) for other, each in when.items()}
                sweep = _checked(options, name, value)
                dimensions[name] = Dimension(sweep, conditions, options[name].kind is int)
            elif when:
                raise UserError(f"model.{name} has a `when`, so it needs values to choose from, such as [{value}].")
        try:
            order = list(TopologicalSorter({name: each.when for name, each in dimensions.items()}).static_order())
        except CycleError as error:
            raise UserError(f"The conditions of {' and '.join(sorted(set(error.args[1])))} form a cycle.") from error
        return cls(base, metric, {name: dimensions[name] for name in order if name in dimensions})

    def _applies(self, name: str, chosen: Mapping[str, Any]) -> bool:
        known = {**vars(self.base), "metric": self.metric, **chosen}
        return all(known[other] in values for other, values in self.dimensions[name].when.items())

    def suggest(self, trial: "Trial") -> dict[str, Any]:
        chosen: dict[str, Any] = {}
        for name, dimension in self.dimensions.items():
            if self._applies(name, chosen):
                chosen[name] = dimension.suggest(trial, name)
        return chosen

    def default(self) -> dict[str, Any]:
        return self.nearest({})

    def nearest(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The point for the default configuration with these `values`, or the nearest that the space holds."""
        chosen: dict[str, Any] = {}
        for name, dimension in self.dimensions.items():
            if self._applies(name, chosen):
                chosen[name] = dimension.nearest(values.get(name, getattr(self.base, name)))
        return chosen

    def locate(self, values: Mapping[str, Any]) -> dict[str, Any] | None:
        """The point that is this very configuration, if the space holds it."""
        return None if self.misfits(values) else self.nearest(values)

    def misfits(self, values: Mapping[str, Any]) -> list[str]:
        """The fields in which the nearest point differs from this configuration."""
        found = self.base.values() | self.nearest(values)
        return [name for name, value in values.items() if found.get(name) != value]

    def check_conditions(self, names: Iterable[str], typed: Container[str]) -> None:
        """Refuse a `when` of these fields that can never hold, unless the objective or a `typed` key rules it out."""
        for name in self.dimensions.keys() & names:
            for other, values in self.dimensions[name].when.items():
                if other == "metric" or other in typed or getattr(self.base, other) in values:
                    continue
                if other not in self.dimensions or not any(map(self.dimensions[other].holds, values)):
                    raise UserError(
                        f"The `when` of model.{name} can never hold: model.{other} is never {format_value(values[0])}. "
                        f"Add `{other}: {format_value(values[0])}` to the space, or search that value too."
                    )

    def config(self, chosen: Mapping[str, Any]) -> Config:
        return self.base.from_values({**self.base.values(), **chosen}, "model.")

    @property
    def size(self) -> int:
        """At least the number of grid points; conditions may leave fewer."""
        return prod(len(each.points()) for each in self.dimensions.values())

    @property
    def searches_decoding(self) -> bool:
        """Whether two trials can differ in decoding alone."""
        options = self.base.options()
        return any(
            options[name].decoding and self.metric in each.when.get("metric", [self.metric])
            for name, each in self.dimensions.items()
        )

    @property
    def finite(self) -> bool:
        return all(isinstance(each.sweep, Choice) for each in self.dimensions.values())

    def check_grid(self) -> None:
        if self.size > MAX_GRID:
            raise UserError(f"The grid has {self.size:,} points; the limit is {MAX_GRID:,}. Fix some fields.")

    def grid(self, seed: int) -> list[dict[str, Any]]:
        """The default, then every other point in a seeded order, so that a part of the grid is a fair sample."""
        self.check_grid()
        default = self.default()
        points = [each for each in self._points(list(self.dimensions), {}) if each != default]
        random.Random(seed).shuffle(points)
        return [default, *points]

    def _points(self, names: list[str], chosen: dict[str, Any]) -> Iterator[dict[str, Any]]:
        if not names:
            yield chosen
        elif not self._applies(names[0], chosen):
            yield from self._points(names[1:], chosen)
        else:
            for value in self.dimensions[names[0]].points():
                yield from self._points(names[1:], {**chosen, names[0]: value})

    def describe(self) -> dict[str, Any]:
        """Each field's value or sweep, as plain data."""
        searched = {name: asdict(each.sweep) | {"when": each.when} for name, each in self.dimensions.items()}
        return self.base.values() | searched


def _stored_entry(described: Mapping[str, Any]) -> tuple[Sweep, dict[str, Choice]]:
    when = {other: Choice(tuple(values)) for other, values in described["when"].items()}
    if "values" in described:
        return Choice(tuple(described["values"])), when
    return Interval(described["low"], described["high"], described["log"]), when


def _condition(options: Mapping[str, Option], name: str, listed: Choice) -> tuple[Any, ...]:
    if name != "metric":
        return _checked(options, name, listed).values
    for each in set(map(str, listed.values)) - set(METRICS):
        raise unknown("metric", each, METRICS)
    return listed.values


def _checked(options: Mapping[str, Option], name: str, sweep: Sweep) -> Any:
    key = f"model.{name}"
    if name not in options:
        raise unknown("key", key, (f"model.{each}" for each in options))
    check = options[name].check
    if isinstance(sweep, Choice):
        return Choice(tuple(dict.fromkeys(check(key, each) for each in sweep.values)))
    return Interval(check(key, sweep.low), check(key, sweep.high), sweep.log)
