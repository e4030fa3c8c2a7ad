"""Which variants an ablation trains. A variant is the baseline with some fields changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from math import prod
from typing import Any

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.platform.config.grammar import format_value
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.reports.labels import without_folders

MAX_VARIANTS = 256
MAX_TRAININGS = 5000
DATA = "data."  # starts the name of a factor that is not a field of the model

Factors = Mapping[str, Sequence[Any]]  # each field's levels
Changes = Mapping[str, Any]  # the fields in which a variant differs from the baseline


@dataclass(frozen=True)
class Variant:
    """One row of an ablation: a model, its configuration and its data settings."""

    name: str
    model: str
    config: Config
    data: DataConfig = field(default_factory=DataConfig)

    def level(self, factor: str) -> Any:
        """Return the variant's value of a model's field, or of `data.FIELD`."""
        if factor.startswith(DATA):
            return getattr(self.data, factor.removeprefix(DATA))
        return getattr(self.config, factor)

    def changed(self, changes: Changes, name: str | None = None) -> "Variant":
        """Return a copy with these changes, which are checked. By default it is named after them."""
        data_changes = {key.removeprefix(DATA): value for key, value in changes.items() if key.startswith(DATA)}
        model_changes = {key: value for key, value in changes.items() if not key.startswith(DATA)}
        config = self.config.from_values(self.config.values() | model_changes, "model.")
        data = DataConfig.from_values(self.data.values() | data_changes, DATA)
        return Variant(name or _label(changes, {}), self.model, config, data)


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of the variants' scores, such as one variant minus the baseline."""

    name: str
    weights: dict[int, float]  # by index of the variant


@dataclass(frozen=True)
class NumericFactor:
    """The variants that differ from the baseline in one number alone. Their scores make a curve."""

    name: str
    levels: dict[int, float]  # by index of the variant


@dataclass(frozen=True)
class Design:
    """The variants of an ablation, and the effects that are estimated from them."""

    variants: list[Variant]  # the baseline first
    fields: frozenset[str] = frozenset()  # those that tell the variants apart
    effects: list[Contrast] = field(default_factory=list)  # of a factorial design
    labels: tuple[str, ...] = ()  # the variants' names that the author wrote

    def __post_init__(self) -> None:
        if len(self.variants) < 2:
            raise UserError("The design has no variant but the baseline. Give other levels, as model.dropout=0,0.5.")
        _check_variants(len(self.variants))

    def check_trainings(self, per_variant: int) -> None:
        """Raise a `UserError` if this many trainings of each variant are too many in all."""
        total = len(self.variants) * per_variant
        if total > MAX_TRAININGS:
            raise UserError(
                f"The design needs {total:,} trainings; the limit is {MAX_TRAININGS:,}. Use fewer variants or seeds."
            )

    def can_fold(self, judged_split: str) -> bool:
        """Return whether the variants would still be scored on the same documents with cross-validation."""
        parts_of_train = {(variant.data.limit, variant.data.categories) for variant in self.variants}
        return len(parts_of_train) == 1 or judged_split == "test"

    def numeric_factors(self, train_sizes: Sequence[int]) -> list[NumericFactor]:
        """Return the factors with two or more numeric levels.

        The level of `data.limit` is the number of documents that a variant trained on, so no limit is a level too.
        """
        baseline = self.variants[0]
        factors = []
        for name in sorted(self.fields):
            levels = {}
            for index, variant in enumerate(self.variants):
                level = train_sizes[index] if name == f"{DATA}limit" else variant.level(name)
                otherwise_same = all(variant.level(other) == baseline.level(other) for other in self.fields - {name})
                if otherwise_same and type(level) in (int, float):  # not `isinstance`, which takes in bool
                    levels[index] = level
            if len(levels) > 1:
                factors.append(NumericFactor(name, levels))
        return factors


def against_baseline(names: Sequence[str]) -> list[Contrast]:
    """Return each variant minus the baseline, which is the first."""
    return [Contrast(name, {variant: 1, 0: -1}) for variant, name in enumerate(names[1:], start=1)]


def leave_one_out(baseline: Variant, factors: Factors, named_variants: Mapping[str, Changes]) -> Design:
    """Change one factor at a time. The `named_variants` follow, and may change several."""
    levels = _other_levels(baseline, factors)
    single_changes = [{name: level} for name in levels for level in levels[name]]
    variants = [baseline.changed(change, _label(change, levels)) for change in single_changes]
    variants += [baseline.changed(changes, name) for name, changes in named_variants.items()]
    different = [variant for variant in variants if replace(variant, name=baseline.name) != baseline]
    return Design([baseline, *different], frozenset(levels).union(*named_variants.values()))


def factorial(baseline: Variant, factors: Factors) -> Design:
    """Train every combination of levels, and estimate main effects and two-way interactions."""
    levels = _other_levels(baseline, factors)
    _check_variants(prod(1 + len(others) for others in levels.values()))
    cells: list[Changes] = [{}]
    for name, others in levels.items():
        choices = [{}, *({name: level} for level in others)]  # the first keeps the baseline's level
        cells = [{**cell, **choice} for cell in cells for choice in choices]
    variants = [baseline.changed(cell, _label(cell, levels)) if cell else baseline for cell in cells]
    return Design(variants, frozenset(levels), list(_effects(cells, levels)))


def _check_variants(count: int) -> None:
    if count > MAX_VARIANTS:
        raise UserError(f"The design has {count:,} variants; the limit is {MAX_VARIANTS}. Use fewer factors or levels.")


def _label(changes: Changes, levels: Factors, separator: str = ", ") -> str:
    """Name a row after its changes. A path keeps only the folders that tell it from its factor's other `levels`."""
    assignments = []
    for name, value in changes.items():
        shown = without_folders(map(format_value, [value, *levels.get(name, ())]))
        assignments.append(f"{name}={shown[format_value(value)]}")
    return separator.join(assignments)


def _other_levels(baseline: Variant, factors: Factors) -> dict[str, list[Any]]:
    """Return each factor's levels, checked and without repeats. The baseline's level is left out: it has its row."""
    other_levels = {}
    for name, levels in factors.items():
        checked = dict.fromkeys(baseline.changed({name: level}).level(name) for level in levels)
        others = [level for level in checked if level != baseline.level(name)]
        if others:
            other_levels[name] = others
    return other_levels


def _effects(cells: Sequence[Changes], levels: Factors) -> Iterator[Contrast]:
    """Yield the main effects, then the two-way interactions."""
    for order in (1, 2):
        for names in combinations(levels, order):
            for chosen_levels in product(*(levels[name] for name in names)):
                changes = dict(zip(names, chosen_levels, strict=True))
                yield _effect(_label(changes, levels, " x "), cells, changes)


def _effect(label: str, cells: Sequence[Changes], changes: Changes) -> Contrast:
    """Return the main effect of one change, or the interaction of two.

    A main effect is a level minus the baseline's level, averaged over the other factors. An interaction is how much
    one such difference changes with the other.
    """
    signs = {}
    for variant, cell in enumerate(cells):
        has_no_third_level = all(cell.get(name, level) == level for name, level in changes.items())
        if has_no_third_level:
            signs[variant] = prod(1 if name in cell else -1 for name in changes)
    cells_in_one_difference = 2 ** len(changes)
    weights = {variant: sign * cells_in_one_difference / len(signs) for variant, sign in signs.items()}
    return Contrast(label, weights)
