"""`seeds=auto`: which comparisons get more seeds, round by round. It follows from the scores alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.ablation.design import Contrast
from cohlab.platform.stats.intervals import Difference
from cohlab.platform.stats.looks import next_look
from cohlab.platform.stats.verdicts import OPEN, Judged, judge


@dataclass(frozen=True)
class ScoreTables:
    """The parts of one metric, for each variant of which no run failed."""

    numerators: Mapping[int, NDArray[np.float64]]  # [seeds, documents], by index of the variant
    denominators: NDArray[np.float64]  # [documents]

    def where(self, chosen: NDArray[np.bool_]) -> "ScoreTables":
        return ScoreTables({at: each[:, chosen] for at, each in self.numerators.items()}, self.denominators[chosen])

    def difference(self, contrast: Contrast, seeds: int, sequential: bool) -> Difference | None:
        if not contrast.weights.keys() <= self.numerators.keys():
            return None
        table = np.sum([weight * self.numerators[at][:seeds] for at, weight in contrast.weights.items()], axis=0)
        return Difference.of(table, self.denominators, sequential)


@dataclass(frozen=True)
class Family:
    """Comparisons that are corrected together, each on its own number of seeds."""

    contrasts: Sequence[Contrast]
    seeds: Sequence[int]
    within: float
    most_seeds: int | None = None  # None: the number was fixed beforehand

    def judged(self, scores: ScoreTables) -> list[Judged | None]:
        sequential = self.most_seeds is not None
        pairs = zip(self.contrasts, self.seeds, strict=True)
        return judge([scores.difference(contrast, seeds, sequential) for contrast, seeds in pairs], self.within)

    def next_round(self, scores: ScoreTables) -> "Family":
        """Itself, if nothing is left that more seeds could settle."""
        if self.most_seeds is None:
            return self
        seeds = [
            min(next_look(had), self.most_seeds)
            if each and each.verdict == OPEN and not each.limited_by_documents
            else had
            for each, had in zip(self.judged(scores), self.seeds, strict=True)
        ]
        return replace(self, seeds=seeds)


def seeds_by_variant(families: Sequence[Family]) -> dict[int, int]:
    """A variant runs on as many seeds as the most demanding of its comparisons."""
    found: dict[int, int] = {}
    for family in families:
        for contrast, seeds in zip(family.contrasts, family.seeds, strict=True):
            found |= {at: max(seeds, found.get(at, 0)) for at in contrast.weights}
    return dict(sorted(found.items()))
