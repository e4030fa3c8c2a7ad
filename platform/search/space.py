"""A search space: the fields that vary, their values, and when each applies."""

import random
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from graphlib import CycleError, TopologicalSorter
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from cohlab.models.config import Config, Option
from cohlab.models.errors import UserError, unknown
from cohlab.platform.config.grammar import Choice, Interval, Sweep, format_value
from cohlab.platform.config.model_yaml import parse_conditional_entry
from cohlab.platform.evaluation.metrics import METRICS
from cohlab.platform.search.trial_record import Params
from cohlab.platform.training.fine_tuning import RATE_SHARE

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

    from cohlab.platform.trained.starting_model import StartingModel

MAX_GRID = 100_000
GRID_POINTS = 3  # taken from an interval


@dataclass(frozen=True)
class Dimension:
    """One searched field."""

    sweep: Sweep
    when: dict[str, tuple[Any, ...]]  # it applies only if these other fields, or `metric`, have one of these values
    is_integer: bool

    def suggest(self, trial: "BaseTrial", name: str) -> Any:
        """Return the value that Optuna chooses for this trial."""
        sweep = self.sweep
        if isinstance(sweep, Choice):
            return trial.suggest_categorical(name, sweep.values)
        if self.is_integer:
            return trial.suggest_int(name, int(sweep.low), int(sweep.high), log=sweep.log)
        return trial.suggest_float(name, sweep.low, sweep.high, log=sweep.log)

    def points(self) -> list[Any]:
        """Return the values that a grid takes: every choice, or the ends and the middle of an interval."""
        sweep = self.sweep
        if isinstance(sweep, Choice):
            return list(sweep.values)
        spacing = np.geomspace if sweep.log else np.linspace
        values: list[float] = spacing(sweep.low, sweep.high, GRID_POINTS).tolist()
        return sorted({round(value) for value in values}) if self.is_integer else values

    def holds(self, value: Any) -> bool:
        """Return whether the field can take this value."""
        if isinstance(self.sweep, Choice):
            return value in self.sweep.values
        return value is not None and self.sweep.low <= value <= self.sweep.high

    def nearest(self, value: Any) -> Any:
        """Return the nearest value that the field can take. Among choices that are not numbers, that is the first."""
        if isinstance(self.sweep, Interval):
            clipped = min(max(value or 0, self.sweep.low), self.sweep.high)
            return int(clipped) if self.is_integer else clipped
        choices = self.sweep.values
        if all(isinstance(candidate, int | float) for candidate in (value, *choices)):
            return min(choices, key=lambda choice: abs(choice - value))
        return value if value in choices else choices[0]


@dataclass(frozen=True)
class Space:
    """The configurations that a search may try. One of them is given by its `params`: the searched fields' values."""

    base: Config  # has the values of the fields that are not searched, and the defaults of those that are
    metric: str
    dimensions: dict[str, Dimension]  # by field, each after the fields that its `when` names

    @classmethod
    def build(
        cls,
        defaults: Config,
        metric: str,
        written: Mapping[str, Any],
        overrides: Mapping[str, Any],
        stored: Mapping[str, Any] | None = None,
    ) -> "Space":
        """Combine the entries `written` in a file, the sweeps that a study has `stored`, and `overrides`.

        The later ones win. `stored` is as `describe` gives it. In `overrides`, a sweep replaces its field's entry, and
        a single value fixes the field.
        """
        entries = {key.removeprefix("model."): parse_conditional_entry(key, entry) for key, entry in written.items()}
        entries |= {name: _stored_entry(description) for name, description in (stored or {}).items()}
        entries |= {name: (value, {}) for name, value in overrides.items()}
        fixed = {name: value for name, (value, _) in entries.items() if not isinstance(value, Sweep)}
        base = defaults.from_values(defaults.values() | fixed, "model.")

        options = defaults.options()
        dimensions = {}
        for name, (value, when) in entries.items():
            if isinstance(value, Sweep):
                conditions = {other: _checked_condition(options, other, values) for other, values in when.items()}
                sweep = _checked_sweep(options, name, value)
                dimensions[name] = Dimension(sweep, conditions, is_integer=options[name].kind is int)
            elif when:
                raise UserError(f"model.{name} has a `when`, so it needs values to choose from, such as [{value}].")
        return cls(base, metric, _in_order_of_conditions(dimensions))

    def for_fine_tuning(self, starting_model: "StartingModel", insisted: Container[str] = ()) -> "Space":
        """Return this space without the fields that would change the model's shape, and with lower learning rates.

        A field that the user has `insisted` on stays as it is, or is refused if it changes a shape.
        """
        kept = {}
        for name, dimension in self.dimensions.items():
            if name in insisted:
                for value in dimension.points():
                    starting_model.check({name: value})
                kept[name] = dimension
            elif name == "learning_rate" and isinstance(dimension.sweep, Interval):
                rates = dimension.sweep
                lower_rates = replace(rates, low=rates.low * RATE_SHARE, high=rates.high * RATE_SHARE)
                kept[name] = replace(dimension, sweep=lower_rates)
            elif all(starting_model.fits({name: value}) for value in dimension.points()):
                kept[name] = dimension
        return replace(self, dimensions=kept)

    def check_conditions(self, names: Iterable[str], typed: Container[str]) -> None:
        """Refuse a `when` of these fields that can never hold, unless the objective or a `typed` key rules it out."""
        for name in self.dimensions.keys() & names:
            for other, values in self.dimensions[name].when.items():
                if other == "metric" or other in typed or getattr(self.base, other) in values:
                    continue
                if other not in self.dimensions or not any(map(self.dimensions[other].holds, values)):
                    needed = format_value(values[0])
                    raise UserError(
                        f"The `when` of model.{name} can never hold: model.{other} is never {needed}. "
                        f"Add `{other}: {needed}` to the space, or search that value too."
                    )

    def _applies(self, name: str, params: Mapping[str, Any]) -> bool:
        """Return whether a field's `when` holds, given the values chosen so far."""
        known = {**vars(self.base), "metric": self.metric, **params}
        return all(known[other] in values for other, values in self.dimensions[name].when.items())

    def suggest(self, trial: "BaseTrial") -> Params:
        """Return the values that Optuna chooses for this trial."""
        params: Params = {}
        for name, dimension in self.dimensions.items():
            if self._applies(name, params):
                params[name] = dimension.suggest(trial, name)
        return params

    def default(self) -> Params:
        """Return the params of the default configuration, or the nearest that the space holds."""
        return self.nearest({})

    def nearest(self, values: Mapping[str, Any]) -> Params:
        """Return the params of the default configuration with these `values`, or the nearest that the space holds."""
        params: Params = {}
        for name, dimension in self.dimensions.items():
            if self._applies(name, params):
                params[name] = dimension.nearest(values.get(name, getattr(self.base, name)))
        return params

    def locate(self, values: Mapping[str, Any]) -> Params | None:
        """Return the params of this very configuration, or None if it lies outside the space."""
        return None if self.fields_outside(values) else self.nearest(values)

    def fields_outside(self, values: Mapping[str, Any]) -> list[str]:
        """Return the fields by which this configuration lies outside the space."""
        nearest = self.base.values() | self.nearest(values)
        return [name for name, value in values.items() if nearest.get(name) != value]

    def config(self, params: Mapping[str, Any]) -> Config:
        """Return the whole configuration. Raise a `UserError` if the model refuses these values together."""
        return self.base.from_values({**self.base.values(), **params}, "model.")

    @property
    def size(self) -> int:
        """An upper bound on the number of configurations in the grid. Conditions may leave fewer."""
        return prod(len(dimension.points()) for dimension in self.dimensions.values())

    @property
    def searches_decoding(self) -> bool:
        """Whether two trials can differ in decoding alone."""
        options = self.base.options()
        return any(
            options[name].decoding and self.metric in dimension.when.get("metric", [self.metric])
            for name, dimension in self.dimensions.items()
        )

    @property
    def is_finite(self) -> bool:
        """Whether every field is a choice, and none an interval."""
        return all(isinstance(dimension.sweep, Choice) for dimension in self.dimensions.values())

    def check_grid(self) -> None:
        """Raise a `UserError` if the grid is too large to list."""
        if self.size > MAX_GRID:
            raise UserError(f"The grid has {self.size:,} points; the limit is {MAX_GRID:,}. Fix some fields.")

    def grid(self, seed: int) -> list[Params]:
        """Return the default, then the rest of the grid in a seeded order, so that any first part is a fair sample."""
        self.check_grid()
        default = self.default()
        others = [params for params in self._completions({}, list(self.dimensions)) if params != default]
        random.Random(seed).shuffle(others)
        return [default, *others]

    def _completions(self, params: Params, open_fields: list[str]) -> Iterator[Params]:
        """Yield `params` with every combination of values for those open fields that apply."""
        if not open_fields:
            yield params
            return
        name, *later_fields = open_fields
        if self._applies(name, params):
            for value in self.dimensions[name].points():
                yield from self._completions({**params, name: value}, later_fields)
        else:
            yield from self._completions(params, later_fields)

    def describe(self) -> dict[str, Any]:
        """Return each field's value or sweep, as plain data."""
        sweeps = {name: asdict(searched.sweep) | {"when": searched.when} for name, searched in self.dimensions.items()}
        return self.base.values() | sweeps


def _in_order_of_conditions(dimensions: dict[str, Dimension]) -> dict[str, Dimension]:
    conditions = {name: dimension.when for name, dimension in dimensions.items()}
    try:
        order = list(TopologicalSorter(conditions).static_order())
    except CycleError as error:
        raise UserError(f"The conditions of {' and '.join(sorted(set(error.args[1])))} form a cycle.") from error
    return {name: dimensions[name] for name in order if name in dimensions}


def _stored_entry(description: Mapping[str, Any]) -> tuple[Sweep, dict[str, Choice]]:
    """Read back what `Space.describe` gave for a searched field."""
    when = {other: Choice(tuple(values)) for other, values in description["when"].items()}
    if "values" in description:
        return Choice(tuple(description["values"])), when
    return Interval(description["low"], description["high"], description["log"]), when


def _checked_condition(options: Mapping[str, Option], name: str, listed: Choice) -> tuple[Any, ...]:
    if name != "metric":
        return tuple(_checked_sweep(options, name, listed).values)
    for metric in map(str, listed.values):
        if metric not in METRICS:
            raise unknown("metric", metric, METRICS)
    return listed.values


def _checked_sweep(options: Mapping[str, Option], name: str, sweep: Sweep) -> Any:
    """Return a sweep of the same kind, with values of the field's type. Raise a `UserError` if one is not allowed."""
    key = f"model.{name}"
    if name not in options:
        raise unknown("key", key, (f"model.{field}" for field in options))
    check = options[name].check
    if isinstance(sweep, Choice):
        return Choice(tuple(dict.fromkeys(check(key, value) for value in sweep.values)))
    return Interval(check(key, sweep.low), check(key, sweep.high), sweep.log)
