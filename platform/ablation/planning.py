"""From what the user asked for to a design."""

import logging
from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from typing import Any

from cohlab.models.errors import UserError, unknown
from cohlab.models.loading.registry import checked_name, model_type, short_name
from cohlab.platform.ablation.design import DATA, Design, Variant, factorial, leave_one_out
from cohlab.platform.config.ablation_settings import AblationSettings
from cohlab.platform.config.data_factors import factor_options, parse_data_factor
from cohlab.platform.config.grammar import Choice, Interval, Sweep, format_value, single_values
from cohlab.platform.config.model_yaml import ModelYaml, entry, parse_conditional_entry, read_yaml
from cohlab.platform.corpus.settings import DataConfig


def plan_design(
    settings: AblationSettings,
    values: Mapping[str, Any],
    data: Mapping[str, Any],
    winner: Mapping[str, Any] | None = None,
    fits: Callable[[dict[str, Any]], bool] | None = None,
) -> Design:
    """`values` and `data` are the `model.*` and `data.*` arguments.

    A sweep is a factor, and a single value changes the baseline. Unless the user names them, the model's own factors
    are used only as far as their change `fits`.
    """
    names = _names(settings.model.removeprefix("choice(").removesuffix(")"))
    sweeps = {name: value for name, value in values.items() if isinstance(value, Sweep)}
    fixed = {name: value for name, value in values.items() if name not in sweeps}
    sweeps |= {DATA + name: value for name, value in data.items() if isinstance(value, Sweep)}
    if settings.baseline and winner and not winner["data"] and "source" not in data:
        raise UserError(f"The study '{settings.baseline}' did not record its corpus. Name it with data=.")
    of_study = {} if not winner or "source" in data else winner["data"] or {}
    corpus = DataConfig(**of_study | {name: value for name, value in data.items() if DATA + name not in sweeps})
    if winner and short_name(checked_name(names[0])) != short_name(winner["model"]):
        raise UserError(f"The study '{settings.baseline}' tuned {winner['model']}, not {names[0]}.")
    inherited = winner["config"] if winner else {}
    variants = _models([checked_name(each) for each in names], inherited, fixed, corpus)
    if "," in settings.model:
        if sweeps or settings.factors or settings.variants or settings.design == "factorial":
            raise UserError("A comparison of models takes no factors. Ablate each model by itself.")
        if settings.baseline and not (settings.trials or settings.untuned):
            raise UserError(
                f"The study '{settings.baseline}' tuned {names[0]} alone, so the other models would be at a "
                "disadvantage. Add trials=N to tune each of them, or untuned=true to compare them as they are."
            )
        return Design(variants)

    baseline = replace(variants[0], name="baseline")
    named = _named_variants(settings.variants) if settings.variants else {}
    factors = {name: _levels(name, sweep) for name, sweep in sweeps.items()}
    if settings.factors or not (factors or named):
        declared = _declared_factors(baseline, settings.factors)
        if fits and not settings.factors:
            declared = {name: own for name, own in declared.items() if all(fits({name: each}) for each in own)}
        factors = declared | factors
    if settings.design == "leave_one_out":
        return leave_one_out(baseline, factors, named)
    if named:
        raise UserError("design=factorial combines factors; it cannot take variants= too.")
    return factorial(baseline, factors)


def can_fold(design: Design, settings: AblationSettings) -> bool:
    """Whether the variants would still be scored on the same documents in a cross-validation."""
    parts_of_train = {(variant.data.limit, variant.data.categories) for variant in design.variants}
    return len(parts_of_train) == 1 or settings.judged_split == "test"


def check_paired(design: Design, settings: AblationSettings) -> None:
    if settings.folds and not can_fold(design, settings):
        raise UserError(
            "folds= scores the training documents, and data.limit or data.categories gives each variant others. "
            "Leave folds= out, so that all are scored on dev."
        )


def _names(listed: str) -> list[str]:
    return list(dict.fromkeys(each.strip().removeprefix("model.") for each in listed.strip("[]").split(",")))


def _models(
    names: list[str], inherited: Mapping[str, Any], fixed: Mapping[str, Any], data: DataConfig
) -> list[Variant]:
    """Each model takes those of the `fixed` values that it has a field for."""
    kinds = {name: model_type(name).config_type for name in names}
    known = {field for kind in kinds.values() for field in kind.options()}
    for field in fixed.keys() - known - {"epochs"}:
        raise unknown("key", f"model.{field}", (f"model.{each}" for each in known))
    variants = []
    for name, kind in kinds.items():
        own = {field: value for field, value in fixed.items() if field in kind.options()}
        variants.append(
            Variant(name, name, kind.from_values({**inherited, **own} if name == names[0] else own, "model."), data)
        )
    return variants


def _levels(name: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, Interval):
        raise UserError(f"A factor needs levels, as model.{name}=0.1,0.5, rather than an interval.")
    return value.values if isinstance(value, Choice) else (value,)


def _declared_factors(baseline: Variant, wanted: str | None) -> dict[str, tuple[Any, ...]]:
    """The default is a level of each too, for a baseline that has moved away from it to a declared one.

    One that has no effect on this baseline would be called negligible, so it runs only if it is `wanted`.
    """
    options, declared, factors = baseline.config.options(), ModelYaml.of_model(baseline.model).ablation, {}
    for name, text in declared.items():
        given, when = parse_conditional_entry(name, text)
        if wanted is None and (unmet := _unmet(when, baseline, varied=declared)):
            logging.getLogger("cohlab").info(f"The factor {name} is left out: it has no effect with {unmet[0]}.")
            continue
        levels = _levels(name, given)
        factors[name] = (*levels, options[name].default) if getattr(baseline.config, name) in levels else levels
    if wanted is None:
        return factors
    switches = {name: (False, True) for name, spec in options.items() if spec.kind is bool}
    available = switches | factors
    for name in set(_names(wanted)) - available.keys():
        if name in options:
            raise UserError(f"The factor {name} has no declared levels. Give them as model.{name}=A,B.")
        raise unknown("factor", name, available)
    return {name: available[name] for name in _names(wanted)}


def _unmet(when: Mapping[str, Choice], baseline: Variant, varied: Container[str]) -> list[str]:
    """The baseline's values that rule a factor out in every variant."""
    options, unmet = baseline.config.options(), []
    for other, listed in when.items():
        if other not in options:
            raise unknown("field in a factor's `when`", other, options)
        allowed = [options[other].check(f"In a factor's `when`, {other}", each) for each in listed.values]
        if other not in varied and (value := getattr(baseline.config, other)) not in allowed:
            unmet.append(f"model.{other}={format_value(value)}")
    return unmet


def _named_variants(path: str) -> dict[str, dict[str, Any]]:
    content = read_yaml(path)
    if not isinstance(content, dict) or not all(isinstance(each, dict) for each in content.values()):
        raise UserError(f"{path} must map each variant's name to its fields, as `nosim: {{similarity: false}}`.")
    if "baseline" in content or "" in content:
        raise UserError(f"{path}: a variant needs a name other than baseline.")
    return {
        name: single_values({key.removeprefix("model."): _change(key, text) for key, text in changes.items()})
        for name, changes in content.items()
    }


def _change(key: str, given: Any) -> Any:
    if not key.startswith(DATA):
        return entry(key, given)
    if key not in factor_options():
        raise UserError(f"A variant cannot change {key}. Of the data, it can change {', '.join(factor_options())}.")
    if not isinstance(given, str) or isinstance(value := parse_data_factor(key, given), Choice):
        raise UserError(f"{key} takes one value in a named variant.")
    return value
