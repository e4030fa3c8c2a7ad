"""Is a difference between paired runs real?

Every seed is scored on every document, so a difference is a seeds x documents table, and both its rows
and its columns are samples. The two-way analysis of variance splits the variance of its mean into a part
for seeds and a part for documents. Each part gets the t quantile of its own degrees of freedom
(Banerjee's interval), which stays honest with two or three seeds, where pooling them would not.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import stdtrit

ALPHA = 0.05
POWER = 0.8
SMALLEST_P = 1e-12


@dataclass(frozen=True)
class Difference:
    delta: float
    variances: tuple[float, float]  # of `delta`: from seeds, and from documents
    freedom: tuple[int, int]

    @classmethod
    def of(cls, numerators: NDArray[np.float64], denominators: NDArray[np.float64]) -> "Difference":
        """`numerators` [seeds, documents] are differences; the metric divides their sum by that of `denominators`."""
        seeds, documents = numerators.shape
        delta = float(numerators.mean() / denominators.mean())
        table = (numerators - delta * denominators) / denominators.mean()  # the ratio, linearised
        by_seed, by_document = table.mean(axis=1), table.mean(axis=0)
        freedom = seeds - 1, max(documents - 1, 1)
        residual = np.square(table - by_seed[:, None] - by_document).sum() / (freedom[0] * freedom[1])
        # Both means' variances hold the residual's share; it is counted once, with the seeds.
        from_documents = max(0.0, (np.square(by_document).sum() / freedom[1] - residual / seeds) / documents)
        return cls(delta, (float(by_seed.var(ddof=1) / seeds), float(from_documents)), freedom)

    def _margin(self, tail: float) -> float:
        return float(np.sqrt(np.square(stdtrit(self.freedom, tail)) @ self.variances))

    @property
    def interval(self) -> list[float]:
        margin = self._margin(ALPHA / 2)
        return [self.delta - margin, self.delta + margin]

    @property
    def p(self) -> float:
        """Two-sided: the level at which the interval just reaches zero."""
        if abs(self.delta) < 1e-12:
            return 1.0
        if self._margin(SMALLEST_P / 2) <= abs(self.delta):
            return SMALLEST_P
        exponent = brentq(lambda each: self._margin(np.exp(each) / 2) - abs(self.delta), np.log(SMALLEST_P), 0)
        return float(np.exp(exponent))

    def detectable(self, comparisons: int) -> float | None:
        """The smallest true effect found four times in five; None if nothing varied to judge by."""
        return (self._margin(ALPHA / comparisons / 2) + self._margin(1 - POWER)) or None


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false alarm among them is at most the level."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)[np.argsort(order)].tolist()


def seeds_for_significance(comparisons: int) -> int:
    """The fewest seeds whose signs alone, all agreeing, would be significant."""
    return int(np.ceil(np.log2(2 * comparisons / ALPHA)))
