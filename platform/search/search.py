"""A whole search: trials and finalists, up to the choice of a winner."""

import logging
import shlex
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import uuid4

from cohlab.platform.config.progress import Progress, no_progress
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.execution.jobs import train_bases
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import ray_session
from cohlab.platform.search import finalists, rescoring
from cohlab.platform.search.finalists import Finals
from cohlab.platform.search.records import Goal, TrialRecord
from cohlab.platform.search.retention import WeightRetention
from cohlab.platform.search.space import Space
from cohlab.platform.search.study import Stop, Study
from cohlab.platform.search.trials import Trials
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.store.storage import home, naming_a_full_disk
from cohlab.platform.tracking.tracker import Run, Tracker
from cohlab.platform.training import inventory
from cohlab.platform.training.job import Job

logger = logging.getLogger("cohlab")


class NoTrialFinished(RunFailed):
    pass


@dataclass(frozen=True)
class SearchResult:
    """Chosen without the test split."""

    study: str
    parent: Run
    goal: Goal
    trials: list[TrialRecord]  # those that apply to the space, by number
    counts: dict[str, int]
    stopped: Stop
    ranked: list[TrialRecord]  # those that can win, the winner first
    finals: Finals | None
    job: Job
    retention: WeightRetention  # for further runs, whose weights need not stay


def search(
    template: Job,
    space: Space,
    settings: SearchSettings,
    resources: Resources,
    tracker: Tracker,
    progress: Progress = no_progress,
    under: Run | None = None,
    data: dict[str, Any] | None = None,
) -> SearchResult:
    """Run the trials and pick the winner. `template` is the job of which each trial changes the config.

    The study's run, `SearchResult.parent`, is left open for the caller to add to and end. `data` holds the
    `data.*` settings, kept with the winner so that an ablation of it finds the corpus.
    """
    corpus = template.corpus
    name = settings.study or f"{template.model}-{corpus.name}-{datetime.now():%m%d-%H%M}-{uuid4().hex[:4]}"
    identity = {key: template.identity[key] for key in ("model", "corpus", "metric", "seed", "folds", "workers")}
    identity["precision"] = template.precision
    with naming_a_full_disk(home()), Study.open(name, space, settings, identity, data) as study:
        parent = tracker.open(name, kind="study", parent=under, key=study.key)
        model = study.stored.notes["identity"]["model"]  # as first logged: MLflow lets no parameter change
        parent.log_params({**identity, "model": model, "corpus": corpus.name, "study": name})
        parent.log_dict({"settings": settings.values(), "space": space.describe()}, "study.json")
        _announce(study, named=settings.study is not None)
        _reopen_outdated(study, template)
        retention = _retention(study, template)
        with ray_session() if study.remaining else nullcontext():
            stopped = _run_trials(study, template, resources, parent, retention, progress)
            retention.settle_all()
            if not (ranked := study.goal.ranked(study.trials)):
                parent.end("failed", why := _why_none_can_win(study))
                raise NoTrialFinished(why)
            jobs, finals = finalists.choose(study, ranked, template), None
            if (settings.finalists or 1) > 1 and len(jobs) > 1:
                finals = finalists.confirm(study, jobs, resources, parent, retention, progress)
                ranked.sort(key=lambda each: -finals.means.get(each.number, -2.0))
        winner = jobs[ranked[0].number]
        inventory.hold(winner.folder)  # for good, even if the study is extended and finds a better one
        retention.wanted.clear()
        retention.settle_all()
        chosen = {"model": winner.model, "config": winner.config.values(), "metric": winner.metric, "data": data}
        chosen["init"] = corpus.lineage and corpus.lineage["init"]
        chosen["fresh_seed"] = template.seed + (settings.seeds if finals else 1)
        study.stored.optuna.set_user_attr("winner", chosen)
        parent.log_metrics({f"trials_{state}": count for state, count in study.counts().items()})
        trials = sorted(study.trials, key=lambda each: each.number)
        return SearchResult(
            name, parent, study.goal, trials, study.counts(), stopped, ranked, finals, winner, retention
        )


def _run_trials(
    study: Study, template: Job, resources: Resources, parent: Run, retention: WeightRetention, progress: Progress
) -> Stop:
    if not study.remaining:
        return study.stop or "trials"
    from cohlab.platform.search.tuner import run_trials

    train_bases([template], resources)
    with progress("trial") as update:
        run_trials(trials := Trials(study, template, parent, retention, update), resources)
    return "target" if study.stop == "target" else trials.stopped or "trials"


def _announce(study: Study, named: bool) -> None:
    if study.stored.count:
        ended = len(study.ended)
        logger.info(f"The study '{study.name}' goes on: {ended} trials have ended, {len(study.unfinished)} are open.")
        if aside := study.stored.count - len(study.trials):
            logger.info(
                f"{aside} more lie outside this space, by their {', '.join(study.stored.misfits())}. "
                "They are set aside, and do not count toward trials=."
            )
    elif not named:
        logger.info(f"If this search is interrupted, add {_naming(study)} to go on with it.")


def _naming(study: Study) -> str:
    """Return the argument that names the study, as a shell takes it."""
    return shlex.quote(f"study={study.name}")


def _reopen_outdated(study: Study, template: Job) -> None:
    if trials := rescoring.outdated(study, template):
        logger.info(f"The model's code or files have changed since {len(trials)} trials ended, so those run again.")
        study.reopen(trials)
    if trials := rescoring.without_cost(study):
        logger.info(f"{len(trials)} trials have no {study.goal.cost} yet, so they run again, from what is stored.")
        study.reopen(trials)


def _retention(study: Study, template: Job) -> WeightRetention:
    retention = WeightRetention(study.key, max(study.settings.keep, study.settings.finalists or 1))
    if (study.settings.finalists or 1) > 1:  # the default may yet win
        retention.wanted.add(template.key)
    if study.stored.count:
        retention.recall(template)
    for each in study.goal.ranked(study.trials):
        if retention.full:
            break
        retention.rank(replace(template, config=study.space.config(each.params)), study.goal.rank(each))
    return retention


def _why_none_can_win(study: Study) -> str:
    goal = study.goal
    if known := [each.cost for each in study.trials if each.cost is not None]:
        return (
            f"No trial of the study '{study.name}' has {goal.cost} within max_cost={goal.max_cost:g}; the lowest is "
            f"{min(known):g}. Raise max_cost= or trials=, with {_naming(study)} to go on."
        )
    reasons = Counter(each.reason for each in study.ended)
    told = [f"{reason} ({count} of {reasons.total()} trials)" for reason, count in reasons.most_common(3)]
    return f"No trial of the study '{study.name}' finished: {'; '.join(told)}"
