"""The command that `compare` suggests is one that `ablate` takes, and it has the runs' own settings."""

import shlex

from cohlab.models.dcm import DcmConfig
from cohlab.platform.ablation.over_seeds import Method, advice_over_seeds
from cohlab.platform.ablation.planning import plan_design
from cohlab.platform.config.commands import COMMANDS
from cohlab.platform.config.requests import split_arguments
from cohlab.platform.corpus.settings import DataConfig

DATA = DataConfig(source="my texts; new.csv", dimensions=8)


def suggested_variants(*methods):
    advice = advice_over_seeds(methods, "tau")
    words = shlex.split(advice[advice.index("cohlab ablate") :])[2:]
    request = COMMANDS["ablate"].keys.request(split_arguments(words))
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
