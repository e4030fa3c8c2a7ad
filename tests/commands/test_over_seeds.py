"""The command that `compare` suggests is one that `ablate` takes, and it has the runs' own settings."""

import shlex
from dataclasses import replace

from cohlab.models.dcm import DcmConfig
from cohlab.platform.ablation.factors import plan_design
from cohlab.platform.ablation.over_seeds import Method, advice_over_seeds
from cohlab.platform.config.commands import COMMANDS
from cohlab.platform.config.requests import split_arguments
from cohlab.platform.corpus.settings import DataConfig

DATA = DataConfig(source="my texts; new.csv", dimensions=8)


def suggested_requests(command, *methods):
    advice = advice_over_seeds(methods, "tau")
    lines = advice[advice.index(f"cohlab {command}") :].split(" && ")
    return [COMMANDS[command].keys.request(split_arguments(shlex.split(line)[2:])) for line in lines]


def suggested_variants(*methods):
    (request,) = suggested_requests("ablate", *methods)
    return plan_design(request.settings, request.model, request.data).variants


def dcm(data=DATA, **fields):
    return Method("dcm", DcmConfig(**fields).values(), data.values())


def test_runs_of_one_model_become_its_variants():
    smaller = DataConfig(**DATA.values() | {"limit": 50})
    methods = [dcm(dropout=0.1, epochs=2), dcm(similarity=False, learning_rate=1e-5), dcm(smaller)]
    variants = suggested_variants(*methods)
    assert [Method(row.model, row.config.values(), row.data.values()) for row in variants] == methods


def test_runs_of_several_models_become_a_comparison_of_models():
    variants = suggested_variants(dcm(), Method("linear", {}, DATA.values()), dcm())
    assert [(row.model, row.data) for row in variants] == [("dcm", DATA), ("linear", DATA)]


def test_seeds_of_one_method_are_called_that():
    assert "their seed" in advice_over_seeds([dcm(), dcm()], "tau")
    assert suggested_variants(dcm(epochs=2), dcm(epochs=2))[0].config == DcmConfig(epochs=2)


def test_fine_tunings_of_one_model_start_from_it_with_all_of_their_fields():
    methods = [replace(dcm(dropout=rate), init="my model") for rate in (0.1, 0.2)]
    (request,) = suggested_requests("ablate", *methods)
    assert request.settings.init == "my model"
    assert request.model.keys() == methods[0].fields.keys()  # a fine-tuning's defaults are not the model's
    assert [row.config.values() for row in suggested_variants(*methods)] == [method.fields for method in methods]


def test_a_fine_tuning_is_not_taken_for_a_seed_of_a_model_trained_from_scratch():
    methods = [dcm(epochs=2), replace(dcm(epochs=2), init="my model")]
    assert "cohlab ablate" not in advice_over_seeds(methods, "tau")
    requests = suggested_requests("train", *methods)
    assert [request.settings.init for request in requests] == [None, "my model"]
    assert {request.data["source"] for request in requests} == {DATA.source}
