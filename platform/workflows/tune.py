"""The `tune` command."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from cohlab.models.errors import UserError
from cohlab.models.loading.registry import model_type
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import keeping_ray
from cohlab.platform.reports import summaries
from cohlab.platform.reports.tables import Block
from cohlab.platform.search.grammar import written
from cohlab.platform.search.model_yaml import written_space
from cohlab.platform.search.search import SearchResult, search
from cohlab.platform.search.settings import SearchSettings
from cohlab.platform.search.space import Space
from cohlab.platform.search.trials import Status, trial_run
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.workflows import setup
from cohlab.platform.workflows.dry_run import DryRunResult, Plan
from cohlab.platform.workflows.finishing import TestedModel, finalize
from cohlab.platform.workflows.requests import Request, Update
from cohlab.platform.workflows.train import TrainResult


@dataclass(frozen=True, kw_only=True, repr=False)
class TuneResult(TrainResult):
    """The rows are the complete trials, the winner first."""

    study: str
    trials: dict[str, int]


def tune(request: Request[SearchSettings]) -> TuneResult | DryRunResult:
    settings, space = request.settings, _space(request)
    resources = setup.resources_for(settings, alone=False)
    with keeping_ray():
        data = setup.TrainingData.prepared(request.data)
        template = data.job(settings.model, space.config(space.default()), settings)
        data.warn_of_small_dev(settings)
        if settings.dry_run:
            plan = Plan(resources)
            plan.add_search(template, space, settings)
            return plan.result(settings.seconds, fills=settings.trials is None)
        with Tracker.session() as tracker:
            with request.progress("trial") as update:
                found = search(
                    template, space, settings, resources, tracker, partial(_show, update), data=data.settings
                )
            tested = score_winner(found, resources, data.settings)
    records = [{"trial": each.number, "score": each.value, **each.params} for each in found.ranked]
    blocks = [*_trial_blocks(found, tested), *tested.blocks(settings.folds, found.parent)]
    return TuneResult(**tested.keys(), study=found.study, trials=found.counts, blocks=blocks, records=records)


def _space(request: Request[SearchSettings]) -> Space:
    """The model's space or the user's. A field that a preset or the user sets is fixed, or swept as typed."""
    settings, name = request.settings, request.settings.model
    entries, defaults = written_space(name, settings.space), model_type(name).config_type()
    space = Space.build(defaults, setup.objective(name, settings), entries, setup.model_values(name, request))
    if model_type(name).builds_on(defaults) and "base" in space.dimensions:
        raise UserError("model.base takes one value in a search; `ablate` can compare several.")
    if settings.sampler == "grid":
        space.check_grid()
    return space


def score_winner(found: SearchResult, resources: Resources, data: dict[str, Any]) -> TestedModel:
    """Score the winner on test and log its model. After a cross-validation it first trains on all of train."""
    number = found.ranked[0].number
    name = f"trial {number} on all of train"
    tested = finalize(
        found.job,
        resources,
        data,
        lambda job: found.parent.child(name, job) if found.job.folds else trial_run(found.parent, number, job),
    )
    found.parent.log_metrics(tested.dev, "dev_")
    found.parent.log_metrics(tested.test["metrics"], "test_")
    found.parent.point_to(tested.run)
    found.parent.end("complete")
    return tested


def _show(update: Update, status: Status) -> None:
    parts = [] if status.best is None else [f"best {status.best:.3f}"]
    parts += [f"{count} {state}" for state, count in status.ended.items() if count]
    parts += [f"#{number} epoch {epoch.number}: {epoch.best:.3f}" for number, epoch in list(status.running.items())[:4]]
    update(sum(status.ended.values()), status.total, ", ".join(parts))


def _trial_blocks(found: SearchResult, tested: TestedModel) -> list[Block]:
    counts = ", ".join(f"{count} {state}" for state, count in found.counts.items())
    objective = f"{'folds' if found.job.folds else 'dev'} {found.job.metric}"
    best = summaries.best_trials(f"Best trials of {found.study} ({counts})", objective, found.ranked, found.seed_means)
    config = tested.job.config
    changed = {name: value for name, value in config.values().items() if value != config.options()[name].default}
    keys = [f"model.{name}={written(value)}" for name, value in changed.items()]
    return [best, " ".join([f"Winner: model={tested.job.model}", *keys]) + "\n"]
