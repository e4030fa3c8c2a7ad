"""Sum up per-document results: overall with intervals, by length, by category, and weighted."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.evaluation.metrics import SCALES, Results
from cohlab.platform.stats.intervals import Estimate
from cohlab.platform.stats.scales import RATE

# Test abstracts of "Context is Key" by their number of sentences, from its authors' stored predictions.
PAPER_LENGTHS = {2: 10205, 3: 17492, 4: 20343, 5: 17862, 6: 14047, 7: 10147, 8: 7287, 9: 5091, 10: 3404}
# The published scores of "Context is Key" cover all 110,615 of its test abstracts, of which 4,737 are longer than any
# in `PAPER_LENGTHS`. Long abstracts score lowest, so a weighting that left them out would favour us.
LONG = max(PAPER_LENGTHS) + 1  # sentences; documents of this many or more are one stratum
PAPER_STRATA = PAPER_LENGTHS | {LONG: 4737}


def report(results: Results) -> dict[str, Any]:
    """Return all that is reported of one model's results."""
    categories = breakdown(results, "category")
    summary = {
        "documents": len(results),
        "metrics": results.metrics(),
        "intervals": intervals(results),
        "weighted": weighted(results),
        "by_length": breakdown(results, "sentences"),
        "by_category": categories if any(row["category"] for row in categories) else [],
    }
    if harder_tests := _harder_tests(results):
        summary["harder"] = harder_tests
    return summary


def estimate(seeds: Sequence[Results], metric: str, weights: NDArray[np.float64] | float = 1.0) -> Estimate:
    """Return a metric's mean over the seeds of one system. All are scored on the same documents, with `weights`."""
    numerators = np.array([results.ratio(metric)[0] for results in seeds])
    _, denominators = seeds[0].ratio(metric)
    return Estimate.of(numerators * weights, denominators * weights, SCALES[metric], seeds[0].groups())


def paired_difference(system: Sequence[Results], baseline: Sequence[Results], metric: str) -> Estimate:
    """Return `system` minus `baseline`, paired by seed and document. A single result meets each seed of the other."""
    system_numerators = [results.ratio(metric)[0] for results in system]
    baseline_numerators = [results.ratio(metric)[0] for results in baseline]
    differences = np.subtract(system_numerators, baseline_numerators)
    _, denominators = baseline[0].ratio(metric)
    return Estimate.of(differences, denominators, SCALES[metric].of_contrast([1, -1]), baseline[0].groups())


def intervals(results: Results) -> dict[str, list[float]]:
    """Return each metric's 95% interval. Its units are documents or their groups, never pairs or sentences."""
    return {metric: estimate([results], metric).interval() for metric in results.available}


def over_seeds(seeds: Sequence[Results]) -> dict[str, Any]:
    """Return each metric's mean over the seeds, with its 95% interval over seeds and documents."""
    estimates = {metric: estimate(seeds, metric) for metric in seeds[0].available}
    weighted_scores = list(filter(None, map(weighted, seeds)))
    weighted_means = None
    if weighted_scores:
        weighted_means = {metric: fmean(scores[metric] for scores in weighted_scores) for metric in estimates}
    return {
        "documents": len(seeds[0]),
        "seeds": len(seeds),
        "metrics": {metric: mean.value for metric, mean in estimates.items()},
        "intervals": {metric: mean.interval() for metric, mean in estimates.items()},
        "weighted": weighted_means,
    }


def breakdown(results: Results, column: str) -> list[dict[str, Any]]:
    """Return the metrics for each value of a column, such as each length; none for judged texts, which are compared."""
    if results.are_judged:
        return []
    values = results.column(column)
    rows = []
    for value in np.unique(values).tolist():
        part = results.where(values == value)
        rows.append({column: value, "documents": len(part), **part.metrics()})
    return rows


def stratum_weights(results: Results) -> NDArray[np.float64] | None:
    """Return document weights that give each stratum of lengths its share in the paper; None if a stratum is empty."""
    strata = np.minimum(results.column("sentences"), LONG).tolist()
    counts = Counter(strata)
    if results.are_judged or not PAPER_STRATA.keys() <= counts.keys():
        return None
    return np.array([PAPER_STRATA.get(stratum, 0) / counts[stratum] for stratum in strata])


def weighted(results: Results) -> dict[str, float] | None:
    """Return the metrics if lengths were distributed as in the paper; None unless all its lengths occur."""
    weights = stratum_weights(results)
    if weights is None:
        return None
    scores: dict[str, float] = {}
    for metric in results.available:
        numerators, denominators = results.ratio(metric)
        scores[metric] = float(weights @ numerators / (weights @ denominators))
    return scores


def _harder_tests(results: Results) -> list[dict[str, Any]]:
    """Return a row for each harder test that was run. If no document is long enough, it has no accuracy."""
    tests = [name.removesuffix("_pairs") for name in results.table.column_names if name.endswith("_pairs")]
    rows = []
    for test in tests:
        tested = results.where(results.column(f"{test}_pairs") > 0)
        wins = tested.column(f"{test}_wins")
        pairs = tested.column(f"{test}_pairs")
        rows.append(
            {
                "test": test,
                "accuracy": float(wins.sum() / pairs.sum()) if len(tested) else None,
                "interval": Estimate.of(wins, pairs, RATE, tested.groups()).interval() if len(tested) else None,
                "documents": len(tested),
                "pairs": int(pairs.sum()),
                "too_short": len(results) - len(tested),
            }
        )
    return rows
