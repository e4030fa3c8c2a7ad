"""Sum up per-document results: overall with intervals, by length, by category, and weighted."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.evaluation.metrics import METRICS, SCALES, Results
from cohlab.platform.stats.intervals import Estimate
from cohlab.platform.stats.scales import RATE

# Test abstracts of "Context is Key" by their number of sentences, from its authors' stored predictions.
PAPER_LENGTHS = {2: 10205, 3: 17492, 4: 20343, 5: 17862, 6: 14047, 7: 10147, 8: 7287, 9: 5091, 10: 3404}


def estimate(seeds: Sequence[Results], metric: str, weights: NDArray[np.float64] | float = 1.0) -> Estimate:
    """Return a metric's mean over the runs of one system on the same documents, each with its weight."""
    numerators = np.array([results.ratio(metric)[0] for results in seeds])
    _, denominators = seeds[0].ratio(metric)
    return Estimate.of(numerators * weights, denominators * weights, SCALES[metric], seeds[0].groups())


def intervals(results: Results) -> dict[str, list[float]]:
    """Return each metric's 95% interval. Its units are documents or their groups, never pairs or sentences."""
    return {metric: estimate([results], metric).interval() for metric in METRICS}


def over_seeds(seeds: Sequence[Results]) -> dict[str, Any]:
    """Return each metric's mean over the seeds, with its 95% interval over seeds and documents."""
    estimates = {metric: estimate(seeds, metric) for metric in METRICS}
    weighted_scores = [scores for results in seeds if (scores := weighted(results))]
    weighted_means = None
    if weighted_scores:
        weighted_means = {metric: fmean(scores[metric] for scores in weighted_scores) for metric in METRICS}
    return {
        "documents": len(seeds[0]),
        "seeds": len(seeds),
        "metrics": {metric: mean.value for metric, mean in estimates.items()},
        "intervals": {metric: mean.interval() for metric, mean in estimates.items()},
        "weighted": weighted_means,
    }


def harder(results: Results) -> list[dict[str, Any]]:
    """Return a row for each test of harder.py that was run. If no document is long enough, it has no accuracy."""
    rows = []
    for test in (name.removesuffix("_pairs") for name in results.table.column_names if name.endswith("_pairs")):
        taking = results.where(results.column(f"{test}_pairs") > 0)
        wins, pairs = taking.column(f"{test}_wins"), taking.column(f"{test}_pairs")
        rows.append(
            {
                "test": test,
                "accuracy": float(wins.sum() / pairs.sum()) if len(taking) else None,
                "interval": Estimate.of(wins, pairs, RATE, taking.groups()).interval() if len(taking) else None,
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


def length_weights(results: Results) -> NDArray[np.float64] | None:
    """Return the documents' weights that give each length its share in the paper; None unless all its lengths occur."""
    sizes = results.column("sentences")
    if not set(PAPER_LENGTHS) <= set(sizes.tolist()):
        return None
    return np.asarray(np.array([PAPER_LENGTHS.get(size, 0) for size in sizes.tolist()]) / np.bincount(sizes)[sizes])


def weighted(results: Results) -> dict[str, float] | None:
    """Return the metrics if lengths were distributed as in the paper; None unless all its lengths occur."""
    if (weights := length_weights(results)) is None:
        return None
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
