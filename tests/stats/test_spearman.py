"""Spearman's rho as a mean of parts, and the verdicts on a difference of two, against known answers."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from cohlab.platform.corpus.records import Judgement, Record
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.report import estimate, paired_difference
from cohlab.platform.stats.intervals import Estimate
from cohlab.platform.stats.scales import CORRELATION
from cohlab.platform.stats.spearman import spearman, spearman_parts
from cohlab.platform.stats.verdicts import judge_one


def draw(random, count, *strengths):
    """Return ratings in a few levels, and a measure of each strength. The measures share half of their noise."""
    quality, shared = random.normal(size=(2, count))
    noises = (shared + random.normal(size=(len(strengths), count))) / np.sqrt(2)
    return quality.round(), *(s * quality + np.sqrt(1 - s**2) * n for s, n in zip(strengths, noises, strict=True))


def results_of(scores, ratings, groups=None):
    groups = [None] * len(ratings) if groups is None else map(str, groups)
    judgements = [Judgement(rating, group) for rating, group in zip(ratings, groups, strict=True)]
    return Results.of_scores([Record(str(n), ["A."], "", judgement=j) for n, j in enumerate(judgements)], scores)


def test_the_parts_average_to_rho_and_spread_as_the_jackknife_does():
    ratings, measure = draw(np.random.default_rng(0), 300, 0.6)
    parts = spearman_parts(measure, ratings)
    assert parts.mean() == pytest.approx(spearmanr(measure, ratings).statistic)
    left_out = np.array([spearman(np.delete(measure, n), np.delete(ratings, n)) for n in range(300)])
    assert parts - parts.mean() == pytest.approx(299 * (left_out.mean() - left_out), abs=0.06)


@pytest.mark.parametrize("count", [10, 21, 200])
def test_the_interval_of_a_difference_covers_the_truth(count):
    random = np.random.default_rng(0)
    ratings, first, second = draw(random, 100_000, 0.6, 0.3)
    truth = spearman(first, ratings) - spearman(second, ratings)
    covered = []
    for _ in range(300):
        ratings, first, second = draw(random, count, 0.6, 0.3)
        parts = spearman_parts(first, ratings) - spearman_parts(second, ratings)
        low, high = Estimate.of(parts, np.ones(count), CORRELATION.of_contrast([1, -1])).interval()
        covered.append(low <= truth <= high)
    assert np.mean(covered) >= 0.93
    assert count < 200 or np.mean(covered) <= 0.98


@pytest.mark.parametrize("groups", [None, np.arange(800) % 100])
def test_a_planted_difference_is_found_and_a_planted_nothing_is_not(groups):
    ratings, *measures = draw(np.random.default_rng(1), 800, 0.3, 0.3, 0.55)
    baseline, twin, better = (results_of(measure, ratings, groups) for measure in measures)
    verdicts = [judge_one(paired_difference([system], [baseline], "spearman"), 0.01) for system in (twin, better)]
    assert [finding.verdict for finding in verdicts] == ["cannot tell", "higher"]
    assert verdicts[1].difference.value == pytest.approx(better.value("spearman") - baseline.value("spearman"))


def test_groups_are_the_units_however_many_texts_they_hold():
    """The measure agrees in half of the groups, and disagrees in the others. More texts cannot narrow that."""
    groups = np.repeat(np.arange(20), 50)
    ratings = np.arange(1000.0)
    mean = estimate([results_of(ratings * (-1) ** groups, ratings, groups)], "spearman")
    assert (mean.value, mean.units) == pytest.approx((0, 20))
    assert mean.interval()[1] > 0.45


def test_models_of_several_folds_are_not_taken_to_share_a_scale():
    ratings = np.arange(20.0) % 10
    whole = results_of(ratings + 100 * (np.arange(20) >= 10), ratings)
    folds = [whole.where(np.arange(20) < 10), whole.where(np.arange(20) >= 10)]
    assert whole.value("spearman") < 0.6
    assert Results.of_several_models(folds).value("spearman") == pytest.approx(1)


def test_a_text_without_a_score_is_ranked_in_the_middle():
    assert results_of([1, None, 3], [1, 2, 3]).value("spearman") == pytest.approx(1)
    assert results_of([1, None, 3], [2, 3, 1]).value("spearman") == pytest.approx(-0.5)
