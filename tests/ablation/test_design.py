import numpy as np
import pyarrow as pa
import pytest

from cohlab.platform.ablation.analysis import Scores, analyse
from cohlab.platform.ablation.planning import plan_design
from cohlab.platform.ablation.settings import AblationSettings
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.search.grammar import Choice


def design(values, **settings):
    return plan_design(AblationSettings(**settings), values)


def names(found):
    return [each.name for each in found.variants]


def scores(mean, seed):
    noise = np.random.default_rng(seed).normal(0, 0.01, (5, 40))
    return Scores([Results(pa.table({"tau": mean + each, "sentences": [3, 9] * 20})) for each in noise])


def test_a_level_equal_to_the_baseline_is_its_row():
    assert names(design({"clique_size": Choice((2, 3, 5))})) == ["baseline", "clique_size=2", "clique_size=5"]


def test_single_values_change_the_baseline():
    found = design({"similarity": False, "filters": 8}, factors="similarity")
    assert names(found) == ["baseline", "similarity=true"]
    assert [each.config.filters for each in found.variants] == [8, 8]


def test_models_take_the_values_that_they_have_fields_for():
    found = design({"epochs": 2, "priming": False}, model="linear,context")
    assert names(found) == ["linear", "context"]
    assert (found.variants[1].config.epochs, found.variants[1].config.priming) == (2, False)


def test_main_effects_and_interactions():
    found = design({"similarity": Choice((False,)), "clique_size": Choice((2, 5))}, design="factorial")

    def truth(config):
        return 0.1 * (not config.similarity) - 0.2 * (config.clique_size == 5) * (1 + 2 * (not config.similarity))

    table = analyse(
        found, [scores(truth(each.config), n) for n, each in enumerate(found.variants)], "tau", "dev", "toy"
    )
    assert len(table.rows) == 6
    assert {each.variant: (pytest.approx(each.delta, abs=0.005), each.verdict) for each in table.effects} == {
        "similarity=false": (0.1 - 0.4 / 3, "hurts"),
        "clique_size=2": (0, "cannot tell"),
        "clique_size=5": (-0.4, "hurts"),
        "similarity=false x clique_size=2": (0, "cannot tell"),
        "similarity=false x clique_size=5": (-0.4, "hurts"),
    }
    assert [(each.sentences, each.documents) for each in table.by_length] == [("2-3", 20), ("8-10", 20)]


def test_a_failed_run_is_never_averaged_away():
    partly = Scores([*scores(0.9, 1).seeds[:4], "out of memory"])
    table = analyse(design({"filters": Choice((1, 2))}), [scores(0.5, 0), partly, scores(0.6, 2)], "tau", "dev", "toy")
    failed, fine = table.rows[1:]
    assert (failed.verdict, failed.error, failed.mean, failed.p) == (
        "failed (1 of 5 runs)",
        "out of memory",
        None,
        None,
    )
    assert (fine.verdict, fine.delta) == ("helps", pytest.approx(0.1, abs=0.01))
