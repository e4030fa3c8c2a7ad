"""The expected best score by budget, against answers that are known."""

from itertools import product

import numpy as np
import pytest

from cohlab.platform.reports.appendix import Appendix, Tuning
from cohlab.platform.reports.expected_best import expected_best


def test_it_is_the_mean_and_sd_of_the_best_over_every_possible_draw():
    scores = [0.3, -0.1, 0.7, 0.3, 0.5]
    curve = expected_best(scores)
    bests = [[max(draw) for draw in product(scores, repeat=budget)] for budget in range(1, 6)]
    assert curve.means == pytest.approx([np.mean(best) for best in bests])
    assert curve.stds == pytest.approx([np.std(best) for best in bests])


def test_the_best_of_n_uniform_scores_is_n_over_n_plus_one():
    curve = expected_best(np.random.default_rng(0).uniform(size=2000))
    assert curve.means[:10] == pytest.approx([n / (n + 1) for n in range(1, 11)], abs=0.015)


def test_pruned_and_failed_trials_use_up_budget():
    tuning = Tuning("dcm", "nips", "dcm", "dev tau", scores=[0.8, 0.6], pruned_scores=[0.2], failed=1)
    assert len(tuning.curve().means) == 4
    assert tuning.curve().means[0] == pytest.approx((0.8 + 0.6 + 0.2 + 0.2) / 4)
    (note,) = Appendix([], [tuning], [], {}).notes
    assert all(words in note for words in ("Pruned trials", "Failed trials", "not independent"))


def test_a_note_has_only_the_caveats_that_apply():
    random = Tuning("dcm", "nips", "dcm", "dev tau", scores=[0.8, 0.6], sampler="random")
    assert Appendix([], [random], [], {}).notes[0].endswith("(Dodge et al., 2019).")
    untuned = Appendix([], [Tuning("dcm", "nips", "dcm", "dev tau")], [], {})
    assert (untuned.notes, untuned.figures()) == ([], {"expected_best.png": None})
