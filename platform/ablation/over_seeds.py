"""The advice that `compare` ends with: how to compare over several seeds the methods that it saw one run of."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from cohlab.models.loading.registry import model_names, model_type
from cohlab.platform.config.data_factors import factor_options
from cohlab.platform.config.grammar import format_value
from cohlab.platform.config.requests import SHORT_NAMES
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.trained.trained_model import ModelWithoutRun, TrainedModel


@dataclass(frozen=True)
class Method:
    """What a model was trained with, apart from its seed."""

    model: str
    fields: Mapping[str, Any]
    data: Mapping[str, Any]  # the `data.*` settings
    init: str | None = None  # the run or folder that it was fine-tuned from
    has_run: bool = True

    @classmethod
    def of(cls, trained: TrainedModel) -> Self:
        """Return the method of a trained model, with the decoding fields that it was opened with."""
        job = trained.job_record
        if isinstance(trained, ModelWithoutRun):
            return cls(job["model"], job["config"], {}, has_run=False)
        init = trained.lineage["init"] if trained.lineage else None
        return cls(job["model"], job["config"] | trained.decoding, trained.data_settings, init)


def advice_over_seeds(methods: Sequence[Method], metric: str) -> str:
    """Return a sentence with the commands that compare these methods over seeds. The first is the baseline."""
    if not any(method.has_run for method in methods):
        return "These models need no training, so there are no seeds to compare them over."
    if not all(method.has_run for method in methods):
        return "Each run here is one seed. To compare the models over seeds, make them the systems of an `experiment`."
    baseline = methods[0]
    if any(method.init != baseline.init for method in methods):
        return _advice_to_train_again(methods, metric)

    shared_keys = [*_start_and_data_keys(baseline), f"metric={metric}", "split=test"]
    models = list(dict.fromkeys(method.model for method in methods))
    if len(models) > 1 and not baseline.init:  # fine-tunings of one model can differ only in where its file lies
        command = ["cohlab", "ablate", f"model={','.join(models)}", *shared_keys]
        return f"To compare the models over seeds, each with its default fields: {shlex.join(command)}"

    command = ["cohlab", "ablate", f"model={baseline.model}", *shared_keys, *_field_keys(baseline)]
    variants = {}
    for number, method in enumerate(methods, 1):
        if changes := _changes(method, baseline):
            variants[f"run {number}"] = changes
    if variants:
        command.append(f"variants={json.dumps(variants)}")
        return f"To compare the methods over seeds: {shlex.join(command)}"
    return (
        "These runs have the same model and fields, so what differs is their seed or their training, not the method. "
        f"To test the model's own factors over seeds: {shlex.join(command)}"
    )


def _advice_to_train_again(methods: Sequence[Method], metric: str) -> str:
    """All variants of an ablation start from the same model, or from none. So `ablate` cannot compare these."""
    commands = []
    for method in methods:
        keys = [f"model={method.model}", *_start_and_data_keys(method), f"metric={metric}", *_field_keys(method)]
        commands.append(shlex.join(["cohlab", "train", *keys, "seed=1"]))
    return (
        "These runs were not all fine-tuned from the same model, and `ablate` cannot vary init=. "
        "To compare the methods over seeds, repeat these with several values of seed=: "
        + " && ".join(dict.fromkeys(commands))
    )


def _start_and_data_keys(method: Method) -> list[str]:
    """Return `init=`, if the method has it, and the `data.*` keys that are not at their defaults."""
    keys = [f"init={method.init}"] if method.init else []
    for name, option in DataConfig.options().items():
        value = method.data.get(name, option.default)
        has_other_default = bool(method.init) and name == "max_tokens"  # that of the starting model
        if value != option.default or has_other_default:
            key = f"data.{name}"
            keys.append(f"{SHORT_NAMES.get(key, key)}={format_value(value)}")
    return keys


def _field_keys(method: Method) -> list[str]:
    """Return the `model.*` keys that are not at their defaults, or all of them if the defaults are not known here.

    Those of a fine-tuning come from its starting model. A user's code is not run to ask for its own.
    """
    fields = dict(method.fields)
    if method.model in model_names() and not method.init:
        options = model_type(method.model).config_type.options()
        fields = {name: value for name, value in fields.items() if name in options and value != options[name].default}
    return [f"model.{name}={format_value(value)}" for name, value in fields.items()]


def _changes(method: Method, baseline: Method) -> dict[str, str]:
    """Return the keys of the variant that turns `baseline` into `method`."""
    before, after = _variable_keys(baseline), _variable_keys(method)
    return {key: format_value(value) for key, value in after.items() if value != before.get(key, value)}


def _variable_keys(method: Method) -> dict[str, Any]:
    """Return the method's values of the keys that a variant may change."""
    data = {f"data.{name}": value for name, value in method.data.items()}
    return dict(method.fields) | {key: value for key, value in data.items() if key in factor_options()}
