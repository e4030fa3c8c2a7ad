"""Which variants an ablation runs. A variant is the baseline with named fields changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from math import prod
from typing import Any

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.platform.config.grammar import format_value
from cohlab.platform.corpus.settings import DataConfig

MAX_VARIANTS = 256
MAX_RUNS = 5000
DATA = "data."  # starts the name of a factor that is not a field of the model

Factors = Mapping[str, Sequence[Any]]  # each field's levels


@dataclass(frozen=True)
class Variant:
    name: str
    model: str
    config: Config
    data: DataConfig = field(default_factory=DataConfig)

    def level(self, name: str) -> Any:
        """Of a model's field, or of `data.FIELD`."""
        return getattr(self.data, name.removeprefix(DATA)) if name.startswith(DATA) else getattr(self.config, name)


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of the variants' scores."""

    name: str
    weights: dict[int, float]  # by index of the variant


@dataclass(frozen=True)
class Factor:
    """A numeric one, with all else as in the baseline."""

    name: str
    levels: dict[int, float]  # by index of the variant


@dataclass(frozen=True)
class Design:
    variants: list[Variant]  # the baseline first
    fields: frozenset[str] = frozenset()  # those that tell the variants apart
    effects: list[Contrast] = field(default_factory=list)

    def __post_init__(self) -> None:
        if len(self.variants) < 2:
            raise UserError("The design has no variant but the baseline. Give other levels, as model.dropout=0,0.5.")
        _check_size(len(self.variants))

    def numeric_factors(self, training_documents: Sequence[int]) -> list[Factor]:
        """`data.limit` is counted in the documents that each variant really had, so that no limit is a level too."""
        found = []
        for name in sorted(self.fields):
            others = self.fields - {name}
            levels = {
                at: training_documents[at] if name == f"{DATA}limit" else each.level(name)
                for at, each in enumerate(self.variants)
                if all(each.level(other) == self.variants[0].level(other) for other in others)
            }
            found.append(Factor(name, {at: each for at, each in levels.items() if type(each) in (int, float)}))
        return [each for each in found if len(each.levels) > 1]

    def check_runs(self, each: int) -> None:
        if (total := len(self.variants) * each) > MAX_RUNS:
            raise UserError(f"The design needs {total:,} runs; the limit is {MAX_RUNS:,}. Use fewer variants or seeds.")


def against_baseline(names: Sequence[str]) -> list[Contrast]:
    return [Contrast(name, {at: 1, 0: -1}) for at, name in enumerate(names) if at]


def _check_size(count: int) -> None:
    if count > MAX_VARIANTS:
        raise UserError(f"The design has {count:,} variants; the limit is {MAX_VARIANTS}. Use fewer factors or levels.")


def _label(changes: Mapping[str, Any], joint: str = ", ") -> str:
    return joint.join(f"{name}={format_value(value)}" for name, value in changes.items())


def _changed(baseline: Variant, changes: Mapping[str, Any], name: str | None = None) -> Variant:
    of_data = {key.removeprefix(DATA): value for key, value in changes.items() if key.startswith(DATA)}
    of_model = {key: value for key, value in changes.items() if not key.startswith(DATA)}
    config = baseline.config.from_values(baseline.config.values() | of_model, "model.")
    data = DataConfig.from_values(baseline.data.values() | of_data, DATA)
    return Variant(name or _label(changes), baseline.model, config, data)


def _other_levels(baseline: Variant, factors: Factors) -> dict[str, list[Any]]:
    """Checked, without repeats, and without the baseline's own: that is the baseline's row."""
    found = {}
    for name, levels in factors.items():
        checked = dict.fromkeys(_changed(baseline, {name: each}).level(name) for each in levels)
        if others := [each for each in checked if each != baseline.level(name)]:
            found[name] = others
    return found


def leave_one_out(baseline: Variant, factors: Factors, named: Mapping[str, Mapping[str, Any]]) -> Design:
    """One field changed at a time; then the `named` variants, which may change several."""
    levels = _other_levels(baseline, factors)
    variants = [_changed(baseline, {name: each}) for name in levels for each in levels[name]]
    variants += [_changed(baseline, changes, name) for name, changes in named.items()]
    fields = frozenset(levels).union(*named.values())
    return Design([baseline, *(each for each in variants if replace(each, name=baseline.name) != baseline)], fields)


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
