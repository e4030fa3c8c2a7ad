"""Values and sweeps in Hydra's override grammar, as typed on the command line or written in a space."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, RangeSweep
from hydra.errors import HydraException

from cohlab.models.errors import UserError

MAX_CHOICES = 1000
MAX_CHARACTERS = 25_000
MAX_DEPTH = 8  # of brackets; the parser recurses, and its time grows steeply with depth
RAY_SPELLINGS = {
    "uniform": "interval({})",
    "loguniform": "tag(log, interval({}))",
    "quniform": "range({})",
    "randint": "range({})",
    "qrandint": "range({})",
    "lograndint": "tag(log, interval({}))",
    "choice": "choice({})",
    "grid_search": "choice({})",
}
FORMS = "choice(1, 2), range(2, 10, 2), interval(0, 1) or tag(log, interval(1e-4, 1e-2))"

_QUOTED_OR_ESCAPED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\\[][(){}\\]""")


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
    _check_size(key, text)
    _refuse_other_spellings(key, text)
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
        if not override.is_sweep_override():
            return override.value()
        sweep = override.value()
        if isinstance(sweep, IntervalSweep):
            return _interval(key, sweep)
        _check_listed(key, text, sweep)
        source = _range_values(sweep) if isinstance(sweep, RangeSweep) else override.sweep_iterator()
        values = [getattr(each, "text", each) for each in islice(source, MAX_CHOICES + 1)]
    except (HydraException, ValueError, ArithmeticError, RecursionError) as error:
        if isinstance(error, UserError):
            raise
        raise UserError(f"Cannot read {key}={_shortened(text)}: {_shortened(str(error).splitlines()[0])}") from error
    return choice(key, values)


def _check_size(key: str, text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"The value of {key} has over {MAX_CHARACTERS:,} characters, too many for a setting.")
    depth = 0
    for character in _QUOTED_OR_ESCAPED.sub("", text):
        if character in "([{":
            depth += 1
        elif character in ")]}":
            depth = max(depth - 1, 0)
        if depth > MAX_DEPTH:
            raise UserError(f"The value of {key} has brackets nested over {MAX_DEPTH} deep, too deep for a setting.")


def _shortened(text: str) -> str:
    return text if len(text) <= 200 else f"{text[:200]}..."


def _range_values(sweep: Any) -> Iterable[float]:
    """Return a range without its end. Hydra steps through binary fractions, and takes the end in or not by rounding."""
    numbers = (sweep.start, sweep.stop, sweep.step)
    if all(isinstance(number, int) for number in numbers):
        return range(*numbers)
    if sweep.step == 0:
        raise ValueError("the step must not be zero")
    start, stop, step = (Decimal(f"{number:.15g}") for number in numbers)
    return (float(start + index * step) for index in range(math.ceil((stop - start) / step)))


def _refuse_other_spellings(key: str, text: str) -> None:
    call = re.fullmatch(r"\s*((?:\w+\.)*)(\w+)\((\[?)(.*?)\]?\)\s*", text[:1000])
    if call and (call[1] or (call[2] in RAY_SPELLINGS and (call[3] or call[2] != "choice"))):
        form = RAY_SPELLINGS[call[2]].format(call[4]) if call[2] in RAY_SPELLINGS else FORMS
        raise UserError(f"Cannot read {key}={text}, which is another library's spelling. Write {form}.")


def _check_listed(key: str, text: str, sweep: Any) -> None:
    """Hydra drops both of these without a word."""
    if sweep.tags:
        ends = f"{sweep.start:g}, {sweep.stop:g}" if isinstance(sweep, RangeSweep) else "LOW, HIGH"
        raise UserError(f"{key}={text}: log is a tag for an interval. Write tag(log, interval({ends})), or drop it.")
    if isinstance(sweep, RangeSweep) and not re.search(r"step|,.*,", text):
        start, stop = sweep.start or 0, sweep.stop or 0
        if start % 1 or stop % 1 or stop == start + 1:
            ends = f"{start:g}, {stop:g}"
            raise UserError(f"{key}={text} takes steps of 1. Write interval({ends}), or range({ends}, STEP).")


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


def format_value(value: Any) -> str:
    """A value or a sweep as it would be typed."""
    if isinstance(value, Choice):
        return f"choice({','.join(map(format_value, value.values))})"
    if isinstance(value, Interval):
        interval = f"interval({value.low},{value.high})"
        return f"tag(log,{interval})" if value.log else interval
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def single_values(values: dict[str, Any]) -> dict[str, Any]:
    for name, value in values.items():
        if isinstance(value, Sweep):
            raise UserError(f"model.{name} has several values, and this command takes one. `tune` searches them.")
    return values
