from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from cohlab.models.errors import UserError
from cohlab.models.loading.registry import model_type
from cohlab.platform.ablation import analysis
from cohlab.platform.ablation.design import against_baseline
from cohlab.platform.ablation.factors import plan_design
from cohlab.platform.ablation.rounds import Family
from cohlab.platform.ablation.searches import variant_space
from cohlab.platform.config.ablation_settings import AblationSettings
from cohlab.platform.config.commands import COMMANDS
from cohlab.platform.config.grammar import Choice
from cohlab.platform.config.keywords import as_keys
from cohlab.platform.config.model_yaml import ModelYaml
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.search.stored_study import Winner

KEYS = COMMANDS["ablate"].keys


def design(values, **settings):
    return plan_design(AblationSettings(**settings), values, {})


def typed(given):
    request = KEYS.request(given)
    return plan_design(request.settings, request.model, request.data)


def names(found):
    return [each.name for each in found.variants]


def scores(mean, seed, documents=40):
    noise = np.random.default_rng(seed).normal(0, 0.01, (5, documents))
    return [Results(pa.table({"tau": mean + each, "sentences": [3, 9] * (documents // 2)})) for each in noise]


def analyse(found, results, within=0.0):
    rows, effects = (Family(each, [5] * len(each), within) for each in (against_baseline(names(found)), found.effects))
    variants = [analysis.VariantResults(*each) for each in zip(names(found), results, strict=True)]
    return analysis.analyse(variants, rows, effects, "tau", "dev", "toy")


def test_a_level_equal_to_the_baseline_is_its_row():
    assert names(design({"clique_size": Choice((2, 3, 5))})) == ["baseline", "clique_size=2", "clique_size=5"]


def test_single_values_change_the_baseline():
    found = design({"similarity": False, "filters": 8}, factors="similarity")
    assert names(found) == ["baseline", "similarity=true"]
    assert [each.config.filters for each in found.variants] == [8, 8]


def test_a_factor_with_no_effect_on_the_baseline_runs_only_if_it_is_named(caplog):
    caplog.set_level("INFO", "cohlab")
    assert set(names(design({}))) - set(names(design({"encoder": "cbow"}))) == {"shared_filters=true"}
    assert caplog.messages == ["The factor shared_filters is left out: it has no effect with model.encoder=cbow."]
    assert names(design({"encoder": "cbow"}, factors="shared_filters")) == ["baseline", "shared_filters=true"]


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ({"encoder": "cnm"}, "`when`, encoder must be one of .*cnn.*got 'cnm'"),
        ({"filters": ["100", "many"]}, "`when`, filters must be .*got 'many'"),
        ({"encodr": "cnn"}, "`when`.*encodr"),
    ],
)
def test_a_typo_in_a_factors_when_is_an_error_and_drops_no_row(when, message, monkeypatch):
    card = ModelYaml({}, {"similarity": "false", "shared_filters": {"values": "true", "when": when}}, {})
    monkeypatch.setattr(ModelYaml, "of_model", lambda name: card)
    with pytest.raises(UserError, match=message):
        design({})


@pytest.mark.parametrize("factor", ["similarity", "shared_filters"])
@pytest.mark.parametrize("encoder", ["cnn", "lstm"])
def test_tuned_variants_keep_the_baselines_encoder(encoder, factor):
    ablated = design({"encoder": encoder}, factors=factor)
    spaces = [variant_space(variant, "tau", None, ablated.fields) for variant in ablated.variants]
    assert [("encoder" in space.dimensions, space.base.encoder) for space in spaces] == [(False, encoder)] * 2


def test_models_take_the_values_that_they_have_fields_for():
    found = design({"epochs": 2, "priming": False}, model="linear,context")
    assert names(found) == ["linear", "context"]
    assert (found.variants[1].config.epochs, found.variants[1].config.priming) == (2, False)


def test_main_effects_and_interactions():
    found = design({"similarity": Choice((False,)), "clique_size": Choice((2, 5))}, design="factorial")

    def truth(config):
        return 0.1 * (not config.similarity) - 0.2 * (config.clique_size == 5) * (1 + 2 * (not config.similarity))

    table = analyse(found, [scores(truth(each.config), n, 400) for n, each in enumerate(found.variants)])
    assert len(table.rows) == 6
    assert {each.variant: (pytest.approx(each.delta, abs=0.005), each.verdict) for each in table.effects} == {
        "similarity=false": (0.1 - 0.4 / 3, "hurts"),
        "clique_size=2": (0, "cannot tell"),
        "clique_size=5": (-0.4, "hurts"),
        "similarity=false x clique_size=2": (0, "cannot tell"),
        "similarity=false x clique_size=5": (-0.4, "hurts"),
    }
    assert [(each.sentences, each.documents) for each in table.by_length] == [("2-3", 200), ("8-10", 200)]


def test_a_failed_seed_is_never_averaged_away():
    partly = [*scores(0.9, 1)[:4], "out of memory"]
    table = analyse(design({"filters": Choice((1, 2))}), [scores(0.5, 0), partly, scores(0.6, 2)])
    failed, fine = table.rows[1:]
    assert (failed.verdict, failed.error, failed.mean, failed.p) == (
        "failed (1 of 5 seeds)",
        "out of memory",
        None,
        None,
    )
    assert (fine.verdict, fine.delta) == ("helps", pytest.approx(0.1, abs=0.01))


def test_a_small_difference_is_negligible_even_if_it_is_sure():
    results = [scores(mean, at, 1000) for at, mean in enumerate((0.5, 0.5, 0.51, 0.52, 0.55))]
    table = analyse(design({"filters": Choice((1, 2, 3, 4))}), results, within=0.02)
    assert [each.verdict for each in table.rows[1:]] == ["negligible", "negligible", "helps", "helps"]
    assert table.rows[2].p < 0.05
    assert "within 0.02 of zero" in table.notes[-1]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"data.limit": "30,500"}, ["data.limit=30", "data.limit=500"]),
        ({"data.limit": "null,30", "model.filters": "1,2"}, ["filters=1", "filters=2", "data.limit=30"]),
        ({"data.vectors": "null,a.txt,/b/c d.bin"}, ["data.vectors=a.txt", "data.vectors=c d.bin"]),
        ({"data.categories": "choice('cs,math',physics)"}, ["data.categories=cs,math", "data.categories=physics"]),
        ({"variants": "{small: {data.limit: 9, dropout: 0}}"}, ["small"]),
        (as_keys(KEYS, {"data_options": {"limit": [30, None]}}), ["data.limit=30"]),
        (as_keys(KEYS, {"vectors": ["a,b.txt", "c.txt"]}), ["data.vectors=a,b.txt", "data.vectors=c.txt"]),
    ],
)
def test_settings_of_the_data_are_factors(given, expected):
    assert names(typed(given)) == ["baseline", *expected]


def test_a_value_keeps_its_own_commas(tmp_path):
    (path := tmp_path / "glove,6B.txt").touch()
    found = typed({"data.categories": "cs,math", "data.vectors": str(path), "factors": "similarity"})
    assert {(each.data.categories, each.data.vectors) for each in found.variants} == {("cs,math", str(path))}


def test_a_curve_holds_the_variants_that_differ_in_its_factor_alone():
    found = typed({"data.limit": "30,500", "model.similarity": "true,false", "design": "factorial"})
    (factor,) = found.numeric_factors([each.data.limit or 2000 for each in found.variants])
    assert {names(found)[at]: level for at, level in factor.levels.items()} == {
        "baseline": 2000,
        "data.limit=30": 30,
        "data.limit=500": 500,
    }


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"data.limit": "30,500", "folds": "3"}, "Leave folds= out"),
        ({"data.limit": "30,many"}, "data.limit must be a whole number"),
        ({"data.limit": "interval(30,500)"}, "needs levels"),
        ({"data.keep_splits": "true,false"}, "takes one value"),
        ({"variants": "{other: {data.source: nips}}"}, "cannot change data.source"),
        ({"seeds": "many"}, "whole number or auto"),
        ({"time": "1m"}, "limit seeds=auto"),
        ({"seeds": "auto", "time": "soon"}, "must be a duration"),
    ],
)
def test_mistakes(given, message):
    with pytest.raises(UserError, match=message):
        typed(given)


def test_a_tuned_baseline_keeps_its_studys_data_settings_over_those_of_its_starting_model():
    config = model_type("cbow").config_type()
    starting_model = SimpleNamespace(config=config, data={"max_tokens": 64}, fits=lambda changes: True)
    winner = Winner("cbow", config.values(), "tau", "run", {"source": "lee", "max_tokens": 128}, "corpus", 3)
    settings = AblationSettings(model="cbow", baseline="tuned")
    planned = plan_design(settings, {"dropout": Choice((0.1, 0.7))}, {}, winner, starting_model)
    assert {variant.data.max_tokens for variant in planned.variants} == {128}


def test_a_variant_without_changes_names_the_baseline():
    named = design({}, variants="{Full: {}, 'no $s$': {similarity: false}}")
    assert ([variant.name for variant in named.variants], named.labels) == (["Full", "no $s$"], ("Full", "no $s$"))
    with pytest.raises(UserError, match="both change nothing"):
        design({}, variants="{Full: {}, Whole: {}}")


@pytest.mark.parametrize("kind", ["leave_one_out", "factorial"])
def test_no_row_is_named_by_an_absolute_path(kind):
    vectors = Choice(("/data/small/glove.txt", "/data/large/glove.txt", "/data/fasttext.vec"))
    planned = plan_design(AblationSettings(design=kind), {}, {"vectors": vectors})
    shown = [f"data.vectors={name}" for name in ("small/glove.txt", "large/glove.txt", "fasttext.vec")]
    assert [variant.name for variant in planned.variants[1:]] == shown
    assert all(effect.name in shown for effect in planned.effects)


def test_a_model_file_is_named_without_its_folder():
    planned = design({}, model=f"linear,{Path(__file__).parents[2] / 'examples' / 'precedes.py'}")
    assert [variant.name for variant in planned.variants] == ["linear", "precedes.py"]
