"""Coverage and width of the intervals. benchmarks/interval_coverage.py is the long version."""

import numpy as np
import pyarrow as pa
import pytest
from interval_coverage import POPULATIONS, RATINGS, SIZES, correlation_coverage, covered, rate_coverage
from scipy import stats

from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.report import estimate
from cohlab.platform.stats.intervals import Estimate
from cohlab.platform.stats.scales import CORRELATION, RATE

LEAST_COVERAGE = 0.93


@pytest.mark.parametrize("documents", SIZES)
def test_every_rate_is_covered(documents):
    assert rate_coverage(documents, np.linspace(0, 1, 1001)).min() >= LEAST_COVERAGE


@pytest.mark.parametrize("documents", SIZES)
@pytest.mark.parametrize("name", POPULATIONS)
def test_scores_and_differences_are_covered_within_their_scale(name, documents):
    population = POPULATIONS[name]
    intervals = population.intervals(documents, repeats=500)
    assert covered(intervals, population.truth) >= LEAST_COVERAGE
    assert population.scale.low <= intervals.min() < intervals.max() <= population.scale.high


@pytest.mark.parametrize("documents", SIZES)
@pytest.mark.parametrize("name", RATINGS)
def test_correlations_are_covered(name, documents):
    assert min(correlation_coverage(*RATINGS[name], documents, repeats=200)) >= LEAST_COVERAGE


def test_no_success_in_21_leaves_room_for_the_rule_of_three():
    assert Estimate.of(np.zeros(21), np.ones(21), RATE).interval() == pytest.approx([0, 1 - 0.05 ** (1 / 21)])
    assert Estimate.of(np.ones(21), np.ones(21), RATE).interval() == pytest.approx([0.05 ** (1 / 21), 1])


@pytest.mark.parametrize("name", ["tau, skewed", "difference, rare gains"])
def test_on_many_documents_it_is_as_narrow_as_the_normal_interval(name):
    population = POPULATIONS[name]
    variance = np.average(np.square(np.subtract(population.scores, population.truth)), weights=population.shares)
    width = np.diff(population.intervals(5000, repeats=20)).mean()
    assert width == pytest.approx(2 * 1.96 * np.sqrt(variance / 5000), rel=0.05)


def test_symmetric_scores_get_the_t_interval():
    scores = np.linspace(-0.6, 1, 30)
    expected = stats.ttest_1samp(scores, 0)
    for table in (scores, np.tile(scores, (5, 1))):
        mean = Estimate.of(table, np.ones(30), CORRELATION)
        assert mean.interval() == pytest.approx(expected.confidence_interval())
        assert mean.p_value() == pytest.approx(expected.pvalue)


def test_copies_in_a_group_add_no_certainty():
    taus = np.random.default_rng(0).uniform(-0.5, 1, 40)
    copies = pa.table({"tau": np.repeat(taus, 5), "group": np.repeat(np.arange(40), 5).astype(str)})
    once, grouped, ungrouped = (
        estimate([Results(table)], "tau").interval() for table in (pa.table({"tau": taus}), copies, copies.select([0]))
    )
    assert grouped == pytest.approx(once)
    assert np.ptp(ungrouped) < np.ptp(once) / 2


def test_one_document_or_one_group_shows_nothing():
    assert Estimate.of([0.5], [1], RATE).interval() == [0, 1]
    one_group = Estimate.of([0.5, 0.6, 0.7], np.ones(3), RATE, groups=np.zeros(3, int))
    assert (one_group.interval(), one_group.p_value()) == ([0, 1], 1)
