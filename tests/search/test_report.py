"""What a study's report says of its winner, and what its plots and appendix show."""

from dataclasses import replace

import pytest
import toy

from cohlab.platform.execution.resources import Resources
from cohlab.platform.reports import study_plots
from cohlab.platform.search.appendix_facts import tuning_without_search
from cohlab.platform.search.report import learning_curves
from cohlab.platform.search.trial_record import Goal, TrialRecord
from cohlab.platform.search.winning_reasons import winning_reasons

WINNER = TrialRecord(0, {}, "complete", metrics={"tau": 0.4}, cost=10)


def reasons(rival, means=None, max_cost=None):
    goal = Goal("tau", "parameters", max_cost)
    return " ".join(winning_reasons(WINNER, [WINNER, rival], goal, "dev tau", means or {}, "3 seeds"))


def complete(score, cost=10):
    return TrialRecord(1, {}, "complete", metrics={"tau": score}, cost=cost)


def test_the_best_trial_needs_no_reason():
    assert reasons(complete(0.3), {0: 0.4, 1: 0.3}) == ""


@pytest.mark.parametrize(
    ("rival", "means", "max_cost", "reason"),
    [
        (complete(0.5), {0: 0.42, 1: 0.38}, None, "on 3 seeds, trial 0 had 0.420 and trial 1 had 0.380."),
        (complete(0.5), {0: 0.42}, None, "it failed when the finalists were trained again."),
        (complete(0.5, cost=30), None, 20, "its parameters of 30 is above max_cost=20."),
        (TrialRecord(1, {}, "pruned", curve={1: 0.2, 2: 0.5}), None, None, "only a complete trial can win."),
    ],
)
def test_a_higher_score_that_lost_is_explained(rival, means, max_cost, reason):
    text = reasons(rival, means, max_cost)
    assert text.startswith("Trial 1 has a higher dev tau (0.500 against 0.400), but ")
    assert text.endswith(reason)


def test_a_tie_is_explained():
    assert reasons(complete(0.4, cost=11)).startswith("Trial 1 has the same dev tau. A tie goes to the lower cost")


def test_the_plots_mark_the_winner_and_name_the_front():
    points = [
        study_plots.Point(0, 0.5, True, {"size": 8, "rate": 0.1}, 3.0),
        study_plots.Point(1, 0.4, True, {"size": 2, "rate": 0.2}, 1.0, is_winner=True),
    ]
    front = study_plots.front(points, [1, 0], "tau", "order_ms", None).axes[0]
    history = study_plots.history(points, "tau").axes[0]
    parallel = study_plots.parallel_coordinates(points, {"size": False, "rate": False}, "tau").axes[0]
    marks = [
        line.get_xydata().tolist()
        for axes in (front, history, parallel)
        for line in axes.lines
        if line.get_label() == "the winner, trial 1"
    ]
    assert marks == [[[1.0, 0.4]], [[1, 0.4]], [[0, 0], [1, 1]]]
    assert {name.get_text(): name.xy for name in front.texts} == {"trial 1": (1.0, 0.4), "trial 0": (3.0, 0.5)}
    assert "milliseconds" in front.get_xlabel()


def test_jobs_that_differ_in_decoding_have_one_curve_and_cost_one_training(toy_corpus):
    default = toy.job("pairwise", toy_corpus, encoder="cbow", epochs=2)
    greedy = replace(default, config=replace(default.config, beam_width=1))
    epochs = toy.complete(default, Resources(cpus=2), ["dev"]).history
    ((name, scores),) = learning_curves(greedy, default).items()
    assert name == "the training that winner and default share, scored with the model's standard decoding"
    assert scores == [epoch.score for epoch in epochs]

    tuning = tuning_without_search(greedy, [greedy, default], 1)
    assert tuning.core_hours == pytest.approx(2 * sum(epoch.seconds for epoch in epochs) / 3600)
    assert (tuning.gpu_hours, tuning.chosen["beam_width"]) == (0, 1)
