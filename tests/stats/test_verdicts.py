"""The paired test, proved on simulated ablations."""

import numpy as np
import pytest
from scipy import stats

from cohlab.platform.stats.intervals import Difference, holm
from cohlab.platform.stats.power import seeds_for_significance

REPEATS = 1000
# Seeds, documents, and the spread of a difference from seed to seed, document to document, and cell to cell.
WORLDS = [
    (10, 100, 0.02, 0.1, 0.2),
    (10, 100, 0.05, 0.0, 0.1),
    (10, 100, 0.0, 0.2, 0.1),
    (10, 10, 0.0, 0.0, 0.2),
    (3, 500, 0.01, 0.1, 0.2),
    (2, 50, 0.05, 0.1, 0.2),
]


def simulated(seeds, documents, by_seed, by_document, noise, effect=0.0):
    random = np.random.default_rng(seeds * documents)
    for _ in range(REPEATS):
        table = random.normal(0, by_seed, (seeds, 1)) + random.normal(0, by_document, documents)
        yield Difference.of(effect + table + random.normal(0, noise, table.shape), np.ones(documents))


@pytest.mark.parametrize("world", WORLDS)
def test_false_alarms_and_coverage(world):
    assert np.mean([each.p < 0.05 for each in simulated(*world)]) < 0.065
    assert 0.935 < np.mean([each.interval[0] < 0.3 < each.interval[1] for each in simulated(*world, 0.3)]) < 0.999


@pytest.mark.parametrize("world", WORLDS[:3])
def test_the_detectable_effect_is_found_four_times_in_five(world):
    effect = np.median([each.detectable(1) for each in simulated(*world)])
    assert np.mean([each.p < 0.05 and each.delta > 0 for each in simulated(*world, effect)]) == pytest.approx(
        0.8, abs=0.07
    )


def test_skewed_counts_of_won_pairs_with_several_comparisons():
    random, alarms = np.random.default_rng(0), []
    for _ in range(300):
        pairs = random.choice([1, 5, 20], 100, p=[0.05, 0.1, 0.85])
        ease = random.normal(2.5, 2, 100)
        wins = [
            random.binomial(
                pairs, stats.logistic.cdf(ease + random.normal(0, 0.7, 100) + random.normal(0, 0.2, (5, 1)))
            )
            for _ in range(5)
        ]
        alarms.append(min(holm([Difference.of(each - wins[0], pairs).p for each in wins[1:]])) < 0.05)
    assert np.mean(alarms) < 0.065


def test_with_one_source_of_variation_it_is_the_paired_t_test():
    values = np.random.default_rng(0).normal(0.3, 1, 12)
    for table in (np.tile(values, (5, 1)), np.tile(values, (5, 1)).T):
        found, expected = Difference.of(table, np.ones(table.shape[1])), stats.ttest_1samp(values, 0)
        assert found.p == pytest.approx(expected.pvalue)
        assert found.interval == pytest.approx(expected.confidence_interval())


def test_one_seed_gives_the_paired_t_test_over_documents():
    values = np.random.default_rng(0).normal(0.3, 1, 12)
    found = Difference.of(values[None], np.ones(12))
    assert found.interval == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert found.p_beyond(2) == pytest.approx(stats.ttest_1samp(values, 2, alternative="less").pvalue)


def test_identical_results():
    found = Difference.of(np.zeros((3, 7)), np.ones(7))
    assert (found.p, found.interval, found.detectable(1)) == (1, [0, 0], None)


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
    assert (seeds_for_significance(1), seeds_for_significance(7)) == (6, 9)
