"""The `tune` command."""

import logging
import shlex
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading.registry import model_type, plugin_of
from cohlab.platform.commands.train import TrainResult
from cohlab.platform.config.grammar import format_value
from cohlab.platform.config.model_yaml import fields_written_by_user, space_entries
from cohlab.platform.config.progress import Progress
from cohlab.platform.config.requests import SHORT_NAMES, Request
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stored_corpus import warnings_of
from cohlab.platform.evaluation.report import over_seeds
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import keeping_ray, start_early
from cohlab.platform.reports.notices import warn
from cohlab.platform.runtime.final_model import FinalModel, job_after_folds, train_final_model
from cohlab.platform.runtime.plan import DryRunResult, Plan
from cohlab.platform.runtime.runtime import objective, typed_fields
from cohlab.platform.runtime.training_data import TrainingData, recorded_settings
from cohlab.platform.search import finalists, gain, study_corpus
from cohlab.platform.search.command_line import changed, model_arguments
from cohlab.platform.search.fresh_seeds import on_fresh_seeds
from cohlab.platform.search.importance import importance
from cohlab.platform.search.report import StudyReport
from cohlab.platform.search.search import SearchResult, search
from cohlab.platform.search.space import Space
from cohlab.platform.search.stored_study import best_configs, first_searched, fixed_fields, notes_of
from cohlab.platform.search.trials import trial_run
from cohlab.platform.store.failure import RunFailed, StorageFailed
from cohlab.platform.tracking.table_report import log_table
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.training.job import Job

if TYPE_CHECKING:
    from cohlab.platform.trained.starting_model import StartingModel

logger = logging.getLogger("cohlab")
GAIN_METRICS = ("gain", "gain_ci_low", "gain_ci_high", "gain_p")
FINE_TUNING_FIELDS = ("learning_rate", "epochs", "patience")


@dataclass(frozen=True, kw_only=True, repr=False)
class TuneResult(TrainResult):
    """The rows are the trials. `test_mean` is the winner's result; `test` is that of the one model that is saved."""

    test_mean: dict[str, Any] | None  # over fresh seeds; None with gain=false
    saved_model: dict[str, Any]  # the `seed` and `test` scores of the model in `run`
    study: str
    trials: dict[str, int]
    stopped: str
    gain: dict[str, Any] | None
    importance: dict[str, float] | None
    front: list[dict[str, Any]] | None

    def to_dict(self) -> dict[str, Any]:
        """What `format=json` prints, with the winner's result first."""
        return dict.fromkeys(("test_mean", "gain", "saved_model")) | super().to_dict()


def tune(request: Request[SearchSettings]) -> TuneResult | DryRunResult:
    """Search a model's hyperparameters on dev, then score the winner on test."""
    request, start = runtime.started(request)
    notes = notes_of(request.settings.study) if request.settings.study else {}
    settings, space = request.settings, _space(request, start, notes)
    resources = runtime.resources_for(settings, alone=False)
    with keeping_ray():
        data, data_warnings = _training_data(request, start, notes)
        template = data.job(settings.model, space.config(space.default()), settings)
        settings = _with_method(request, template, notes)
        data.warn_of_small_dev(settings)
        template = replace(template, folds=settings.folds or None, precision=settings.precision or template.precision)
        if settings.dry_run:
            return _plan(template, space, settings, resources).result(settings.seconds, fills=settings.trials is None)
        if not notes:  # a new study is sure to have trials
            start_early("cohlab.platform.search.preloaded")
        with Tracker.session() as tracker:
            found = search(template, space, settings, resources, tracker, request.progress, data=data.settings)
            tested = score_winner(found, resources, data.settings)
            default = replace(template, config=space.base)
            warnings = list(dict.fromkeys(data_warnings + tested.warnings))
            means, gained = _mean_and_gain(found, tested.job, default, settings, resources, request.progress, warnings)
            report = StudyReport(
                found=found,
                space=space,
                test_mean=means,
                gain=gained,
                saved_test=tested.test,
                dev=tested.dev,
                importance=importance(found.trials, space, found.goal),
                winner=f"Winner: {shlex.join(_repeating(settings, tested.job.config, start))}",
                command=_command(settings, data, _kept_sweeps(request, space, notes) | request.model),
                warnings=warnings,
            )
            keys = _keys(report, tested)
            _log(report, default, keys)
    header, *rows = report.records()
    return TuneResult(
        **tested.json_keys() | keys,
        blocks=[*report.blocks(), f"Run: {tested.run.id}", f"Open the report: cohlab ui run={found.parent.id}"],
        records=[dict(zip(header, each, strict=True)) for each in rows],
    )


def _training_data(
    request: Request[SearchSettings], start: "StartingModel | None", notes: dict[str, Any]
) -> tuple[TrainingData, list[str]]:
    """Return the corpus, which for a study that goes on is the one that it started with, and what to say of that."""
    if study := request.settings.study:
        data = recorded_settings(DataConfig(**start.reading(request.data) if start else request.data))
        if corpus := study_corpus.earlier_corpus(study, notes, data, start.run.id if start else None):
            return TrainingData(corpus, data), warn([study_corpus.EARLIER_RULES, *warnings_of(corpus)])
    return TrainingData.prepared(request.data, start), []


def _stored_sweeps(settings: SearchSettings, notes: dict[str, Any]) -> dict[str, Any]:
    """Return the sweeps that a study keeps from its start, whatever this release has in the model's YAML.

    There are none if the user has written the space, in `space=` or beside a model of their own.
    """
    return {} if settings.space is not None or plugin_of(settings.model) else first_searched(notes)


def _kept_sweeps(request: Request[SearchSettings], space: Space, notes: dict[str, Any]) -> dict[str, Any]:
    """Return the stored sweeps that a new study would not have unless they were typed."""
    name = request.settings.model
    if not (stored := _stored_sweeps(request.settings, notes)):
        return {}
    today = Space.build(space.base, space.metric, space_entries(name, None), {}).dimensions
    kept = {field: dimension for field, dimension in space.dimensions.items() if field in stored}
    return {field: dimension.sweep for field, dimension in kept.items() if dimension != today.get(field)}


def _space(request: Request[SearchSettings], start: "StartingModel | None", notes: dict[str, Any]) -> Space:
    """The model's space or the user's. A field that a preset or the user sets is fixed, or swept as typed."""
    settings, name = request.settings, request.settings.model
    defaults = model_type(name).config_type()
    if start:  # a study keeps the defaults of fine-tuning that it started with
        first = fixed_fields(notes.get("identity", {}))
        kept = {field: first[field] for field in FINE_TUNING_FIELDS if field in first}
        defaults = replace(start.config, **kept)
    entries, stored = space_entries(name, settings.space), _stored_sweeps(settings, notes)
    space = Space.build(defaults, objective(name, settings), entries, typed_fields(name, request), stored)
    space.check_conditions(fields_written_by_user(name, settings.space), typed=request.model)
    if start:
        start.check(space.base.values())
        space = start.narrowed(space, {*request.model, *fields_written_by_user(name, settings.space), *stored})
    if model_type(name).builds_on(defaults) and "base" in space.dimensions:
        raise UserError("model.base takes one value in a search; `ablate` can compare several.")
    if settings.sampler == "grid":
        space.check_grid()
    if settings.start_from and not space.dimensions.keys() & best_configs(settings.start_from)[0].keys():
        raise UserError(f"The study '{settings.start_from}' has none of the fields that this search varies.")
    return space


def _with_method(request: Request[SearchSettings], template: Job, notes: dict[str, Any]) -> SearchSettings:
    """Fill in how the winner is chosen. A study that goes on keeps the way that it started with."""
    settings, started = request.settings, "identity" in notes
    folds = settings.folds
    if folds is None:
        folds = notes["identity"]["folds"] if started else finalists.folds_for(template, finalists.TINY_DEV)
        if folds and not started:
            logger.info(f"Dev is too small to choose by, so trials run on {folds} folds of train; folds=0 uses dev.")
    if started:
        settings = replace(settings, precision=settings.precision or notes["identity"].get("precision", "fp32"))
    if started and not notes.get("confirms"):
        logger.info("This study is from release 0.1, so it has finalists and a gain only with finalists=3 gain=true.")
        return replace(settings, folds=folds, gain=settings.gain and "gain" in request.given)
    return replace(settings, folds=folds, finalists=settings.finalists or finalists.FINALISTS)


def _plan(template: Job, space: Space, settings: SearchSettings, resources: Resources) -> Plan:
    plan = Plan(resources)
    plan.add_search(template, space, settings)
    final = template.on_all_of_train(template.epochs) if template.folds else template
    if settings.gain:
        for job in final.seeded(2 * settings.seeds, skipping=len(plan.runs)):
            plan.add("the winner or the default, for the gain", job, "test")
    return plan


def _fold_seeds(found: SearchResult) -> int:
    return found.finals.seeds if found.finals and found.ranked[0].number in found.finals.means else 1


def score_winner(found: SearchResult, resources: Resources, data: dict[str, Any]) -> FinalModel:
    """Score the winner on test and log its model. After a cross-validation it first trains on all of train."""
    number = found.ranked[0].number
    name = f"trial {number} on all of train"
    tested = train_final_model(
        found.job,
        resources,
        data,
        lambda job: found.parent.child(name, job) if found.job.folds else trial_run(found.parent, number, job),
        seeds=_fold_seeds(found),
    )
    found.parent.log_metrics(tested.dev, "dev_")
    found.parent.log_metrics(tested.test["metrics"], "test_")
    found.parent.point_to(tested.run)
    return tested


def _mean_and_gain(
    found: SearchResult,
    winner: Job,
    default: Job,
    settings: SearchSettings,
    resources: Resources,
    progress: Progress,
    warnings: list[str],
) -> tuple[dict[str, Any] | None, gain.Gain | None]:
    """Return the winner's mean test scores and its gain. If a training fails, that is added to the `warnings`."""
    if not settings.gain:
        return None, None
    sides, failures = {"winner": winner}, []
    try:
        default = job_after_folds(default, resources, _fold_seeds(found))  # it gets its epochs as the winner did
        if default.config != winner.config:
            sides["default"] = default
    except StorageFailed:
        raise
    except RunFailed as error:
        failures.append(str(error))
    results, failed_runs = on_fresh_seeds(sides, settings.seeds, resources, found, progress)
    means = over_seeds(results["winner"]) if "winner" in results else None
    if failures := failures + failed_runs:
        warnings.append(f"The winner could not be compared with the default. {failures[0]}")
        return means, None
    default_results = results.get("default", results["winner"])
    return means, gain.gain(results["winner"], default_results, winner.metric, settings.within)


def _repeating(settings: SearchSettings, config: Config, start: "StartingModel | None") -> list[str]:
    """Return the arguments with which `train` trains this configuration."""
    first = f"init={settings.init}" if start else f"model={settings.model}"
    return [first, *model_arguments(changed(config, start.config if start else None))]


def _command(settings: SearchSettings, data: TrainingData, fields: dict[str, Any]) -> str:
    """Return the command that repeats the search as a new study."""
    keys: dict[str, Any] = {"model": settings.model}
    for name, value in changed(DataConfig(**data.settings)).items():
        keys[SHORT_NAMES.get(f"data.{name}", f"data.{name}")] = value
    keys |= changed(replace(settings, study=None, preset=None))
    arguments = [f"{key}={format_value(value)}" for key, value in keys.items()]
    return shlex.join(["cohlab", "tune", *arguments, *model_arguments(fields)])


def _keys(report: StudyReport, tested: FinalModel) -> dict[str, Any]:
    found, goal = report.found, report.found.goal
    front = [{"params": each.params, "score": goal.score(each), "cost": each.cost} for each in goal.front(found.trials)]
    return {
        "test_mean": report.test_mean,
        "gain": report.gain and asdict(report.gain),
        "saved_model": {"seed": tested.job.seed, "test": tested.test["metrics"]},
        "study": found.study,
        "trials": found.counts,
        "stopped": found.stopped,
        "importance": report.importance and report.importance.shares,
        "front": front if goal.cost else None,
        "warnings": report.warnings,
    }


def _log(report: StudyReport, default: Job, keys: dict[str, Any]) -> None:
    parent = report.found.parent
    log_table(parent, report, report.figures(default), keys, f"{report.headline} {report.verdict}")
    tags = {"stopped": report.found.stopped, "result": report.summary}
    if report.test_mean:
        parent.log_metrics(report.test_mean["metrics"], "test_mean_")
    else:
        parent.withdraw(*(f"test_mean_{metric}" for metric in report.saved_test["metrics"]))
    if gained := report.gain:
        parent.log_metrics(dict(zip(GAIN_METRICS, (gained.delta, *gained.ci, gained.p), strict=True)))
        tags["verdict"] = gained.verdict
    else:
        parent.withdraw(*GAIN_METRICS, "verdict")
    parent.set_tags(tags)
    parent.end("complete")
