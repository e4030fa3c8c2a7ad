"""Sum up per-document results: overall with intervals, by length, by category, and weighted."""

from typing import Any

import numpy as np

from cohlab.platform.evaluation.metrics import METRICS, Results

RESAMPLES = 2000
# Test abstracts of "Context is Key" by their number of sentences, from its authors' stored predictions.
PAPER_LENGTHS = {2: 10205, 3: 17492, 4: 20343, 5: 17862, 6: 14047, 7: 10147, 8: 7287, 9: 5091, 10: 3404}


def intervals(results: Results) -> dict[str, list[float]]:
    """95% percentile bootstrap intervals. Documents are resampled, never pairs or sentences."""
    parts = np.array([results.ratio(metric) for metric in METRICS])  # [metrics, 2, documents]
    random, count = np.random.default_rng(0), len(results)
    draws = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
    sums = np.array([parts @ draw for draw in draws])
    bounds = np.quantile(sums[..., 0] / sums[..., 1], [0.025, 0.975], axis=0)
    return dict(zip(METRICS, bounds.T.tolist(), strict=True))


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
    }
