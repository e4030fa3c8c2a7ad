"""The `ablate` command that compares the methods of single runs over several seeds."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cohlab.models.loading.registry import model_names, model_type
from cohlab.platform.config.data_factors import factor_options
from cohlab.platform.config.grammar import format_value
from cohlab.platform.config.requests import SHORT_NAMES
from cohlab.platform.corpus.settings import DataConfig


@dataclass(frozen=True)
class Method:
    """What a run was trained with, apart from its seed."""

    model: str
    fields: Mapping[str, Any]
    data: Mapping[str, Any]  # the `data.*` settings


def advice_over_seeds(methods: Sequence[Method], metric: str) -> str:
    """Say how to compare the methods of these runs over seeds. The first is the baseline."""
    first = methods[0]
    models = list(dict.fromkeys(method.model for method in methods))
    words = ["cohlab", "ablate", f"model={','.join(models)}", *_data_words(first), f"metric={metric}", "split=test"]
    if len(models) > 1:
        return f"To compare the models over seeds, each with its default fields: {shlex.join(words)}"
    words += [f"model.{name}={format_value(value)}" for name, value in _chosen_fields(first).items()]
    changes = {f"run {number}": _changes(method, first) for number, method in enumerate(methods, 1)}
    if variants := {name: changed for name, changed in changes.items() if changed}:
        return f"To compare the methods over seeds: {shlex.join([*words, f'variants={json.dumps(variants)}'])}"
    return (
        "These runs have the same model and fields, so what differs is their seed or their training, not the method. "
        f"To test the model's own factors over seeds: {shlex.join(words)}"
    )


def _data_words(method: Method) -> list[str]:
    """Return the keys that prepare the run's corpus."""
    chosen = {
        f"data.{name}": method.data[name]
        for name, spec in DataConfig.options().items()
        if method.data.get(name, spec.default) != spec.default
    }
    return [f"{SHORT_NAMES.get(key, key)}={format_value(value)}" for key, value in chosen.items()]


def _chosen_fields(method: Method) -> dict[str, Any]:
    """Return the fields that are not at their defaults; all for a user's model, whose code is not run to ask."""
    if method.model not in model_names():
        return dict(method.fields)
    options = model_type(method.model).config_type.options()
    return {name: value for name, value in method.fields.items() if name in options and value != options[name].default}


def _changes(method: Method, baseline: Method) -> dict[str, str]:
    """Return the keys of the variant that turns `baseline` into `method`."""
    before, after = _variable_keys(baseline), _variable_keys(method)
    return {key: format_value(value) for key, value in after.items() if value != before.get(key, value)}


def _variable_keys(method: Method) -> dict[str, Any]:
    data = {f"data.{name}": value for name, value in method.data.items()}
    return dict(method.fields) | {key: value for key, value in data.items() if key in factor_options()}
