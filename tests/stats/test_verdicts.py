"""Paired tests, verdicts and power, proved on simulated ablations."""

import json

import numpy as np
import pytest
from scipy import stats

from cohlab.platform.stats.intervals import Estimate
from cohlab.platform.stats.power import minimum_detectable_effect, sample_size_needed, seeds_for_significance
from cohlab.platform.stats.scales import RATE, Scale
from cohlab.platform.stats.verdicts import OPEN, discoveries, judge, judge_one, shown_interval, verdict_of

REPEATS = 500
DIFFERENCE = RATE.of_contrast([1, -1])
# Seeds, documents, and the spread of a difference from seed to seed, document to document, and cell to cell.
WORLDS = [
    (10, 400, 0.02, 0.1, 0.2),
    (10, 100, 0.1, 0.0, 0.1),
    (10, 100, 0.0, 0.2, 0.1),
    (10, 10, 0.0, 0.0, 0.2),
    (3, 500, 0.01, 0.1, 0.2),
    (2, 50, 0.05, 0.1, 0.2),
]


def difference(table):
    return Estimate.of(table, np.ones(np.shape(table)[-1]), DIFFERENCE)


def simulated(seeds, documents, by_seed, by_document, noise, effect=0.0, repeats=REPEATS):
    random = np.random.default_rng(seeds * documents)
    for _ in range(repeats):
        table = random.normal(0, by_seed, (seeds, 1)) + random.normal(0, by_document, documents)
        yield difference(effect + table + random.normal(0, noise, table.shape))


@pytest.mark.parametrize("world", WORLDS)
def test_a_planted_nothing_is_rarely_found(world):
    assert np.mean([verdict_of(sample.interval(), within=0) != OPEN for sample in simulated(*world)]) < 0.065


@pytest.mark.parametrize("world", WORLDS[:3])
def test_the_minimum_detectable_effect_is_found_four_times_in_five(world):
    effect = np.median([minimum_detectable_effect(sample, 0.05) for sample in simulated(*world, repeats=100)])
    assert np.mean([sample.interval()[0] > 0 for sample in simulated(*world, effect)]) == pytest.approx(0.8, abs=0.07)


def test_skewed_counts_of_won_pairs_with_several_comparisons():
    random, alarms = np.random.default_rng(0), []
    for _ in range(200):
        pairs = random.choice([1, 5, 20], 100, p=[0.05, 0.1, 0.85])
        ease = random.normal(2.5, 2, 100) + random.normal(0, 0.7, (5, 1, 100)) + random.normal(0, 0.2, (5, 5, 1))
        wins = random.binomial(pairs, stats.logistic.cdf(ease))
        findings = judge([Estimate.of(variant - wins[0], pairs, DIFFERENCE) for variant in wins[1:]], within=0)
        alarms.append(any(finding.verdict != OPEN for finding in findings))
    assert np.mean(alarms) < 0.065


def test_a_rare_real_difference_is_not_negligible_on_few_documents():
    """The true difference is .032, and a quarter of the samples have no document that shows it."""
    samples = 0.5 * (np.random.default_rng(0).random((100, 21)) < 0.064)
    assert sum(not sample.any() for sample in samples) > 15
    assert {judge_one(difference(sample), within=0.01).verdict for sample in samples} <= {OPEN, "higher"}


def test_identical_results_are_negligible_only_on_enough_documents():
    few = judge_one(difference(np.zeros((3, 21))), within=0.01)
    assert (few.verdict, few.p) == (OPEN, 1)
    documents = sample_size_needed(few)["documents"]
    assert 300 <= documents < 400
    assert judge_one(difference(np.zeros((3, documents))), within=0.01).verdict == "negligible"


def test_tables_without_an_effect_rarely_show_an_interval_that_excludes_zero():
    samples = list(simulated(5, 200, 0.02, 0.1, 0.2, repeats=1500))
    tables = [judge(samples[start : start + 10], within=0.01) for start in range(0, len(samples), 10)]
    assert np.mean([any(np.prod(row.interval) > 0 for row in table) for table in tables]) <= 0.05


def test_the_shown_interval_the_p_value_and_the_verdict_agree():
    verdicts = set()
    for effect in np.linspace(-0.04, 0.04, 30):
        for finding in judge(list(simulated(5, 1000, 0.003, 0.02, 0.05, effect, repeats=10)), within=0.02):
            low, high = json.loads(shown_interval(finding.interval, 0.02).replace("+", ""))
            excludes_zero, negligible = low * high > 0, max(-low, high) < 0.02
            assert negligible == (finding.verdict == "negligible")
            assert (excludes_zero and not negligible) == (finding.verdict in ("helps", "hurts"))
            assert (np.prod(finding.interval) > 0) == (finding.p < 0.05)
            verdicts.add(finding.verdict)
    assert verdicts == {"helps", "hurts", "negligible", OPEN}


def test_rounding_does_not_hide_a_verdict():
    assert shown_interval([0.0002, 0.044], within=0.01) == "[+0.0002, +0.0440]"
    assert shown_interval([-0.00996, 0.004], within=0.01) == "[-0.00996, +0.00400]"
    assert shown_interval([-0.0312, 0.039], within=0.01) == "[-0.031, +0.039]"


@pytest.mark.parametrize(("seeds", "verdicts"), [(1, ["higher", "lower"]), (3, ["helps", "hurts"])])
def test_only_several_seeds_judge_a_method(seeds, verdicts):
    differences = [next(simulated(seeds, 200, 0.001, 0.1, 0.1, effect)) for effect in (0.2, -0.2)]
    assert [finding.verdict for finding in judge(differences, within=0.01)] == verdicts


def test_a_comparison_that_failed_still_counts_in_its_family():
    sample = next(simulated(*WORLDS[0]))
    finding, failed = judge([sample, None], within=0.01)
    assert (finding.interval, failed) == (sample.interval(0.025), None)


def test_of_many_estimates_only_the_planted_ones_are_discovered():
    values = np.random.default_rng(0).normal(0, 0.1, (300, 30))
    values[:3] += 0.2
    estimates = [Estimate.of(row, np.ones(30), Scale(-1, 1, surprise=0.2)) for row in values]
    assert sum(np.prod(estimate.interval()) > 0 for estimate in estimates[3:]) > 5
    assert list(discoveries(estimates)) == [0, 1, 2]
    assert discoveries(estimates[3:]) == {}


def test_seeds_for_significance():
    assert (seeds_for_significance(1), seeds_for_significance(7)) == (6, 9)
