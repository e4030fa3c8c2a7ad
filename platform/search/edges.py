"""Tell which of a winner's values lie at an end of their searched range, where a wider range may do better."""

from dataclasses import dataclass
from math import log
from typing import Literal

from cohlab.platform.config.grammar import Interval
from cohlab.platform.search.space import Dimension, Space
from cohlab.platform.search.trial_record import Params

EDGE_SHARE = 0.05  # of an interval, at either end, on the scale on which it is searched
FEWEST_VALUES = 3  # of two values, each is an end


@dataclass(frozen=True)
class Edge:
    """A field whose value lies at the lower or upper `end` of its range, which runs from `low` to `high`."""

    field: str
    value: float
    end: Literal["lower", "upper"]
    low: float
    high: float

    @property
    def message(self) -> str:
        """The finding, for a report."""
        value = f"{self.value:.3g}" if isinstance(self.value, float) else self.value
        return (
            f"The winner's model.{self.field}={value} lies at the {self.end} end of its range, "
            f"{self.low:g} to {self.high:g}. A wider range may do better."
        )


def edges(space: Space, params: Params) -> list[Edge]:
    """Return the numeric fields whose values lie at an end of their range, unless the field allows nothing beyond."""
    options = space.base.options()
    at_an_end = []
    for field, dimension in space.dimensions.items():
        bounds = _bounds(dimension)
        if bounds is None or field not in params:
            continue
        value, (low, high) = params[field], bounds
        if isinstance(dimension.sweep, Interval):
            scale = log if dimension.sweep.log else float
            position = (scale(value) - scale(low)) / (scale(high) - scale(low))
            is_lowest, is_highest = position <= EDGE_SHARE, position >= 1 - EDGE_SHARE
        else:
            is_lowest, is_highest = value == low, value == high
        if is_lowest and low != options[field].low:
            at_an_end.append(Edge(field, value, "lower", low, high))
        elif is_highest and high != options[field].high:
            at_an_end.append(Edge(field, value, "upper", low, high))
    return at_an_end


def _bounds(dimension: Dimension) -> tuple[float, float] | None:
    """Return a range's lowest and highest number, or None if it is not numeric or has nothing between its ends."""
    sweep = dimension.sweep
    if isinstance(sweep, Interval):
        has_interior = sweep.high - sweep.low + 1 >= FEWEST_VALUES if dimension.is_integer else sweep.low < sweep.high
        return (sweep.low, sweep.high) if has_interior else None
    if len(sweep.values) < FEWEST_VALUES or any(type(value) not in (int, float) for value in sweep.values):
        return None
    return min(sweep.values), max(sweep.values)
