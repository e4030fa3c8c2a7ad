"""Values and sweeps in Hydra's override grammar, as typed on the command line or written in a space."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, RangeSweep
from hydra.errors import HydraException

from cohlab.models.errors import UserError

MAX_CHOICES = 1000


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    log: bool = False


Sweep = Choice | Interval


def parse(key: str, text: str) -> Any:
    """A plain value, a `Choice` (`a,b`, `choice(a,b)`, `range(1,5)`) or an `Interval` (`interval(0,1)`)."""
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
        if not override.is_sweep_override():
            return override.value()
        sweep = override.value()
        if isinstance(sweep, IntervalSweep):
            return _interval(key, sweep)
        source = sweep.range() if isinstance(sweep, RangeSweep) else override.sweep_iterator()
        values = [getattr(each, "text", each) for each in islice(source, MAX_CHOICES + 1)]
    except (HydraException, ValueError, ArithmeticError) as error:
        if isinstance(error, UserError):
            raise
        raise UserError(f"Cannot read {key}={text}: {str(error).splitlines()[0]}") from error
    return choice(key, values)


def choice(key: str, values: list[Any]) -> Choice:
    if not 0 < len(values) <= MAX_CHOICES:
        raise UserError(f"{key} must have between 1 and {MAX_CHOICES} values to choose from.")
    return Choice(tuple(values))


def _interval(key: str, sweep: Any) -> Interval:
    if extra := sweep.tags - {"log"}:
        raise UserError(f"{key} has the tag '{min(extra)}'; the only tag is log.")
    if not -math.inf < sweep.start < sweep.end < math.inf:
        raise UserError(f"The interval of {key} must rise; got {sweep.start:g} to {sweep.end:g}.")
    if "log" in sweep.tags and sweep.start <= 0:
        raise UserError(f"The interval of {key} is logarithmic, so it must start above 0.")
    return Interval(sweep.start, sweep.end, "log" in sweep.tags)


def written(value: Any) -> str:
    """A plain value as it would be typed."""
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def single_values(values: dict[str, Any]) -> dict[str, Any]:
    for name, value in values.items():
        if isinstance(value, Sweep):
            raise UserError(f"model.{name} has several values, and this command takes one. `tune` searches them.")
    return values
