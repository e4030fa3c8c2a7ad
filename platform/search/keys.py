"""Turn the keys of `tune` into a `Search`, and a search or its winner back into keys that a shell takes."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading.registry import model_type, plugin_of
from cohlab.platform.config.grammar import Choice, format_value, parse
from cohlab.platform.config.model_yaml import fields_written_by_user, space_entries
from cohlab.platform.config.requests import SHORT_NAMES
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stored_corpus import warnings_of
from cohlab.platform.reports.notices import warn
from cohlab.platform.runtime.runtime import Runtime, make_job, objective, typed_fields, unused_fields
from cohlab.platform.runtime.training_data import TrainingData, recorded_settings
from cohlab.platform.search import stored_study
from cohlab.platform.search.folds import choose_folds, warn_of_tiny_dev
from cohlab.platform.search.lag import default_lag
from cohlab.platform.search.search import Search
from cohlab.platform.search.space import Space
from cohlab.platform.training.job import Job

DEFAULT_FINALISTS = 3
FINE_TUNING_FIELDS = ("learning_rate", "epochs", "patience")
OTHER_TEXT_RULES = (
    "This study goes on with the corpus that it started with, which an earlier cohlab prepared; the input is not "
    "read again. For today's splits and removal of leaks, start a study of another name."
)

Notes = Mapping[str, Any]  # of the stored study that goes on; empty for a new one


def search_from_keys(runtime: Runtime[SearchSettings]) -> Search:
    """Return the search that a command's keys describe. A study that goes on keeps its own defaults."""
    typed_settings = runtime.settings
    notes = stored_study.notes_of(typed_settings.study) if typed_settings.study else {}
    _space(runtime, notes, None)  # so that a mistake in it shows before the corpus is prepared
    data, warnings = _training_data(runtime, notes)
    space = _space(runtime, notes, data.corpus)

    template = make_job(typed_settings.model, space.config(space.default()), data, typed_settings)
    settings = _with_defaults(typed_settings, template, notes)
    if settings.lag is None:  # it is filled in so that the command repeats the search on a machine of any size
        stored_lag = notes.get("lag")
        resources = runtime.resources.for_jobs([template])
        settings = replace(settings, lag=default_lag(resources) if stored_lag is None else stored_lag)
    template = replace(template, folds=settings.folds or None, precision=settings.precision or template.precision)
    warn_of_tiny_dev(template)

    model_fields = _sweeps_of_this_study_alone(settings, space, notes) | runtime.request.model
    return Search(template, space, settings, data.settings, warnings, _tune_command(settings, data, model_fields))


def _space(runtime: Runtime[SearchSettings], notes: Notes, corpus: Corpus | None) -> Space:
    """Return the model's space or the user's. A field that a preset or the user sets is fixed, or swept as typed."""
    settings, request, starting_model = runtime.settings, runtime.request, runtime.starting_model
    model = settings.model
    defaults = model_type(model).config_type()
    if starting_model:  # a study keeps the defaults of fine-tuning that it started with
        first_values = stored_study.fixed_fields(notes)
        kept = {field: first_values[field] for field in FINE_TUNING_FIELDS if field in first_values}
        defaults = replace(starting_model.config, **kept)
    unused = unused_fields(model, runtime.data_config(request.data))
    entries = {name: entry for name, entry in space_entries(model, settings.space).items() if name not in unused}
    stored_sweeps = _stored_sweeps(settings, notes)
    metric = objective(model, settings, corpus)
    space = Space.build(defaults, metric, entries, typed_fields(model, request), stored_sweeps)

    written_fields = fields_written_by_user(model, settings.space)
    space.check_conditions(written_fields, typed=request.model)
    if starting_model:
        starting_model.check(space.base.values())
        space = space.for_fine_tuning(starting_model, {*request.model, *written_fields, *stored_sweeps})
    if model_type(model).builds_on(defaults) and "base" in space.dimensions:
        raise UserError("model.base takes one value in a search; `ablate` can compare several.")
    if settings.sampler == "grid":
        space.check_grid()
    if settings.start_from and space.dimensions.keys().isdisjoint(stored_study.best_configs(settings.start_from)[0]):
        raise UserError(f"The study '{settings.start_from}' has none of the fields that this search varies.")
    return space


def _stored_sweeps(settings: SearchSettings, notes: Notes) -> dict[str, Any]:
    """Return the sweeps that a study keeps from its start, whatever this release has in the model's YAML.

    There are none if the user has written the space, in `space=` or beside a model of their own.
    """
    if settings.space is not None or plugin_of(settings.model):
        return {}
    return stored_study.searched_fields(notes)


def _sweeps_of_this_study_alone(settings: SearchSettings, space: Space, notes: Notes) -> dict[str, Any]:
    """Return the stored sweeps that a new study would not have unless they were typed."""
    stored_sweeps = _stored_sweeps(settings, notes)
    if not stored_sweeps:
        return {}
    todays_dimensions = Space.build(space.base, space.metric, space_entries(settings.model, None), {}).dimensions
    return {
        field: dimension.sweep
        for field, dimension in space.dimensions.items()
        if field in stored_sweeps and dimension != todays_dimensions.get(field)
    }


def _training_data(runtime: Runtime[SearchSettings], notes: Notes) -> tuple[TrainingData, list[str]]:
    """Return the corpus, which for a study that goes on is the one that it started with, and any warnings of that."""
    if study := runtime.settings.study:
        data_settings = recorded_settings(runtime.data_config(runtime.request.data))
        init = runtime.starting_model.run_id if runtime.starting_model else None
        if corpus := stored_study.corpus_of_other_text_rules(study, notes, data_settings, init):
            return TrainingData(corpus, data_settings), warn([OTHER_TEXT_RULES, *warnings_of(corpus)])
    return runtime.data, []


def _with_defaults(settings: SearchSettings, template: Job, notes: Notes) -> SearchSettings:
    """Fill in the finalists and folds. A study that goes on keeps its folds and precision."""
    settings = replace(settings, finalists=settings.finalists or DEFAULT_FINALISTS)
    if not notes:
        return replace(settings, folds=choose_folds(settings.folds, [template]))
    identity = notes["identity"]
    folds = identity["folds"] if settings.folds is None else settings.folds
    return replace(settings, folds=folds, precision=settings.precision or identity["precision"])


def _tune_command(settings: SearchSettings, data: TrainingData, model_fields: Mapping[str, Any]) -> str:
    """Return the command that repeats the search as a new study."""
    keys: dict[str, Any] = {"model": settings.model}
    for name, value in changed_values(DataConfig(**data.settings)).items():
        key = f"data.{name}"
        keys[SHORT_NAMES.get(key, key)] = value
    keys |= changed_values(replace(settings, study=None, preset=None))
    arguments = [f"{key}={format_value(value)}" for key, value in keys.items()]
    return shlex.join(["cohlab", "tune", *arguments, *model_arguments(model_fields)])


def train_arguments(runtime: Runtime[SearchSettings], config: Config) -> str:
    """Return the arguments with which `train` trains this configuration, quoted for a shell."""
    if runtime.starting_model:
        model = f"init={runtime.settings.init}"
        fields = changed_values(config, runtime.starting_model.config)
    else:
        model = f"model={runtime.settings.model}"
        fields = changed_values(config)
    return shlex.join([model, *model_arguments(fields)])


def model_arguments(fields: Mapping[str, Any]) -> list[str]:
    """Return `model.FIELD=VALUE` for each value or sweep, not yet quoted for a shell."""
    return [f"model.{name}={_in_grammar(value)}" for name, value in fields.items()]


def changed_values(config: Config, original: Config | None = None) -> dict[str, Any]:
    """Return the values that differ from those of `original`, or else from the defaults."""
    defaults = original.values() if original else {name: option.default for name, option in config.options().items()}
    return {name: value for name, value in config.values().items() if value != defaults[name]}


def _in_grammar(value: Any) -> str:
    """Write a value for Hydra's grammar, and quote any text that it would misread, such as a path with a comma."""
    if isinstance(value, Choice):
        return f"choice({','.join(map(_in_grammar, value.values))})"
    if not isinstance(value, str):
        return format_value(value)
    with suppress(UserError):
        if parse("value", value) == value:
            return value
    return QuotedString(value, Quote.double).with_quotes()
