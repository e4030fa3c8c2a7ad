"""The gain's verdict, on made-up results whose truth is known."""

import numpy as np
import pyarrow as pa

from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.search.gain import measure_gain
from cohlab.platform.search.trial_record import Goal, TrialRecord


def simulated(effect, seeds, documents, random):
    """Each side has noise of its seed, of the document, and of both."""
    sides = [
        mean
        + random.normal(0, 0.01, (seeds, 1))
        + random.normal(0, 0.05, documents)
        + random.normal(0, 0.05, (seeds, documents))
        for mean in (0.8 + effect, 0.8)
    ]
    winner, default = ([Results(pa.table({"tau": run})) for run in side] for side in sides)
    return measure_gain(winner, default, "tau", within=0.01)


def test_a_planted_nothing_is_not_found_and_a_large_gain_is():
    random = np.random.default_rng(0)
    assert np.mean([simulated(0, 3, 21, random).verdict != "cannot tell" for _ in range(100)]) <= 0.05
    assert {simulated(sign * 0.2, 3, 100, random).verdict for sign in (1, 1, -1)} == {"helps", "hurts"}


def test_what_it_would_take_is_enough():
    random = np.random.default_rng(1)
    open_ones = [each for _ in range(60) if (each := simulated(0.03, 3, 21, random)).needs]
    found = [
        simulated(each.delta, each.needs["seeds"], min(each.needs["documents"], 3000), random) for each in open_ones
    ]
    assert len(found) > 30
    assert 0.6 < np.mean([each.verdict != "cannot tell" for each in found]) < 0.97


def test_a_sure_gain_inside_the_margin_is_negligible():
    random = np.random.default_rng(0)
    scores = random.uniform(0, 0.9, 5000)
    winner, default = (
        [Results(pa.table({"tau": scores + shift + random.normal(0, 0.02, 5000)})) for _ in range(5)]
        for shift in (0.003, 0)
    )
    assert measure_gain(winner, default, "tau", within=0.01).verdict == "negligible"
    assert measure_gain(winner, default, "tau", within=0).verdict == "helps"


def test_the_front_holds_the_best_at_each_cost():
    points = [(0.5, 1), (0.7, 3), (0.6, 3), (0.7, 4), (0.4, 2), (0.9, 9)]
    trials = [
        TrialRecord(n, {}, "complete", metrics={"tau": score}, cost=cost) for n, (score, cost) in enumerate(points)
    ]
    assert [each.number for each in Goal("tau", "order_ms").front(trials)] == [0, 1, 5]
    assert [each.number for each in Goal("tau", "order_ms", 4).front(trials)] == [0, 1]
