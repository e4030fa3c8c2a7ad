import json
import shlex

import optuna
import pytest

from cohlab.models.dcm import DcmConfig
from cohlab.models.errors import UserError
from cohlab.models.loading.registry import model_names
from cohlab.platform.config.grammar import Choice, Interval, parse
from cohlab.platform.config.model_yaml import ModelYaml, space_entries
from cohlab.platform.search.keys import model_arguments
from cohlab.platform.search.space import Space
from cohlab.platform.search.stored_study import searched_fields


def from_file(tmp_path, text, metric="tau", **overrides):
    path = tmp_path / "space.yaml"
    path.write_bytes(text.encode())
    return Space.build(DcmConfig(), metric, ModelYaml.read(path).space, overrides)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1e-3", 0.001),
        ("False", False),
        ("2,3", Choice((2, 3))),
        ("choice(adam, 'sgd')", Choice(("adam", "sgd"))),
        ("range(2,8,2)", Choice((2, 4, 6))),
        ("tag(log, interval(1e-4, 1))", Interval(1e-4, 1, True)),
    ],
)
def test_hydras_grammar(text, expected):
    assert parse("key", text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "filters: [50, 100]\nlearning_rate: [1e-3, 2e-3]\n",
        "\ufeffspace:\r\n\r\n  model.filters: choice(50, 100)\r\n  learning_rate: 1e-3,2e-3\r\n",
        '{"filters": [50, 100], "learning_rate": {"values": [0.001, 0.002]}}',
        "{filters: choice(50, 100), learning_rate: {values: 1e-3, 2e-3, when: {metric: choice(tau, pmr)}}}",
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    sweeps = {name: each.sweep for name, each in from_file(tmp_path, text).dimensions.items()}
    assert sweeps == {"filters": Choice((50, 100)), "learning_rate": Choice((0.001, 0.002))}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must map field names"),
        ("filters: [1, 2", "not valid YAML"),
        ("filters: [1]\nfilters: [2]", "given twice"),
        ("filtres: [1, 2]", "Did you mean 'model.filters'"),
        ("filters: []", "between 1 and"),
        ("filters: range(1, 1000000000)", "between 1 and"),
        ("filters: [0, 5]", "at least 1"),
        ("filters: interval(1.5, 9)", "whole number"),
        ("dropout: interval(0.5, 0.1)", "must rise"),
        ("dropout: tag(log, interval(0, 0.5))", "above 0"),
        ("dropout: uniform(0, 1)", r"Write interval\(0, 1\)"),
        ("dropout: tune.loguniform(1e-4, 1e-2)", r"Write tag\(log, interval\(1e-4, 1e-2\)\)"),
        ("filters: ray.tune.choice([8, 16])", r"Write choice\(8, 16\)"),
        ("filters: choice([8, 16])", r"Write choice\(8, 16\)"),
        ("filters: hp.normal(8, 1)", r"Write choice\(1, 2\), range"),
        ("filters: tag(log, range(8, 65, 8))", r"Write tag\(log, interval\(8, 65\)\)"),
        ("filters: tag(log, choice(8, 16))", "a tag for an interval"),
        ("dropout: range(0.2, 0.6)", r"Write interval\(0.2, 0.6\)"),
        ("dropout: range(0, 1)", r"Write interval\(0, 1\)"),
        ("dropout: {low: 0, high: 1}", "Write choice"),
        ("dropout: {values: [0, 0.1], when: {encodr: cnn}}", "model.encoder"),
        ("dropout: {values: [0, 0.1], when: {metric: taus}}", "Did you mean 'tau'"),
        ("filters: {values: [1, 2], when: {seeds: [1]}}", "Unknown key"),
        ("filters: {values: [1], when: {epochs: 1}}\nepochs: {values: [1], when: {filters: 1}}", "cycle"),
        ("space: {filters: [1]}\npreset: {}", "presets"),
    ],
)
def test_a_broken_space_is_explained(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        from_file(tmp_path, text)


def test_a_sweep_in_braces_keeps_its_commas(tmp_path):
    space = from_file(tmp_path, "dropout: {values: tag(log, interval(0.1, 0.5)), when: {clique_size: choice(2, 3, 3)}}")
    assert (space.dimensions["dropout"].sweep, space.dimensions["dropout"].when) == (
        Interval(0.1, 0.5, True),
        {"clique_size": (2, 3)},
    )


@pytest.mark.parametrize("encoder", ["", "encoder: [cnn, cbow]"])
def test_a_condition_that_can_never_hold_is_refused(tmp_path, encoder):
    space = from_file(tmp_path, "filters: {values: [8, 16], when: {encoder: lstm}}\n" + encoder)
    space.check_conditions(["filters"], typed={"encoder"})
    with pytest.raises(UserError, match=r"`when` of model\.filters can never hold: model\.encoder is never lstm"):
        space.check_conditions(["filters"], typed=())


def test_conditions_hold_in_every_trial_and_grid_point(tmp_path):
    space = from_file(tmp_path, "filters: {values: [8, 16], when: {encoder: cnn}}\nencoder: [cnn, cbow]")
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    expected = [{"encoder": "cnn", "filters": 16}, {"encoder": "cnn", "filters": 8}, {"encoder": "cbow"}]
    for points in ([space.suggest(study.ask()) for _ in range(30)], space.grid(0)):
        assert {str(each) for each in points} == {str(each) for each in expected}
    assert space.grid(0)[0] == expected[0]  # the nearest to the default
    assert len(space.grid(0)) == 3


def test_beam_width_is_searched_for_ordering_metrics_only():
    written = ModelYaml.of_model("dcm").space
    assert "beam_width" in Space.build(DcmConfig(), "pmr", written, {}).default()
    assert "beam_width" not in Space.build(DcmConfig(), "discrimination", written, {}).default()


@pytest.mark.parametrize("model", model_names())
def test_no_built_in_space_trades_the_models_encoder_for_another(model):
    assert "encoder" not in space_entries(model, None)


def test_a_stored_space_comes_back_whole_and_typed_fields_replace_its_entries(tmp_path):
    text = "encoder: [cnn, cbow]\nfilters: {values: [8], when: {encoder: cnn}}\ndropout: tag(log, interval(0.1, 0.5))"
    first = from_file(tmp_path, text)
    identity = {f"model.{name}": value for name, value in first.describe().items()}
    stored = searched_fields({"identity": json.loads(json.dumps(identity))})
    assert Space.build(DcmConfig(), "tau", {"filters": ["1", "2"]}, {}, stored) == first
    assert "encoder" not in Space.build(DcmConfig(), "tau", {}, {"encoder": "cnn"}, stored).dimensions


@pytest.mark.parametrize("value", ["cnn", "my words (2).txt", "a,b", "12", 'it\'s "new"', Choice(("a b,c", 1)), None])
def test_a_printed_field_is_read_back_as_it_was(value):
    (word,) = shlex.split(shlex.join(model_arguments({"words": value})))
    assert parse(*word.split("=", 1)) == value


def test_the_command_line_fixes_or_replaces_a_dimension(tmp_path):
    space = from_file(tmp_path, "filters: [1, 2]\nhidden_size: [1, 2]", filters=7, hidden_size=Interval(8, 32))
    assert space.default() == {"hidden_size": 32}
    assert space.config({}).filters == 7
