"""Read the keys of `ablate` as a baseline, factors and named variants, and make a design of them."""

import logging
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any

from cohlab.models.errors import UserError, unknown
from cohlab.models.loading.registry import checked_name, model_type, short_name
from cohlab.platform.ablation.design import DATA, Design, Variant, factorial, leave_one_out
from cohlab.platform.config.ablation_settings import AblationSettings
from cohlab.platform.config.data_factors import factor_options, parse_data_factor
from cohlab.platform.config.grammar import Choice, Interval, Sweep, format_value, single_values
from cohlab.platform.config.model_yaml import ModelYaml, entry, parse_conditional_entry
from cohlab.platform.config.yaml_files import read_yaml
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.reports.labels import without_folders
from cohlab.platform.runtime.runtime import Runtime, unused_fields
from cohlab.platform.search.stored_study import Winner
from cohlab.platform.trained.starting_model import StartingModel

logger = logging.getLogger("cohlab")

Levels = tuple[Any, ...]


def requested_design(runtime: Runtime[AblationSettings], winner: Winner | None) -> Design:
    """Return the design that the command's keys ask for. Raise a `UserError` if a variant could not be trained."""
    request, starting_model = runtime.request, runtime.starting_model
    design = plan_design(request.settings, request.model, request.data, winner, starting_model)
    if starting_model:
        for variant in design.variants:  # none may change the shape of the model that it fine-tunes
            starting_model.check(variant.config.values())
            runtime.data_config(variant.data.values())
    return design


def plan_design(
    settings: AblationSettings,
    model_keys: Mapping[str, Any],
    data_keys: Mapping[str, Any],
    winner: Winner | None = None,
    starting_model: StartingModel | None = None,
) -> Design:
    """Make a design from the `model.*` and `data.*` keys: a sweep is a factor, and a single value changes the baseline.

    The baseline starts from a study's `winner`, or else from the `starting_model`, or else from the model's defaults.
    """
    inherited_fields: Mapping[str, Any] = {}
    if starting_model:
        inherited_fields = starting_model.config.values()
    sweeps = {name: value for name, value in model_keys.items() if isinstance(value, Sweep)}
    sweeps |= {DATA + name: value for name, value in data_keys.items() if isinstance(value, Sweep)}
    fixed_fields = {name: value for name, value in model_keys.items() if not isinstance(value, Sweep)}
    fixed_data = {name: value for name, value in data_keys.items() if not isinstance(value, Sweep)}

    names = _listed_names(settings.model.removeprefix("choice(").removesuffix(")"))
    if winner:
        if "source" not in data_keys:
            if not winner.data:
                raise UserError(f"The study '{settings.baseline}' did not record its corpus. Name it with data=.")
            fixed_data = winner.data | fixed_data
        if short_name(checked_name(names[0])) != short_name(winner.model):
            raise UserError(f"The study '{settings.baseline}' tuned {winner.model}, not {names[0]}.")
        inherited_fields = winner.config
    if starting_model:
        fixed_data = starting_model.data | fixed_data
    data = DataConfig(**fixed_data)
    models = _model_variants([checked_name(name) for name in names], inherited_fields, fixed_fields, data)

    if "," in settings.model:
        _check_comparison_of_models(settings, sweeps, names[0])
        return Design(models)
    design = _design_of_factors(replace(models[0], name="baseline"), sweeps, settings, starting_model)
    if settings.folds and not design.can_fold(settings.judged_split):
        raise UserError(
            "folds= scores the training documents, and data.limit or data.categories gives each variant others. "
            "Leave folds= out, so that all are scored on dev."
        )
    return design


def _listed_names(text: str) -> list[str]:
    """Split a list of models or factors at its commas, without repeats."""
    return list(dict.fromkeys(name.strip().removeprefix("model.") for name in text.strip("[]").split(",")))


def _model_variants(
    models: list[str], inherited_fields: Mapping[str, Any], fixed_fields: Mapping[str, Any], data: DataConfig
) -> list[Variant]:
    """Return a variant for each model, with those of the `fixed_fields` that it has. Only the first one inherits."""
    config_types = {model: model_type(model).config_type for model in models}
    known_fields = {field for config_type in config_types.values() for field in config_type.options()}
    for field in fixed_fields:
        if field not in known_fields and field != "epochs":
            raise unknown("key", f"model.{field}", (f"model.{known}" for known in known_fields))
    row_names = without_folders(models)
    variants = []
    for model, config_type in config_types.items():
        fields = {field: value for field, value in fixed_fields.items() if field in config_type.options()}
        if model == models[0]:
            fields = {**inherited_fields, **fields}
        variants.append(Variant(row_names[model], model, config_type.from_values(fields, "model."), data))
    return variants


def _check_comparison_of_models(settings: AblationSettings, sweeps: Mapping[str, Sweep], first_model: str) -> None:
    if sweeps or settings.factors or settings.variants or settings.design == "factorial":
        raise UserError("A comparison of models takes no factors. Ablate each model by itself.")
    if settings.baseline and not (settings.trials or settings.untuned):
        raise UserError(
            f"The study '{settings.baseline}' tuned {first_model} alone, so the other models would be at a "
            "disadvantage. Add trials=N to tune each of them, or untuned=true to compare them as they are."
        )


def _design_of_factors(
    baseline: Variant, sweeps: Mapping[str, Sweep], settings: AblationSettings, starting_model: StartingModel | None
) -> Design:
    """Combine the typed factors and named variants. If there are none, use the factors of the model's YAML.

    A named variant without changes is the baseline, and gives it its name.
    """
    written = _read_variants(settings.variants) if settings.variants else {}
    named_variants = {name: changes for name, changes in written.items() if changes}
    baseline_names = [name for name, changes in written.items() if not changes]
    if len(baseline_names) > 1:
        raise UserError(
            f"The variants '{baseline_names[0]}' and '{baseline_names[1]}' both change nothing. "
            "Keep one, as the name of the baseline."
        )
    if baseline_names:
        baseline = replace(baseline, name=baseline_names[0])

    factors = {name: _levels(name, sweep) for name, sweep in sweeps.items()}
    if settings.factors:
        factors = _chosen_factors(baseline, _listed_names(settings.factors)) | factors
    elif not factors and not named_variants:
        factors = _default_factors(baseline, starting_model)
    if settings.design == "leave_one_out":
        return replace(leave_one_out(baseline, factors, named_variants), labels=tuple(written))
    if named_variants:
        raise UserError("design=factorial combines factors; it cannot take variants= too.")
    return replace(factorial(baseline, factors), labels=tuple(written))


def _levels(name: str, value: Any) -> Levels:
    if isinstance(value, Interval):
        raise UserError(f"A factor needs levels, as model.{name}=0.1,0.5, rather than an interval.")
    return value.values if isinstance(value, Choice) else (value,)


def _declared_levels(baseline: Variant, name: str, declared: Any) -> Levels:
    """Return the levels of a factor in the YAML. If the baseline has moved to one of them, the default is one too."""
    levels = _levels(name, declared)
    if getattr(baseline.config, name) in levels:
        return (*levels, baseline.config.options()[name].default)
    return levels


def _default_factors(baseline: Variant, starting_model: StartingModel | None) -> dict[str, Levels]:
    """Return the factors of the model's YAML that apply to this baseline.

    One that has no effect on it would be called negligible, and one that changes a shape cannot be fine-tuned.
    """
    entries = ModelYaml.of_model(baseline.model).ablation
    unused = unused_fields(baseline.model, baseline.data)
    factors = {}
    for name, text in entries.items():
        declared, when = parse_conditional_entry(name, text)
        unmet = ["judged training texts"] if name in unused else _unmet_conditions(when, baseline, varied=entries)
        if unmet:
            logger.info(f"The factor {name} is left out: it has no effect with {unmet[0]}.")
            continue
        levels = _declared_levels(baseline, name, declared)
        if starting_model is None or all(starting_model.fits({name: level}) for level in levels):
            factors[name] = levels
    return factors


def _chosen_factors(baseline: Variant, names: list[str]) -> dict[str, Levels]:
    """Return the factors that `factors=` names: any in the model's YAML, and any field that is true or false."""
    options = baseline.config.options()
    available: dict[str, Levels] = {name: (False, True) for name, option in options.items() if option.kind is bool}
    for name, text in ModelYaml.of_model(baseline.model).ablation.items():
        declared, _ = parse_conditional_entry(name, text)
        available[name] = _declared_levels(baseline, name, declared)
    for name in names:
        if name in available:
            continue
        if name in options:
            raise UserError(f"The factor {name} has no declared levels. Give them as model.{name}=A,B.")
        raise unknown("factor", name, available)
    return {name: available[name] for name in names}


def _unmet_conditions(when: Mapping[str, Choice], baseline: Variant, varied: Container[str]) -> list[str]:
    """Return the baseline's values that rule a factor out in every variant, as `model.FIELD=VALUE`."""
    options = baseline.config.options()
    unmet = []
    for field, choice in when.items():
        if field not in options:
            raise unknown("field in a factor's `when`", field, options)
        allowed = [options[field].check(f"In a factor's `when`, {field}", value) for value in choice.values]
        value = getattr(baseline.config, field)
        if field not in varied and value not in allowed:
            unmet.append(f"model.{field}={format_value(value)}")
    return unmet


def _read_variants(path: str) -> dict[str, dict[str, Any]]:
    """Return the changes of each variant in the file of `variants=`, by its name."""
    content = read_yaml(path)
    if not isinstance(content, dict) or not all(isinstance(changes, dict) for changes in content.values()):
        raise UserError(f"{path} must map each variant's name to its fields, as `nosim: {{similarity: false}}`.")
    if "baseline" in content or "" in content:
        raise UserError(f"{path}: a variant needs a name other than baseline.")
    variants = {}
    for name, changes in content.items():
        values = {key.removeprefix("model."): _parse_change(key, text) for key, text in changes.items()}
        variants[name] = single_values(values)
    return variants


def _parse_change(key: str, text: Any) -> Any:
    if not key.startswith(DATA):
        return entry(key, text)
    if key not in factor_options():
        raise UserError(f"A variant cannot change {key}. Of the data, it can change {', '.join(factor_options())}.")
    if isinstance(text, str):
        value = parse_data_factor(key, text)
        if not isinstance(value, Choice):
            return value
    raise UserError(f"{key} takes one value in a named variant.")
