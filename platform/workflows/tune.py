"""The `tune` command."""

import logging
import shlex
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading.registry import model_type
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.execution.progress import Progress
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import keeping_ray, start_early
from cohlab.platform.reports import summaries
from cohlab.platform.search import finalists, gain
from cohlab.platform.search.grammar import written
from cohlab.platform.search.importance import importance
from cohlab.platform.search.model_yaml import ENCODER, own_entries, written_space
from cohlab.platform.search.report import StudyReport
from cohlab.platform.search.search import SearchResult, search
from cohlab.platform.search.settings import SearchSettings
from cohlab.platform.search.space import Space
from cohlab.platform.search.stored_study import best_configs, first_searched, notes_of
from cohlab.platform.search.trials import trial_run
from cohlab.platform.store.failure import RunFailed, StorageFailed
from cohlab.platform.tracking.table_report import log_table
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.training.job import Job
from cohlab.platform.workflows import setup
from cohlab.platform.workflows.dry_run import DryRunResult, Plan
from cohlab.platform.workflows.finishing import TestedModel, after_folds, finalize
from cohlab.platform.workflows.requests import SHORT, Request
from cohlab.platform.workflows.train import TrainResult

if TYPE_CHECKING:
    from cohlab.platform.workflows.starting import Start

logger = logging.getLogger("cohlab")
GAIN_METRICS = ("gain", "gain_ci_low", "gain_ci_high", "gain_p")


@dataclass(frozen=True, kw_only=True, repr=False)
class TuneResult(TrainResult):
    """The rows are the trials."""

    study: str
    trials: dict[str, int]
    stopped: str
    gain: dict[str, Any] | None
    importance: dict[str, float] | None
    front: list[dict[str, Any]] | None


def tune(request: Request[SearchSettings]) -> TuneResult | DryRunResult:
    request, start = setup.started(request)
    notes = notes_of(request.settings.study) if request.settings.study else {}
    settings, space = request.settings, _space(request, start, notes)
    resources = setup.resources_for(settings, alone=False)
    with keeping_ray():
        data = setup.TrainingData.prepared(request.data, start)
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
            default, warnings = replace(template, config=space.base), list(data.corpus.warnings)
            gained = _gain(found, tested.job, default, settings, resources, request.progress, warnings)
            scores = summaries.scores(
                "test", tested.test, tested.dev, f"{template.folds} folds" if template.folds else "dev"
            )
            winner = f"Winner: {shlex.join(_repeating(settings, tested.job.config, start))}"
            shares, command = importance(found.trials, space, found.goal), _command(settings, data, request.model)
            report = StudyReport(found, space, gained, shares, scores, winner, command, warnings)
            keys = _keys(report)
            _log(report, default, tested, keys)
    header, *rows = report.records()
    return TuneResult(
        **tested.keys() | keys,
        blocks=[*report.blocks(), f"Run: {tested.run.id}", f"Open the report: cohlab ui run={found.parent.id}"],
        records=[dict(zip(header, each, strict=True)) for each in rows],
    )


def _space(request: Request[SearchSettings], start: "Start | None", notes: dict[str, Any]) -> Space:
    """The model's space or the user's. A field that a preset or the user sets is fixed, or swept as typed."""
    settings, name = request.settings, request.settings.model
    defaults = start.config if start else model_type(name).config_type()
    # A study that searches the encoder goes on doing so, or a wider model.filters would set its other trials aside.
    entries = written_space(name, settings.space, about=() if ENCODER in first_searched(notes) else request.model)
    space = Space.build(defaults, setup.objective(name, settings), entries, setup.model_values(name, request))
    space.check_conditions(own_entries(name, settings.space), typed=request.model)
    if start:
        start.check(space.base.values())
        space = start.narrowed(space, {*request.model, *own_entries(name, settings.space)})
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
    for job in final.seeded(2 * settings.seeds * settings.gain, skipping=len(plan.runs)):
        plan.add("the winner or the default, for the gain", job, "test")
    return plan


def _fold_seeds(found: SearchResult) -> int:
    return found.finals.seeds if found.finals and found.ranked[0].number in found.finals.means else 1


def score_winner(found: SearchResult, resources: Resources, data: dict[str, Any]) -> TestedModel:
    """Score the winner on test and log its model. After a cross-validation it first trains on all of train."""
    number = found.ranked[0].number
    name = f"trial {number} on all of train"
    tested = finalize(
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


def _gain(
    found: SearchResult,
    winner: Job,
    default: Job,
    settings: SearchSettings,
    resources: Resources,
    progress: Progress,
    warnings: list[str],
) -> gain.Gain | None:
    """The default gets its epochs as the winner did. If it cannot be trained, that is added to the `warnings`."""
    try:
        if settings.gain:
            default = after_folds(default, resources, _fold_seeds(found))
            return gain.gain(winner, default, settings.seeds, resources, found, progress)
    except StorageFailed:
        raise
    except RunFailed as error:
        warnings.append(f"The winner could not be compared with the default. {error}")
    return None


def _repeating(settings: SearchSettings, config: Config, start: "Start | None") -> list[str]:
    first = f"init={settings.init}" if start else f"model={settings.model}"
    return [first, *_changed(config, "model.", start.config if start else None)]


def _changed(config: Config, prefix: str = "", was: Config | None = None) -> list[str]:
    """The keys that set it."""
    defaults = was.values() if was else {name: spec.default for name, spec in config.options().items()}
    changed = {prefix + name: each for name, each in config.values().items() if each != defaults[name]}
    return [f"{SHORT.get(key, key) if 'data.' in key else key}={written(each)}" for key, each in changed.items()]


def _command(settings: SearchSettings, data: setup.TrainingData, fields: dict[str, Any]) -> str:
    own = _changed(replace(settings, model="dcm", study=None, preset=None))
    typed = [f"model.{name}={written(value)}" for name, value in fields.items()]
    reading = _changed(DataConfig(**data.settings), "data.")
    return shlex.join(["cohlab", "tune", f"model={settings.model}", *reading, *own, *typed])


def _keys(report: StudyReport) -> dict[str, Any]:
    found, goal = report.found, report.found.goal
    front = [{"params": each.params, "score": goal.score(each), "cost": each.cost} for each in goal.front(found.trials)]
    return {
        "study": found.study,
        "trials": found.counts,
        "stopped": found.stopped,
        "gain": report.gain and asdict(report.gain),
        "importance": report.importance and report.importance.shares,
        "front": front if goal.cost else None,
        "warnings": report.warnings,
    }


def _log(report: StudyReport, default: Job, tested: TestedModel, keys: dict[str, Any]) -> None:
    parent, metric = report.found.parent, report.found.goal.metric
    log_table(parent, report, report.figures(default), keys, report.verdict)
    tags = {"stopped": report.found.stopped, "result": f"test {metric} {tested.test['metrics'][metric]:.3f}"}
    if gained := report.gain:
        low, high = gained.ci
        parent.log_metrics(dict(zip(GAIN_METRICS, (gained.delta, low, high, gained.p), strict=True)))
        tags["verdict"] = gained.verdict
        tags["result"] += f"; gain {gained.delta:+z.3f} [{low:+.3f}, {high:+.3f}], {gained.verdict}"
    else:
        parent.withdraw(*GAIN_METRICS, "verdict")
    parent.set_tags(tags)
    parent.end("complete")
