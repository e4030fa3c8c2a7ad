"""`seeds=auto` on simulated scores. benchmarks/sequential_ablation.py is the long version."""

from itertools import islice

import numpy as np
import pytest
import sequential_ablation as simulation
from sequential_ablation import WITHIN, WORLDS, Noise, drawn, error_rate, to_the_end

from cohlab.platform.ablation.rounds import seeds_by_variant
from cohlab.platform.stats import intervals, looks
from cohlab.platform.stats.power import is_limited_by_documents, sample_size_needed

REPEATS = 100


def test_the_looks_share_one_error_rate():
    assert list(islice(looks.looks(), 8)) == [3, 4, 5, 6, 8, 10, 12, 15]
    assert 0.999 < sum(looks.error_shares(each)[0] for each in islice(looks.looks(), 30)) <= 1


@pytest.mark.parametrize(("world", "rows"), [("as on arXiv", 3), ("mostly documents", 1), ("as on accidents", 1)])
def test_a_planted_nothing_is_not_found(world, rows):
    assert error_rate(WORLDS[world], [0] * rows, {"helps", "hurts"}, REPEATS, 15) <= 0.05


@pytest.mark.parametrize("world", ["as on arXiv", "seeds only"])
def test_an_effect_at_the_margin_is_not_negligible(world):
    assert error_rate(WORLDS[world], [-WITHIN, WITHIN], {"negligible"}, REPEATS, 15) <= 0.05


def test_looking_as_often_without_allowing_for_it_would_fail(monkeypatch):
    monkeypatch.setattr(intervals, "error_shares", lambda seeds: (1.0, 1.0))
    assert error_rate(Noise(0.02, 0, 0.001), [0], {"helps", "hurts"}, REPEATS, 15) > 0.08


def test_seeds_go_to_the_rows_that_are_open():
    scores = drawn(np.random.default_rng(0), WORLDS["as on arXiv"], [-0.6, 0.03, 0, -0.005], 30)
    ended = to_the_end(scores, 30)
    assert [each.verdict for each in ended.judged(scores)][:3] == ["hurts", "helps", "negligible"]
    assert ended.judged(scores)[3].verdict in ("hurts", "negligible")
    seeds = seeds_by_variant([ended])
    assert 3 == seeds[1] < seeds[4] <= seeds[0] == max(ended.seeds) < 30


def test_seeds_stop_when_the_documents_are_the_limit():
    scores = drawn(np.random.default_rng(0), Noise(0.001, 0.02, 0.002), [0], 30)
    ended = to_the_end(scores, 30)
    (row,) = ended.judged(scores)
    assert (ended.seeds, row.verdict, is_limited_by_documents(row)) == ([3], "cannot tell", True)
    assert sample_size_needed(row)["documents"] > 2 * simulation.COLUMNS


def test_needs_is_within_a_factor_of_two():
    for ratios in simulation.need_ratios(60).values():
        assert 0.5 < np.median(ratios) < 2
        assert np.mean((ratios >= 0.5) & (ratios <= 2)) > 0.5
