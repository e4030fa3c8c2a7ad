"""Rank correlations of a measure with ratings: over all documents, or as the mean over groups of them."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from math import atanh, sqrt, tanh
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from cohlab.platform.stats.intervals import ALPHA, Estimate, t_quantile, unseen_share
from cohlab.platform.stats.scales import CORRELATION

MAX_COMPARED = 2000  # the jackknife compares all pairs of this many documents; of more, it takes a sample
MIN_FOR_FISHER = 5  # documents; with fewer the interval is the whole scale
ALMOST_ONE = 1 - 1e-9

Values = NDArray[np.float64]
Rows = NDArray[np.int64]


def varies(values: Values) -> bool:
    """Say whether any two of the values differ."""
    return bool((values != values[:1]).any())


def rows_by_group(labels: Sequence[Hashable]) -> list[Rows]:
    """Return the rows that have each label, in the order in which the labels first appear."""
    rows = defaultdict(list)
    for row, label in enumerate(labels):
        rows[label].append(row)
    return [np.array(group) for group in rows.values()]


def overall(measure: Values, ratings: Values) -> dict[str, Any]:
    """Return Spearman's rho and Kendall's tau-b over all documents, with their 95% intervals."""
    spearman, kendall = _coefficients(measure, ratings)
    count = len(measure)
    if count < MIN_FOR_FISHER:
        return {"spearman": spearman, "kendall": kendall, "ci": [-1.0, 1.0], "kendall_ci": [-1.0, 1.0]}
    spearman_variance, kendall_variance = _jackknife_variances(measure, ratings)
    return {
        "spearman": spearman,
        "kendall": kendall,
        # The variances of Fisher's z for normal data are from Bonett and Wright (2000), and Fieller et al. (1957).
        "ci": _fisher_interval(spearman, spearman_variance, (1 + spearman**2 / 2) / (count - 3), count),
        "kendall_ci": _fisher_interval(kendall, kendall_variance, 0.437 / (count - 4), count),
    }


def within_groups(measure: Values, ratings: Values, groups: Sequence[Rows]) -> dict[str, Any]:
    """Return the means of the coefficients within each group, with their 95% intervals."""
    return mean_of_groups(np.array([_coefficients(measure[rows], ratings[rows]) for rows in groups]))


def mean_of_groups(coefficients: Values) -> dict[str, Any]:
    """Average [groups, 2] coefficients. Each group counts the same, and is one unit of the intervals."""
    spearman, kendall = (Estimate.of(column, np.ones(len(column)), CORRELATION) for column in coefficients.T)
    return {
        "spearman": spearman.value,
        "kendall": kendall.value,
        "ci": spearman.interval(),
        "kendall_ci": kendall.interval(),
    }


def _coefficients(measure: Values, ratings: Values) -> tuple[float, float]:
    """Return Spearman's rho and Kendall's tau-b. Both are 0 if the measure or the ratings are constant."""
    if not (varies(measure) and varies(ratings)):
        return 0.0, 0.0
    rho = np.corrcoef(stats.rankdata([measure, ratings], axis=1))[0, 1]
    tau = stats.kendalltau(measure, ratings, method="asymptotic" if len(measure) > 2 else "exact").statistic
    return float(rho), float(tau)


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


def _jackknife_variances(measure: Values, ratings: Values) -> tuple[float, float]:
    """Return the variances of rho and tau-b, from how each changes when one document is left out."""
    rows = np.random.default_rng(0).permutation(len(measure))[:MAX_COMPARED]
    measure_signs, rating_signs = (np.sign(values[rows, None] - values[rows]) for values in (measure, ratings))

    def pair_products(first: Values, second: Values) -> Values:
        by_document = (first * second).sum(axis=1)
        return np.asarray(by_document.sum() - 2 * by_document)

    def ranks_without_each(signs: Values) -> Values:
        ranks = signs.sum(axis=1) + signs  # row i: twice the centred ranks of the others, without document i
        np.fill_diagonal(ranks, 0)
        return np.asarray(ranks)

    def rank_products(first: Values, second: Values) -> Values:
        return np.asarray((first * second).sum(axis=1))

    variances = []
    for products, first, second in (
        (rank_products, ranks_without_each(measure_signs), ranks_without_each(rating_signs)),
        (pair_products, measure_signs, rating_signs),
    ):
        norms = np.sqrt(products(first, first) * products(second, second))
        left_out = np.divide(products(first, second), norms, out=np.zeros(len(rows)), where=norms > 0)
        variances.append(float(left_out.var() * (len(rows) - 1) * len(rows) / len(measure)))
    return variances[0], variances[1]
