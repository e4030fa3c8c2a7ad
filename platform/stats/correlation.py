"""Rank correlations of a measure with ratings: over all documents, or as the mean over groups of them."""

from collections.abc import Sequence
from math import atanh, sqrt, tanh
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from cohlab.platform.stats.intervals import ALPHA, Estimate, t_quantile, unseen_share
from cohlab.platform.stats.scales import CORRELATION
from cohlab.platform.stats.spearman import Values, spearman, spearman_parts, varies

MAX_COMPARED = 2000  # the jackknife compares all pairs of this many documents; of more, it takes a sample
MIN_FOR_FISHER = 5  # documents; with fewer the interval is the whole scale
ALMOST_ONE = 1 - 1e-9

Rows = NDArray[np.int64]


def overall(measure: Values, ratings: Values, copies: Rows | None = None) -> dict[str, Any]:
    """Return Spearman's rho and Kendall's tau-b over all documents, with their 95% intervals.

    Documents with the same number in `copies` are one unit of rho's interval.
    """
    rho, tau = _coefficients(measure, ratings)
    count = len(measure)
    interval = Estimate.of(spearman_parts(measure, ratings), np.ones(count), CORRELATION, copies).interval()
    kendall_interval = [-1.0, 1.0]
    if count >= MIN_FOR_FISHER:
        # The variance of Fisher's z for normal data is from Fieller et al. (1957).
        kendall_interval = _fisher_interval(tau, _jackknife_variance(measure, ratings), 0.437 / (count - 4), count)
    return {"spearman": rho, "kendall": tau, "ci": interval, "kendall_ci": kendall_interval}


def within_groups(measure: Values, ratings: Values, groups: Sequence[Rows]) -> dict[str, Any]:
    """Return the means of the coefficients within each group, with their 95% intervals."""
    return mean_of_groups(np.array([_coefficients(measure[rows], ratings[rows]) for rows in groups]))


def mean_of_groups(coefficients: Values) -> dict[str, Any]:
    """Average [groups, 2] coefficients. Each group counts the same, and is one unit of the intervals."""
    rho, tau = (Estimate.of(column, np.ones(len(column)), CORRELATION) for column in coefficients.T)
    return {"spearman": rho.value, "kendall": tau.value, "ci": rho.interval(), "kendall_ci": tau.interval()}


def _coefficients(measure: Values, ratings: Values) -> tuple[float, float]:
    """Return Spearman's rho and Kendall's tau-b. Both are 0 if the measure or the ratings are constant."""
    if not (varies(measure) and varies(ratings)):
        return 0.0, 0.0
    tau = stats.kendalltau(measure, ratings, method="asymptotic" if len(measure) > 2 else "exact").statistic
    return spearman(measure, ratings), float(tau)


def _fisher_interval(coefficient: float, jackknife_variance: float, normal_variance: float, count: int) -> list[float]:
    """Return the interval on Fisher's z scale, with the larger of two variances.

    The jackknife's allows for ties and for any shape, but is unsteady on few documents. Neither gives a perfect
    correlation any width, so the rule of three sets the least, as it does for a mean.
    """
    centre = min(max(coefficient, -ALMOST_ONE), ALMOST_ONE)
    jackknife_margin = t_quantile(count - 1, ALPHA / 2) * sqrt(jackknife_variance) / (1 - centre**2)
    margin = max(jackknife_margin, t_quantile(np.inf, ALPHA / 2) * sqrt(normal_variance))
    if abs(coefficient) >= ALMOST_ONE:
        margin = 0.0  # z is infinite, and the jackknife has seen only rounding errors
    unseen = unseen_share(count, ALPHA)
    low = min(tanh(atanh(centre) - margin), coefficient - unseen * (1 + coefficient))
    high = max(tanh(atanh(centre) + margin), coefficient + unseen * (1 - coefficient))
    return [low, high]


def _jackknife_variance(measure: Values, ratings: Values) -> float:
    """Return the variance of tau-b, from how it changes when one document is left out."""
    rows = np.random.default_rng(0).permutation(len(measure))[:MAX_COMPARED]
    measure_signs, rating_signs = (np.sign(values[rows, None] - values[rows]) for values in (measure, ratings))

    def products_without_each(first: Values, second: Values) -> Values:
        by_document = (first * second).sum(axis=1)
        return np.asarray(by_document.sum() - 2 * by_document)

    norms = np.sqrt(
        products_without_each(measure_signs, measure_signs) * products_without_each(rating_signs, rating_signs)
    )
    agreements = products_without_each(measure_signs, rating_signs)
    left_out = np.divide(agreements, norms, out=np.zeros(len(rows)), where=norms > 0)
    return float(left_out.var() * (len(rows) - 1) * len(rows) / len(measure))
