"""Simulate how often each kind of 95% interval covers the truth, and how wide it is.

    python benchmarks/interval_coverage.py [REPEATS]

cohlab's code computes the intervals. Only the scores are simulated.
"""

import sys
from dataclasses import dataclass

import numpy as np
from scipy import stats

from cohlab.platform.stats.correlation import overall
from cohlab.platform.stats.intervals import Estimate
from cohlab.platform.stats.scales import CORRELATION, RATE, Scale

SIZES = (10, 21, 200)  # documents, or groups of them
RATE_DIFFERENCE = RATE.of_contrast([1, -1])
TAU_DIFFERENCE = CORRELATION.of_contrast([1, -1])


@dataclass(frozen=True)
class Population:
    """The kinds of document in a corpus: each has a score, a share of the documents, and a weight in the metric."""

    scale: Scale
    scores: tuple[float, ...]
    shares: tuple[float, ...]
    weights: tuple[float, ...] | float = 1.0
    seeds: int = 1
    seed_noise: float = 0.0  # standard deviation of a seed's effect on all documents
    cell_noise: float = 0.0  # the same for its effect on one document
    copies: tuple[int, ...] = (1,)  # the sizes of groups of documents that all have the same score

    @property
    def truth(self):
        """The metric's value on the whole population."""
        return np.average(self.scores, weights=np.multiply(self.shares, self.weights))

    def intervals(self, units, repeats):
        """Draw `repeats` samples of this many independent documents or groups, and return their intervals."""
        random = np.random.default_rng(units)
        kinds = random.choice(len(self.scores), (repeats, units), p=np.divide(self.shares, sum(self.shares)))
        scores = np.take(self.scores, kinds)[:, None] + random.normal(0, self.seed_noise, (repeats, self.seeds, 1))
        scores = scores + random.normal(0, self.cell_noise, scores.shape)  # [repeats, seeds, units]
        weights = np.broadcast_to(self.weights, len(self.scores))[kinds]
        groups = np.repeat(np.arange(units), np.resize(self.copies, units))
        intervals = []
        for sample_scores, sample_weights in zip(scores, weights, strict=True):
            numerators = (sample_scores * sample_weights)[:, groups]
            intervals.append(Estimate.of(numerators, sample_weights[groups], self.scale, groups).interval())
        return np.array(intervals)


POPULATIONS = {
    "tau, spread out": Population(CORRELATION, (-0.4, 0, 0.2, 0.4, 0.6, 0.8, 1), (1, 2, 3, 5, 5, 3, 2)),
    "tau, skewed": Population(CORRELATION, (1, 0.8, 0.33, -0.33, -1), (60, 20, 10, 5, 5)),
    "tau, rarely reversed": Population(CORRELATION, (1, -1), (92, 8)),
    "pooled, near 1": Population(RATE, (1, 0.95, 0.5, 0, 1), (70, 12, 5, 3, 10), (20, 20, 20, 20, 1)),
    "pooled, long is worse": Population(RATE, (1, 0.5, 0.3, 0.1), (30, 40, 22, 8), (2, 5, 8, 20)),
    "groups of copies": Population(RATE, (0, 0.5, 1), (1, 1, 2), copies=(1, 1, 2, 8)),
    "difference, rare gains": Population(RATE_DIFFERENCE, (0, 0.5), (936, 64)),
    "difference, rare both ways": Population(RATE_DIFFERENCE, (0, 1, -1), (90, 7, 3)),
    "difference, small gains and rare losses": Population(RATE_DIFFERENCE, (0, 0.05, -1), (60, 32, 8)),
    "difference, rare reversals": Population(TAU_DIFFERENCE, (0, 2), (91, 9)),
    "difference, over seeds": Population(
        TAU_DIFFERENCE, (0, 0.3, -0.3, 1), (50, 25, 20, 5), seeds=3, seed_noise=0.02, cell_noise=0.15
    ),
}


def covered(intervals, truth):
    """Return the share of the intervals that contain the truth."""
    return float(np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])))


def rate_coverage(documents, rates):
    """Return the exact coverage at each true rate, from the binomial distribution."""
    counts = np.arange(documents + 1)
    estimates = [Estimate.of(np.arange(documents) < count, np.ones(documents), RATE) for count in counts]
    low, high = np.transpose([estimate.interval() for estimate in estimates])
    rates = np.asarray(rates)[:, None]
    is_covered = (low <= rates) & (rates <= high)  # [rates, counts]
    return stats.binom.pmf(counts, documents, rates).sum(axis=1, where=is_covered)


def draw_ratings(random, shape, correlation, cuts):
    """Draw a measure and ratings. With `cuts`, the ratings are the few levels between them."""
    measure, noise = random.normal(size=(2, *shape))
    ratings = correlation * measure + np.sqrt(1 - correlation**2) * noise
    if cuts:
        ratings = np.digitize(ratings, cuts).astype(float)
    return measure, ratings


# Kinds of ratings: their correlation with the measure, and where they are cut into levels.
RATINGS = {
    "unrelated": (0, ()),
    "close": (0.95, ()),
    "five levels": (0.6, (-1.5, -0.5, 0.5, 1.5)),
    "two levels": (0.8, (0.5,)),
}


def correlation_coverage(correlation, cuts, documents, repeats):
    """Return the coverage of Spearman's rho and of Kendall's tau-b."""
    random = np.random.default_rng(documents)
    population = draw_ratings(random, (200_000,), correlation, cuts)
    samples = zip(*draw_ratings(random, (repeats, documents), correlation, cuts), strict=True)
    results = [overall(measure, ratings) for measure, ratings in samples]
    return (
        covered(np.array([result["ci"] for result in results]), stats.spearmanr(*population).statistic),
        covered(np.array([result["kendall_ci"] for result in results]), stats.kendalltau(*population).statistic),
    )


def print_row(name, cells):
    """Print one row of a Markdown table."""
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    """Print the coverage of each kind of interval at each sample size."""
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    print_row("coverage (mean width)", [f"{size} documents" for size in SIZES])
    rates = np.linspace(0, 1, 2001)
    print_row("a rate, at its worst", [f"{rate_coverage(size, rates).min():.1%}" for size in SIZES])
    for name, population in POPULATIONS.items():
        cells = []
        for size in SIZES:
            intervals = population.intervals(size, repeats)
            cells.append(f"{covered(intervals, population.truth):.1%} ({np.diff(intervals).mean():.3f})")
        print_row(name, cells)
    for name, (correlation, cuts) in RATINGS.items():
        coverages = [correlation_coverage(correlation, cuts, size, repeats) for size in SIZES]
        print_row(f"rho and tau-b, ratings: {name}", [f"{rho:.1%}, {tau:.1%}" for rho, tau in coverages])


if __name__ == "__main__":
    main()
