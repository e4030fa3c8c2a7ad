"""Which variants an ablation runs. A variant is the baseline with named fields changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from math import prod
from typing import Any

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.platform.search.grammar import written

MAX_VARIANTS = 256
MAX_RUNS = 5000

Factors = Mapping[str, Sequence[Any]]  # each field's levels


@dataclass(frozen=True)
class Variant:
    name: str
    model: str
    config: Config


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of the variants' scores."""

    name: str
    weights: dict[int, float]  # by index of the variant


@dataclass(frozen=True)
class Design:
    variants: list[Variant]  # the baseline first
    fields: frozenset[str] = frozenset()  # those that tell the variants apart
    effects: list[Contrast] = field(default_factory=list)

    def __post_init__(self) -> None:
        if len(self.variants) < 2:
            raise UserError("The design has no variant but the baseline. Give other levels, as model.dropout=0,0.5.")
        _check_size(len(self.variants))

    def check_runs(self, each: int) -> None:
        if (total := len(self.variants) * each) > MAX_RUNS:
            raise UserError(f"The design needs {total:,} runs; the limit is {MAX_RUNS:,}. Use fewer variants or seeds.")


def _check_size(count: int) -> None:
    if count > MAX_VARIANTS:
        raise UserError(f"The design has {count:,} variants; the limit is {MAX_VARIANTS}. Use fewer factors or levels.")


def _label(changes: Mapping[str, Any], joint: str = ", ") -> str:
    return joint.join(f"{name}={written(value)}" for name, value in changes.items())


def _changed(baseline: Variant, changes: Mapping[str, Any], name: str | None = None) -> Variant:
    config = baseline.config.from_values(baseline.config.values() | dict(changes), "model.")
    return Variant(name or _label(changes), baseline.model, config)


def _other_levels(baseline: Variant, factors: Factors) -> dict[str, list[Any]]:
    """Checked, without repeats, and without the baseline's own: that is the baseline's row."""
    found = {}
    for name, levels in factors.items():
        checked = dict.fromkeys(getattr(_changed(baseline, {name: each}).config, name) for each in levels)
        if others := [each for each in checked if each != getattr(baseline.config, name)]:
            found[name] = others
    return found


def leave_one_out(baseline: Variant, factors: Factors, named: Mapping[str, Mapping[str, Any]]) -> Design:
    """One field changed at a time; then the `named` variants, which may change several."""
    levels = _other_levels(baseline, factors)
    variants = [_changed(baseline, {name: each}) for name in levels for each in levels[name]]
    variants += [_changed(baseline, changes, name) for name, changes in named.items()]
    fields = frozenset(levels).union(*named.values())
    return Design([baseline, *(each for each in variants if each.config != baseline.config)], fields)


def factorial(baseline: Variant, factors: Factors) -> Design:
    """Every combination, with main effects and two-way interactions."""
    levels = _other_levels(baseline, factors)
    _check_size(prod(1 + len(each) for each in levels.values()))
    choices = [[{}, *({name: each} for each in others)] for name, others in levels.items()]
    cells = [{key: value for part in parts for key, value in part.items()} for parts in product(*choices)]
    variants = [_changed(baseline, cell) if cell else baseline for cell in cells]
    return Design(variants, frozenset(levels), list(_effects(cells, levels)))


def _effects(cells: Sequence[Mapping[str, Any]], levels: Factors) -> Iterator[Contrast]:
    """A main effect is a level against the baseline's, averaged over the other factors.

    An interaction is how much one such difference changes with another.
    """
    for order in (1, 2):
        for names in combinations(levels, order):
            for chosen in product(*(levels[name] for name in names)):
                wanted = dict(zip(names, chosen, strict=True))
                signs = {
                    index: prod(1 if name in cell else -1 for name in wanted)
                    for index, cell in enumerate(cells)
                    if all(cell.get(name, level) == level for name, level in wanted.items())
                }
                yield Contrast(_label(wanted, " x "), {at: sign * 2**order / len(signs) for at, sign in signs.items()})
