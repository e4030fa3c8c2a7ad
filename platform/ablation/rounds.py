"""Families of comparisons, and which of them get more seeds in the next round of `seeds=auto`."""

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
    """One metric's numerators and denominators, for each variant with no failed training."""

    numerators: Mapping[int, NDArray[np.float64]]  # [seeds, documents], by index of the variant
    denominators: NDArray[np.float64]  # [documents]
    scale: Scale
    groups: NDArray[np.int64]  # [documents]; those with one number are not independent

    def where(self, chosen: NDArray[np.bool_]) -> "ScoreTables":
        """Return the scores of the `chosen` documents."""
        numerators = {variant: table[:, chosen] for variant, table in self.numerators.items()}
        return ScoreTables(numerators, self.denominators[chosen], self.scale, self.groups[chosen])

    def estimate(self, contrast: Contrast, seeds: int, sequential: bool) -> Estimate | None:
        """Return the contrast's value on the first `seeds`; None if a training of one of its variants failed."""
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
        """Return each comparison's estimate; None where a training failed."""
        sequential = self.most_seeds is not None
        pairs = zip(self.contrasts, self.seeds, strict=True)
        return [scores.estimate(contrast, seeds, sequential) for contrast, seeds in pairs]

    def judged(self, scores: ScoreTables) -> list[Finding | None]:
        """Return each comparison's corrected interval, p-value and verdict; None where a training failed."""
        return judge(self.differences(scores), self.within)

    def next_round(self, scores: ScoreTables) -> "Family":
        """Return the family with more seeds for each comparison that they could settle."""
        if self.most_seeds is None:
            return self
        seeds = list(self.seeds)
        for index, finding in enumerate(self.judged(scores)):
            if finding and finding.verdict == OPEN and not is_limited_by_documents(finding):
                seeds[index] = min(next_look(seeds[index]), self.most_seeds)
        return replace(self, seeds=seeds)


def seeds_by_variant(families: Sequence[Family]) -> dict[int, int]:
    """Return each variant's number of seeds, in order: the most that any of its comparisons has."""
    most: dict[int, int] = {}
    for family in families:
        for contrast, seeds in zip(family.contrasts, family.seeds, strict=True):
            for variant in contrast.weights:
                most[variant] = max(seeds, most.get(variant, 0))
    return dict(sorted(most.items()))
