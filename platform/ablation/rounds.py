"""`seeds=auto`: which comparisons get more seeds, round by round. It follows from the scores alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.ablation.design import Contrast
from cohlab.platform.stats.intervals import Estimate
from cohlab.platform.stats.looks import next_look
from cohlab.platform.stats.power import is_limited_by_documents
from cohlab.platform.stats.scales import Scale
from cohlab.platform.stats.verdicts import OPEN, Finding, judge


@dataclass(frozen=True)
class ScoreTables:
    """The parts of one metric, for each variant of which no run failed."""

    numerators: Mapping[int, NDArray[np.float64]]  # [seeds, documents], by index of the variant
    denominators: NDArray[np.float64]  # [documents]
    scale: Scale
    groups: NDArray[np.int64]  # [documents]; those with one number are not independent

    def where(self, chosen: NDArray[np.bool_]) -> "ScoreTables":
        numerators = {variant: table[:, chosen] for variant, table in self.numerators.items()}
        return ScoreTables(numerators, self.denominators[chosen], self.scale, self.groups[chosen])

    def estimate(self, contrast: Contrast, seeds: int, sequential: bool) -> Estimate | None:
        """Return the contrast's value on the first `seeds`; None if a run of one of its variants failed."""
        if not contrast.weights.keys() <= self.numerators.keys():
            return None
        parts = [weight * self.numerators[variant][:seeds] for variant, weight in contrast.weights.items()]
        scale = self.scale.of_contrast(list(contrast.weights.values()))
        return Estimate.of(np.sum(parts, axis=0), self.denominators, scale, self.groups, sequential)


@dataclass(frozen=True)
class Family:
    """Comparisons that are corrected together, each on its own number of seeds."""

    contrasts: Sequence[Contrast]
    seeds: Sequence[int]
    within: float
    most_seeds: int | None = None  # None: the number was fixed beforehand

    def differences(self, scores: ScoreTables) -> list[Estimate | None]:
        sequential = self.most_seeds is not None
        pairs = zip(self.contrasts, self.seeds, strict=True)
        return [scores.estimate(contrast, seeds, sequential) for contrast, seeds in pairs]

    def judged(self, scores: ScoreTables) -> list[Finding | None]:
        return judge(self.differences(scores), self.within)

    def next_round(self, scores: ScoreTables) -> "Family":
        """Return the family with more seeds for each comparison that they could settle."""
        if self.most_seeds is None:
            return self
        seeds = [
            min(next_look(had), self.most_seeds)
            if finding and finding.verdict == OPEN and not is_limited_by_documents(finding)
            else had
            for finding, had in zip(self.judged(scores), self.seeds, strict=True)
        ]
        return replace(self, seeds=seeds)


def seeds_by_variant(families: Sequence[Family]) -> dict[int, int]:
    """A variant runs on as many seeds as the most demanding of its comparisons."""
    most: dict[int, int] = {}
    for family in families:
        for contrast, seeds in zip(family.contrasts, family.seeds, strict=True):
            most |= {variant: max(seeds, most.get(variant, 0)) for variant in contrast.weights}
    return dict(sorted(most.items()))
