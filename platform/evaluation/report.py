"""Sum up per-document results: overall with intervals, by length, by category, and weighted."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cohlab.platform.evaluation.metrics import METRICS, Results

RESAMPLES = 2000
# Test abstracts of "Context is Key" by their number of sentences, from its authors' stored predictions.
PAPER_LENGTHS = {2: 10205, 3: 17492, 4: 20343, 5: 17862, 6: 14047, 7: 10147, 8: 7287, 9: 5091, 10: 3404}


def intervals(results: Results) -> dict[str, list[float]]:
    """95% percentile bootstrap intervals. Documents are resampled, never pairs or sentences."""
    return dict(zip(METRICS, ratio_intervals([results.ratio(metric) for metric in METRICS]), strict=True))


def ratio_intervals(ratios: ArrayLike) -> list[list[float]]:
    """For [ratios, 2, documents]: each document's part of a numerator and of its denominator."""
    parts = np.asarray(ratios, float)
    random, count = np.random.default_rng(0), parts.shape[2]
    draws = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
    sums = np.array([parts @ draw for draw in draws])
    bounds = np.quantile(sums[..., 0] / sums[..., 1], [0.025, 0.975], axis=0)
    return bounds.T.tolist()


def harder(results: Results) -> list[dict[str, Any]]:
    """A row for each test of harder.py that was run. One that no document is long enough for has no accuracy."""
    rows = []
    for test in (name.removesuffix("_pairs") for name in results.table.column_names if name.endswith("_pairs")):
        taking = results.where(results.column(f"{test}_pairs") > 0)
        wins, pairs = taking.column(f"{test}_wins"), taking.column(f"{test}_pairs")
        rows.append(
            {
                "test": test,
                "accuracy": float(wins.sum() / pairs.sum()) if len(taking) else None,
                "interval": ratio_intervals([(wins, pairs)])[0] if len(taking) else None,
                "documents": len(taking),
                "pairs": int(pairs.sum()),
                "too_short": len(results) - len(taking),
            }
        )
    return rows


def grouped(results: Results, column: str) -> list[dict[str, Any]]:
    values = results.column(column)
    groups = ((value, results.where(values == value)) for value in np.unique(values).tolist())
    return [{column: value, "documents": len(group), **group.metrics()} for value, group in groups]


def weighted(results: Results) -> dict[str, float] | None:
    """The metrics if lengths were distributed as in the paper; None unless all its lengths occur."""
    sizes = results.column("sentences")
    if not set(PAPER_LENGTHS) <= set(sizes.tolist()):
        return None
    weights = np.array([PAPER_LENGTHS.get(size, 0) for size in sizes.tolist()]) / np.bincount(sizes)[sizes]
    ratios = {metric: results.ratio(metric) for metric in METRICS}
    return {metric: float(weights @ above / (weights @ below)) for metric, (above, below) in ratios.items()}


def report(results: Results) -> dict[str, Any]:
    categories = grouped(results, "category")
    return {
        "documents": len(results),
        "metrics": results.metrics(),
        "intervals": intervals(results),
        "weighted": weighted(results),
        "by_length": grouped(results, "sentences"),
        "by_category": categories if any(row["category"] for row in categories) else [],
    } | ({"harder": rows} if (rows := harder(results)) else {})
