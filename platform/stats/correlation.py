"""Rank correlations of a measure with ratings: over all documents, or as the mean over groups of them."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

RESAMPLES = 1000
MOST_DRAWN = 5000  # documents in a resample; a smaller one than the sample has its spread scaled by the root law

Values = NDArray[np.float64]
Rows = NDArray[np.int64]


def varies(values: Values) -> bool:
    return bool((values != values[:1]).any())


def rows_by_group(labels: Sequence[Hashable]) -> list[Rows]:
    found = defaultdict(list)
    for row, label in enumerate(labels):
        found[label].append(row)
    return [np.array(each) for each in found.values()]


def _coefficients(measure: Values, ratings: Values) -> tuple[float, float]:
    """Spearman's rho and Kendall's tau-b. What tells no two documents apart agrees with nobody, and gets 0."""
    if not (varies(measure) and varies(ratings)):
        return 0.0, 0.0
    rho = np.corrcoef(stats.rankdata([measure, ratings], axis=1))[0, 1]
    return rho, stats.kendalltau(measure, ratings, method="asymptotic" if len(measure) > 2 else "exact").statistic


def _summary(estimate: Values, draws: Values, units: int) -> dict[str, Any]:
    """95% expanded percentile intervals (Hesterberg 2015): plain ones are too narrow for a few groups."""
    tail = stats.norm.cdf(stats.t.ppf(0.025, units - 1) * np.sqrt(units / (units - 1)))
    spearman, kendall = np.quantile(draws, [tail, 1 - tail], axis=0).T.tolist()
    return {"spearman": float(estimate[0]), "kendall": float(estimate[1]), "ci": spearman, "kendall_ci": kendall}


def overall(measure: Values, ratings: Values) -> dict[str, Any]:
    """The intervals resample documents."""
    random, count = np.random.default_rng(0), len(measure)
    estimate, drawn = np.array(_coefficients(measure, ratings)), min(count, MOST_DRAWN)
    samples = (random.integers(count, size=drawn) for _ in range(RESAMPLES))
    draws = np.array([_coefficients(measure[rows], ratings[rows]) for rows in samples])
    return _summary(estimate, estimate + (draws - estimate) * np.sqrt(drawn / count), count)


def within_groups(measure: Values, ratings: Values, groups: Sequence[Rows]) -> dict[str, Any]:
    return mean_of_groups(np.array([_coefficients(measure[rows], ratings[rows]) for rows in groups]))


def mean_of_groups(own: Values) -> dict[str, Any]:
    """For [groups, 2] coefficients. Each group counts the same, and the intervals resample whole groups."""
    random, count = np.random.default_rng(0), len(own)
    draws = random.multinomial(count, np.full(count, 1 / count), RESAMPLES) @ own / count
    return _summary(own.mean(axis=0), draws, count)
