"""Spearman's rho as a mean of parts, one for each document. Training uses it, so it needs only NumPy.

Written so, a correlation gets the same intervals, paired tests and verdicts as any mean score (intervals.py).
"""

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]


def varies(values: Values) -> bool:
    """Say whether any two of the values differ."""
    return bool((values != values[:1]).any())


def centred_ranks(values: Values) -> Values:
    """Return each value's rank on a scale from -1/2 to 1/2. Equal values share their mean rank."""
    return -_balance_above(values, np.ones(len(values)))


def spearman(measure: Values, ratings: Values) -> float:
    """Return Spearman's rho. It is 0 if the measure or the ratings are constant."""
    if not (varies(measure) and varies(ratings)):
        return 0.0
    return float(np.corrcoef(centred_ranks(measure), centred_ranks(ratings))[0, 1])


def spearman_parts(measure: Values, ratings: Values) -> Values:
    """Return rho plus each document's influence on it. The mean of these parts is rho, and they vary as it does.

    A document moves rho by its own two ranks, and by pushing the others' ranks up or down (infinitesimal jackknife).
    """
    if not (varies(measure) and varies(ratings)):
        return np.zeros(len(measure))
    measure_ranks, rating_ranks = centred_ranks(measure), centred_ranks(ratings)
    products = (
        measure_ranks * rating_ranks + _balance_above(measure, rating_ranks) + _balance_above(ratings, measure_ranks)
    )
    measure_squares = measure_ranks**2 + 2 * _balance_above(measure, measure_ranks)
    rating_squares = rating_ranks**2 + 2 * _balance_above(ratings, rating_ranks)

    rho = spearman(measure, ratings)
    measure_variance, rating_variance = measure_ranks.var(), rating_ranks.var()
    influence = products / np.sqrt(measure_variance * rating_variance)
    influence -= rho / 2 * (measure_squares / measure_variance + rating_squares / rating_variance)
    count = len(measure)
    small_sample_factor = np.sqrt(count / max(count - 4, 1))  # without it, intervals on ten documents are too narrow
    return np.asarray(rho + small_sample_factor * (influence - influence.mean()))


def _balance_above(values: Values, weights: Values) -> Values:
    """Return for each value the weights of those above it minus the weights of those below, over twice their number."""
    _, level_of = np.unique(values, return_inverse=True)
    level_weights = np.bincount(level_of, weights)
    up_to = np.cumsum(level_weights)
    above, below = up_to[-1] - up_to, up_to - level_weights
    return np.asarray((above - below)[level_of] / (2 * len(values)))
