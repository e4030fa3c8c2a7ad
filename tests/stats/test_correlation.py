"""Rank correlations and their intervals, against known answers."""

import numpy as np
import pyarrow as pa
import pytest

from cohlab.platform.evaluation.agreement_metrics import rows_by_label
from cohlab.platform.stats import correlation
from cohlab.platform.stats.correlation import mean_of_groups, overall, within_groups


def rows_by_group(labels):
    return rows_by_label(pa.array(list(labels)))


def normal_pair(rho, count, seed=0):
    return np.random.default_rng(seed).multivariate_normal([0, 0], [[1, rho], [rho, 1]], count).T


def test_the_coefficients_of_a_worked_example_with_ties():
    # Ranks 1 2 3 4 against 1.5 1.5 4 3; of 6 pairs 4 agree, 1 disagrees and 1 is tied.
    found = overall(np.array([-9.0, 0.1, 0.2, 70]), np.array([1.0, 1, 5, 2]))
    assert (found["spearman"], found["kendall"]) == pytest.approx((3.5 / np.sqrt(5 * 4.5), 3 / np.sqrt(6 * 5)))


def test_a_planted_correlation_is_found():
    found = overall(*normal_pair(0.6, 500))
    assert 0.45 < found["ci"][0] < 6 / np.pi * np.arcsin(0.3) < found["ci"][1] < 0.7
    assert 0.3 < found["kendall_ci"][0] < 2 / np.pi * np.arcsin(0.6) < found["kendall_ci"][1] < 0.5


@pytest.mark.parametrize("most_compared", [400, 100])
def test_a_planted_nothing_has_the_interval_of_theory(most_compared, monkeypatch):
    monkeypatch.setattr(correlation, "MAX_COMPARED", most_compared)
    found = overall(*normal_pair(0, 400))
    assert found["ci"][0] < 0 < found["ci"][1]
    assert np.ptp(found["ci"]) == pytest.approx(2 * 1.96 / np.sqrt(399), rel=0.12)
    assert np.ptp(found["kendall_ci"]) == pytest.approx(2 * 1.96 * np.sqrt(2 * 805 / (9 * 400 * 399)), rel=0.12)


def test_what_groups_share_does_not_count_within_them():
    labels = np.arange(400) % 40
    measure, ratings = normal_pair(0, 400) + labels
    found = within_groups(measure, ratings, rows_by_group(labels))
    assert overall(measure, ratings)["ci"][0] > 0.95
    assert -0.25 < found["ci"][0] < 0 < found["ci"][1] < 0.25


def test_groups_count_the_same_and_are_resampled_whole():
    """Half agree perfectly and half, which are larger, disagree: documents within them would show no spread."""
    labels = np.repeat(np.arange(100), [2, 9] * 50)
    measure = np.arange(len(labels), dtype=float)
    found = within_groups(measure, measure * (-1.0) ** labels, rows_by_group(labels))
    assert (found["spearman"], found["kendall"]) == pytest.approx((0, 0))
    assert found["ci"] == pytest.approx([-0.2, 0.2], abs=0.03)


def test_a_measure_that_ties_a_whole_group_gets_nothing_for_it():
    found = within_groups(np.array([1.0, 2, 7, 7]), np.array([1.0, 2, 1, 2]), rows_by_group("aabb"))
    assert found["spearman"] == pytest.approx(0.5)


def test_the_interval_of_few_groups_covers_the_truth():
    samples = np.random.default_rng(0).normal(0.2, 0.4, (600, 10, 2)).clip(-0.6, 1)
    intervals = [mean_of_groups(coefficients)["ci"] for coefficients in samples]
    assert 0.93 <= np.mean([low <= 0.2 <= high for low, high in intervals]) <= 0.99


@pytest.mark.parametrize("count", [3, 10, 200])
def test_a_perfect_correlation_is_not_certain(count):
    values = np.arange(count, dtype=float)
    for result in (overall(values, values), mean_of_groups(np.ones((count, 2)))):
        for low, high in (result["ci"], result["kendall_ci"]):
            assert -1 <= low < 1 - 1 / count
            assert high == pytest.approx(1)


def test_the_jackknife_equals_leaving_each_document_out():
    measure, ratings = normal_pair(0.6, 15).round()
    left_out = np.array([correlation._coefficients(np.delete(measure, n), np.delete(ratings, n)) for n in range(15)])
    assert correlation._jackknife_variance(measure, ratings) == pytest.approx(14 * left_out[:, 1].var())
