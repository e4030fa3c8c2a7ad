"""How well scores agree with people, as a numerator and a denominator for each text.

The functions read a table of `Results` on judged texts. Its column `measure` is the model's score, or the number of
words. A model that judges only order has no score (NaN) for a text of one sentence.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohlab.platform.corpus.documents import group_numbers
from cohlab.platform.stats.spearman import Values, spearman, spearman_parts, varies

Ratio = tuple[Values, Values]
Rows = NDArray[np.int64]


def judgement_columns(judgements: pa.Array, sentences: pa.Array) -> dict[str, pa.Array]:
    """Return the columns of `Results` for what people said of some texts, given as columns of `TEXT_SCHEMA`."""
    rating, group, pair = judgements.flatten()
    words = pa.array([len(" ".join(text).split()) for text in sentences.to_pylist()], pa.int64())
    if pair.null_count:
        return {"words": words, "rating": rating, "rated_within": group}
    return {"words": words, "preferred": pc.greater(rating, 0), "pair": pair}


def spearman_ratio(table: pa.Table, measure: str) -> Ratio:
    """Return the parts of Spearman's rho: over all texts, or with `group=` as the mean of the groups' own.

    A group in which all ratings are equal has no correlation, and counts for nothing.
    """
    values, ratings = table[measure].to_numpy().astype(float), table["rating"].to_numpy()
    if table["rated_within"].null_count:
        return spearman_parts(with_unscored_in_the_middle(values), ratings), np.ones(len(table))
    numerators, denominators = np.zeros(len(table)), np.zeros(len(table))
    for rows in rows_by_label(table["rated_within"]):
        if varies(ratings[rows]):
            numerators[rows] = spearman(with_unscored_in_the_middle(values[rows]), ratings[rows]) / len(rows)
            denominators[rows] = 1 / len(rows)
    return numerators, denominators


def preference_ratio(table: pa.Table, measure: str) -> Ratio:
    """Count each pair at its better text, and a win if that scores higher than the worse. A tie is a loss."""
    values, preferred = table[measure].to_numpy().astype(float), table["preferred"].to_numpy()
    wins, pairs = np.zeros(len(table)), np.zeros(len(table))
    for rows in rows_by_label(table["pair"]):
        if len(rows) == 2:
            better, worse = rows if preferred[rows[0]] else rows[::-1]
            wins[better] = values[better] > values[worse]
            pairs[better] = 1
    return wins, pairs


def with_unscored_in_the_middle(scores: Values) -> Values:
    """Give a text without a score the median of the others, which says nothing for or against it."""
    has_score = ~np.isnan(scores)
    return np.where(has_score, scores, np.median(scores[has_score]) if has_score.any() else 0.0)


def rows_by_label(labels: pa.Array | pa.ChunkedArray) -> list[Rows]:
    """Return the rows that have each label, in the order in which the labels first appear."""
    numbers = group_numbers(pa.table({"group": labels}))
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
