"""The confidence interval and p-value of a mean score, or of a mean paired difference.

Every seed is scored on every document, so the scores are a seeds x documents table whose rows and columns are both
samples. A two-way analysis of variance splits the variance of the mean into a part for seeds and a part for
documents. Each part gets the t quantile of its own degrees of freedom (Banerjee's interval), which holds with two or
three seeds, where pooling them would not.

A t interval is too narrow when few documents differ from the rest, so the documents' part has two safeguards:

- On the side of the longer tail, the variance grows with the distance from the mean, as in Wilson's interval.
- It is never narrower than the rule of three allows: n documents can all miss a kind that makes up 3/n of the corpus.

Both shrink as 1/n, so on many documents this is the t interval.
"""

from dataclasses import dataclass, replace
from math import exp, hypot, inf, log, sqrt
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import brentq
from scipy.special import stdtrit

from cohlab.platform.stats.looks import error_shares
from cohlab.platform.stats.scales import Scale

ALPHA = 0.05
SMALLEST_P = 1e-12

Side = Literal[-1, 1]  # below the estimate, or above it


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds and documents, with what is needed to say how sure it is."""

    value: float
    scale: Scale
    seeds: int
    documents: int
    units: float  # the effective number of independent documents, or groups (Kish)
    variance_units: float  # and of those that carry the variance, which heavy ones dominate (Satterthwaite)
    seed_variance: float  # of `value`
    document_variance: float
    residual_variance: float  # the part of `seed_variance` that more documents would reduce too
    skew: float  # how much the variance of `value` grows for each unit that the truth lies above it
    tied_share: float  # of the units, those that repeat the commonest value
    sequential: bool  # whether the number of seeds was chosen by looking at the results

    @classmethod
    def of(
        cls,
        numerators: ArrayLike,
        denominators: ArrayLike,
        scale: Scale,
        groups: NDArray[np.int64] | None = None,
        sequential: bool = False,
    ) -> "Estimate":
        """Estimate the sum of `numerators` over the sum of `denominators`, averaged over seeds.

        `numerators` are [seeds, documents], or [documents] for one seed. Documents with the same number in `groups`
        are not independent, and count as one unit.
        """
        sums = np.atleast_2d(np.asarray(numerators, float))
        sizes = np.asarray(denominators, float)
        seeds, documents = sums.shape
        value = float(sums.mean() / sizes.mean())
        if groups is not None:
            sums = np.array([np.bincount(groups, row) for row in sums])
            sizes = np.bincount(groups, sizes)
        # From here on a column is a unit: a document or a group.
        sums = sums[:, sizes > 0]
        sizes = sizes[sizes > 0]
        count = len(sizes)
        weights = sizes / sizes.sum()

        # The ratio, linearised: what each cell adds to its seed's score.
        errors = (sums - value * sizes) / sizes.sum()
        by_seed = errors.sum(axis=1)
        by_unit = errors.mean(axis=0)
        # A heavy unit pulls the mean towards itself, which hides part of its error. The jackknife restores it.
        inflation = (count - 1) / count / np.square(1 - weights) if count > 1 else np.zeros(1)
        unit_variance = float(np.square(by_unit) @ inflation)
        seed_variance = residual_variance = 0.0
        if seeds > 1:
            residuals = errors - by_unit - np.outer(by_seed, weights)
            residual_variance = float(np.square(residuals).sum(axis=0) @ inflation / (seeds - 1) / seeds)
            seed_variance = float(by_seed.var(ddof=1) / seeds)
        _, repeats = np.unique((sums.mean(axis=0) / sizes).round(9), return_counts=True)
        return cls(
            value=value,
            scale=scale,
            seeds=seeds,
            documents=documents,
            units=float(1 / np.square(weights).sum()),
            variance_units=float(np.square(weights).sum() ** 2 / (weights**4).sum()),
            seed_variance=seed_variance,
            # Both variances hold the residual's share; it is counted once, with the seeds.
            document_variance=max(0.0, unit_variance - residual_variance),
            residual_variance=residual_variance,
            skew=float((by_unit**3).sum() / np.square(by_unit).sum()) if unit_variance else 0.0,
            tied_share=float((repeats.max() - 1) / max(count - 1, 1)),
            sequential=sequential,
        )

    def minus(self, constant: float) -> "Estimate":
        """Return the difference from a figure that is taken as exact."""
        scale = replace(self.scale, low=self.scale.low - constant, high=self.scale.high - constant)
        return replace(self, value=self.value - constant, scale=scale)

    def interval(self, alpha: float = ALPHA) -> list[float]:
        """Return the two-sided interval that misses the truth with a chance of `alpha`, cut to the scale."""
        low = max(self.value - self.margin(alpha / 2, -1), self.scale.low)
        high = min(self.value + self.margin(alpha / 2, 1), self.scale.high)
        return [min(low, self.value), max(high, self.value)]  # rounding can put the value just off the scale

    def p_value(self) -> float:
        """Return the two-sided p-value against zero: the `alpha` at which the interval just reaches it."""
        side: Side = -1 if self.value > 0 else 1

        def overshoot(log_alpha: float) -> float:
            return self.margin(exp(log_alpha) / 2, side) - abs(self.value)

        if abs(self.value) < SMALLEST_P or overshoot(0) >= 0:
            return 1.0
        if overshoot(log(SMALLEST_P)) <= 0:
            return SMALLEST_P
        return exp(brentq(overshoot, log(SMALLEST_P), 0))

    def margin(self, tail: float, side: Side) -> float:
        """Return how far the truth can lie on one side: farther only with a chance of `tail`, over all looks."""
        if self.units <= 1:
            return inf
        seed_share, document_share = error_shares(self.seeds) if self.sequential else (1.0, 1.0)
        seed_tail = tail * seed_share
        document_tail = tail * document_share
        # The two safeguards of the module's docstring: Wilson's shift, and the rule of three.
        shift = t_quantile(self.variance_units - 1, document_tail) ** 2 * max(0.0, side * self.skew) / 2
        from_sample = shift + hypot(shift, self._document_error(document_tail))
        from_unseen = unseen_share(self.units, 2 * document_tail) * self._surprise(side)
        return hypot(self._seed_error(seed_tail), max(from_sample, from_unseen))

    def sampling_error(self, tail: float) -> float:
        """Return the error that a repeat of this experiment exceeds, on one side, with a chance of `tail`."""
        return hypot(self._seed_error(tail), self._document_error(tail))

    def resized(self, seeds: int, documents: int) -> "Estimate":
        """Return what to expect of an experiment of another size."""
        seed_ratio = self.seeds / seeds
        document_ratio = self.documents / documents
        residual_variance = self.residual_variance * seed_ratio * document_ratio
        return replace(
            self,
            seeds=seeds,
            documents=documents,
            units=self.units / document_ratio,
            variance_units=self.variance_units / document_ratio,
            seed_variance=max(0.0, self.seed_variance - self.residual_variance) * seed_ratio + residual_variance,
            document_variance=self.document_variance * document_ratio,
            residual_variance=residual_variance,
            skew=self.skew * document_ratio,
        )

    def _seed_error(self, tail: float) -> float:
        return t_quantile(self.seeds - 1, tail) * sqrt(self.seed_variance)

    def _document_error(self, tail: float) -> float:
        return t_quantile(self.variance_units - 1, tail) * sqrt(self.document_variance)

    def _room(self, side: Side) -> float:
        """Return the distance to the end of the scale."""
        return max(0.0, self.scale.high - self.value if side > 0 else self.value - self.scale.low)

    def _surprise(self, side: Side) -> float:
        """Return how far off the documents that the sample missed may lie.

        The more documents tie, the less they show of how far the others go. If all tie, it is the end of the scale.
        """
        room = self._room(side)
        usual = min(self.scale.surprise, room)
        return usual + self.tied_share * (room - usual)


def t_quantile(degrees_of_freedom: float, tail: float) -> float:
    """Return the value that Student's t exceeds with a chance of `tail`."""
    return -float(stdtrit(max(degrees_of_freedom, 1), tail))


def unseen_share(units: float, alpha: float) -> float:
    """Return the share of a corpus that a sample misses wholly with a chance of `alpha`: about 3/n at 5%."""
    return float(1 - alpha ** (1 / units))
