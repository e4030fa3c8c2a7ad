"""Is a difference between paired runs real?

Every seed is scored on every document, so a difference is a seeds x documents table, and both its rows
and its columns are samples. The two-way analysis of variance splits the variance of its mean into a part
for seeds and a part for documents. Each part gets the t quantile of its own degrees of freedom
(Banerjee's interval), which stays honest with two or three seeds, where pooling them would not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import stdtrit

from cohlab.platform.stats.looks import shares

ALPHA = 0.05
POWER = 0.8
SMALLEST_P = 1e-12


@dataclass(frozen=True)
class Difference:
    delta: float
    variances: tuple[float, float]  # of `delta`: from seeds, and from documents
    seeds: int
    documents: int
    residual: float  # the part of the seeds' variance that more documents would reduce too
    sequential: bool  # whether the number of seeds was chosen by looking at the results

    @classmethod
    def of(
        cls, numerators: NDArray[np.float64], denominators: NDArray[np.float64], sequential: bool = False
    ) -> "Difference":
        """`numerators` [seeds, documents] are differences; the metric divides their sum by that of `denominators`.

        With one seed, only the documents are a sample.
        """
        seeds, documents = numerators.shape
        delta = float(numerators.mean() / denominators.mean())
        table = (numerators - delta * denominators) / denominators.mean()  # the ratio, linearised
        by_seed, by_document = table.mean(axis=1), table.mean(axis=0)
        freedom = max(seeds - 1, 1), max(documents - 1, 1)
        residual = float(np.square(table - by_seed[:, None] - by_document).sum() / (freedom[0] * freedom[1] * seeds))
        from_seeds = float(np.square(by_seed).sum() / freedom[0] / seeds) if seeds > 1 else 0.0
        # Both means' variances hold the residual's share; it is counted once, with the seeds.
        from_documents = max(0.0, float(np.square(by_document).sum() / freedom[1] - residual) / documents)
        return cls(delta, (from_seeds, from_documents), seeds, documents, residual / documents, sequential)

    @cached_property
    def _shares(self) -> NDArray[np.float64]:
        return np.array(shares(self.seeds) if self.sequential else (1.0, 1.0))

    def _quantiles(self, tails: float | NDArray[np.float64]) -> NDArray[np.float64]:
        return -stdtrit((max(self.seeds - 1, 1), max(self.documents - 1, 1)), tails)

    def margin(self, tail: float) -> float:
        """The error of `delta` exceeds this, on one side, with a chance of at most `tail`: at any look."""
        return float(np.sqrt(np.square(self._quantiles(tail * self._shares)) @ self.variances))

    def spread(self, tail: float) -> float:
        """The same for this look alone."""
        return float(np.sqrt(np.square(self._quantiles(tail)) @ self.variances))

    @property
    def interval(self) -> list[float]:
        margin = self.margin(ALPHA / 2)
        return [self.delta - margin, self.delta + margin]

    def _tail_at(self, distance: float) -> float:
        """That at which the margin is `distance`."""
        if distance < 1e-12 or self.margin(0.5) >= distance:
            return 0.5
        if self.margin(SMALLEST_P / 2) <= distance:
            return SMALLEST_P / 2
        exponent = brentq(lambda each: self.margin(np.exp(each) / 2) - distance, np.log(SMALLEST_P), 0)
        return float(np.exp(exponent) / 2)

    @cached_property
    def p(self) -> float:
        """Two-sided: the level at which the interval just reaches zero."""
        return 2 * self._tail_at(abs(self.delta))

    def p_beyond(self, within: float) -> float:
        """Of the hypothesis that the true difference is `within` or more from zero: two one-sided tests."""
        tail = self._tail_at(within - abs(self.delta))
        return tail if tail < 0.5 else 1.0

    def reach(self, tail: float) -> float:
        """A true difference this far from a value is told from it four times in five."""
        return self.margin(tail) + self.spread(1 - POWER)

    def detectable(self, comparisons: int) -> float | None:
        """The smallest true effect found four times in five; None if nothing varied to judge by."""
        return self.reach(ALPHA / comparisons / 2) or None

    def scaled(self, seeds: int, documents: int) -> "Difference":
        """What to expect of a larger experiment."""
        fewer_seeds, fewer_documents = self.seeds / seeds, self.documents / documents
        residual = self.residual * fewer_seeds * fewer_documents
        from_seeds = max(0.0, self.variances[0] - self.residual) * fewer_seeds + residual
        variances = from_seeds, self.variances[1] * fewer_documents
        return replace(self, variances=variances, seeds=seeds, documents=documents, residual=residual)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false alarm among them is at most the level."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)[np.argsort(order)].tolist()
