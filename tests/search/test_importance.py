"""Planted effects are found, and planted nothings are not."""

import numpy as np
import pytest

from cohlab.models.dcm import DcmConfig
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.search.importance import importance
from cohlab.platform.search.sampler import Sampler
from cohlab.platform.search.space import Space
from cohlab.platform.search.trial_record import Goal, TrialRecord

GOAL = Goal("tau")
ENTRIES = {
    "similarity": ["true", "false"],
    "dropout": "interval(0, 0.5)",
    "learning_rate": "tag(log, interval(1e-4, 1e-2))",
    "filters": {"values": ["8", "16", "32"], "when": {"similarity": "true"}},
}
SPACE = Space.build(DcmConfig(), "tau", ENTRIES, {})


def trials(score, count=24, seed=0, noise=0.01):
    sampler, random = Sampler(SPACE, SearchSettings(sampler="random", seed=seed), GOAL), np.random.default_rng(seed)
    drawn = [sampler.suggest(number) for number in range(count)]
    return [
        TrialRecord(number, each, "complete", metrics={"tau": score(each) + random.normal(0, noise)})
        for number, each in enumerate(drawn)
    ]


@pytest.mark.parametrize(
    ("field", "score"),
    [
        ("similarity", lambda params: 0.2 * params["similarity"]),
        ("learning_rate", lambda params: -0.3 * (np.log10(params["learning_rate"]) + 3) ** 2),
        ("filters", lambda params: 0.2 * np.log2(params.get("filters", 16) / 16)),
    ],
)
def test_the_field_that_decides_gets_the_share(field, score):
    found = [importance(trials(score, seed=seed), SPACE, GOAL).shares for seed in range(20)]
    assert np.median([each[field] for each in found]) > 0.9
    assert all(next(iter(each)) == field for each in found)
    assert max(each["dropout"] for each in found) < 0.05


def test_an_interaction_counts_for_both_of_its_fields():
    """Dropout only matters with the switch on: the true total effects are 4/5 and 2/5."""

    def score(params):
        return params["similarity"] * params["dropout"] * 2

    found = [importance(trials(score, 40, seed), SPACE, GOAL).shares for seed in range(20)]
    medians = [np.median([each[name] for each in found]) for name in ("similarity", "dropout", "learning_rate")]
    assert medians == pytest.approx([0.8, 0.4, 0], abs=0.07)


def test_noise_is_explained_by_nothing():
    found = [importance(trials(lambda params: 0, seed=seed), SPACE, GOAL) for seed in range(60)]
    assert np.mean([share for each in found for share in each.shares.values()]) < 0.05
    assert np.mean([low > 0 for each in found for low, _ in each.intervals.values()]) < 0.05


def test_intervals_cover_a_known_share():
    """A switch of 0.2 has a variance of 0.01, as has the noise."""
    found = [
        importance(trials(lambda params: 0.2 * params["similarity"], 40, seed, 0.1), SPACE, GOAL) for seed in range(60)
    ]
    assert np.mean([low <= 0.5 <= high for low, high in (each.intervals["similarity"] for each in found)]) >= 0.9


def test_being_pruned_is_not_taken_for_an_effect():
    """Every curve rises alike, and the trials of a high dropout happen to have been cut short."""
    found = trials(lambda params: 0.05 * params["similarity"], 40, noise=0.002)
    for each in found:
        each.curve = {1: each.metrics["tau"] - 0.3, 2: each.metrics["tau"]}
        if each.params["dropout"] > 0.25:
            each.state, each.metrics, each.curve = "pruned", {}, {1: each.curve[1]}
    shares = importance(found, SPACE, GOAL).shares
    assert shares["similarity"] > 0.9
    assert shares["dropout"] < 0.02


def test_too_few_trials_or_equal_scores_show_nothing():
    assert importance(trials(lambda params: params["dropout"], count=9), SPACE, GOAL) is None
    assert importance(trials(lambda params: 0.5, noise=0), SPACE, GOAL) is None


def test_what_sets_a_few_trials_of_a_branch_apart_goes_to_no_other_field():
    """Only `filters` tells the four apart, and they are too few for it."""

    def score(params):
        return 0.2 * params["similarity"] + 0.1 * np.log2(params.get("filters", 16) / 16)

    for seed in range(30):
        drawn = trials(score, 80, seed, noise=0.002)
        on, off = ([each for each in drawn if each.params["similarity"] == side] for side in (True, False))
        found = importance([*on[:4], *off[:20]], SPACE, GOAL)
        assert (found.rare_fields, "filters" in found.shares) == (["filters"], False)
        assert max(found.shares["dropout"], found.shares["learning_rate"]) < 0.01
        assert found.unexplained == pytest.approx(1 - found.shares["similarity"], abs=0.01)
        assert importance([*on[:9], *off[:15]], SPACE, GOAL).rare_fields == []


def test_an_interaction_is_found_beside_such_a_branch():
    def score(params):
        return params["dropout"] * (np.log10(params["learning_rate"]) + 3)

    drawn = trials(score, 80, noise=0.002)
    on, off = ([each for each in drawn if each.params["similarity"] == side] for side in (True, False))
    found = importance([*on[:4], *off[:26]], SPACE, GOAL)
    assert found.rare_fields == ["filters"]
    assert found.shares["dropout"] > 0.1
    assert found.unexplained < 0.01
