"""A whole search: trials and finalists, up to the choice of a winner."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import fmean
from typing import Any
from uuid import uuid4

from optuna.trial import FrozenTrial, TrialState

from cohlab.platform.execution.jobs import run_jobs, train_bases
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import ray_session
from cohlab.platform.reports.study_plots import study_figures
from cohlab.platform.search.retention import WeightRetention
from cohlab.platform.search.settings import SearchSettings
from cohlab.platform.search.space import Space
from cohlab.platform.search.study import Study
from cohlab.platform.search.trials import Status, Trials
from cohlab.platform.search.tuner import run_trials
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.store.storage import home, naming_a_full_disk
from cohlab.platform.tracking.tracker import Run, Tracker
from cohlab.platform.training import inventory, outcomes
from cohlab.platform.training.job import Job

logger = logging.getLogger("cohlab")


class NoTrialFinished(RunFailed):
    pass


@dataclass(frozen=True)
class SearchResult:
    """The outcome of a search, chosen without the test split."""

    study: str
    parent: Run
    counts: dict[str, int]
    ranked: list[FrozenTrial]  # the complete trials, the winner first
    seed_means: dict[int, float]  # by trial number, for the finalists
    job: Job


def search(
    template: Job,
    space: Space,
    settings: SearchSettings,
    resources: Resources,
    tracker: Tracker,
    watch: Callable[[Status], None] = lambda status: None,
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
    with naming_a_full_disk(home()), Study.open(name, space, settings, identity, data) as study:
        parent = tracker.open(name, kind="study", parent=under, key=study.key)
        model = study.optuna.user_attrs["identity"]["model"]  # as first logged: MLflow lets no parameter change
        parent.log_params({**identity, "model": model, "corpus": corpus.name, "study": name})
        parent.log_dict({"settings": settings.values(), "space": space.describe()}, "study.json")
        _announce(study, template, named=settings.study is not None)
        retention = _keeper(study, template, max(settings.keep, settings.finalists))
        with ray_session() if study.remaining else nullcontext():
            if study.remaining:
                train_bases([template], resources)
                run_trials(Trials(study, template, parent, retention, settings.seconds, watch), resources)
            retention.settle_all()
            if not (ranked := study.ranked()):
                why = _why_none_finished(study)
                parent.end("failed", why)
                raise NoTrialFinished(why)
            jobs = _finalists(ranked, template, space, settings.finalists)
            means = _seed_means(jobs, settings, resources, parent, retention) if len(jobs) > 1 else {}
        ranked.sort(key=lambda each: -means.get(each.number, -2.0))
        winner = jobs[ranked[0].number]
        inventory.hold(winner.folder)  # for good, even if the study is extended and finds a better one
        retention.settle_all()
        chosen = {"model": winner.model, "config": winner.config.values(), "metric": winner.metric, "data": data}
        study.optuna.set_user_attr("winner", chosen)
        for file_name, figure in study_figures(study.trials(), template.metric):
            parent.log_figure(figure, file_name)
        parent.log_metrics({f"trials_{state}": count for state, count in study.counts().items()})
        return SearchResult(name, parent, study.counts(), ranked, means, winner)


def _announce(study: Study, template: Job, named: bool) -> None:
    if study.started:
        ended = study.started - len(study.unfinished)
        logger.info(f"The study '{study.name}' goes on: {ended} trials have ended, {len(study.unfinished)} are open.")
    elif not named:
        logger.info(f"If this search is interrupted, add study={study.name} to go on with it.")
    if study.optuna.user_attrs.get("code") not in (None, *(each.code for each in template.code_keys)):
        logger.warning("The model's or the loop's code has changed since this study's earlier trials.")
    study.optuna.set_user_attr("code", template.identity["code"])


def _keeper(study: Study, template: Job, count: int) -> WeightRetention:
    retention = WeightRetention(study.key, count)
    if study.started:
        retention.recall(template)
    for each in study.ranked():
        if retention.full:
            break
        job = replace(template, config=study.space.config(each.params))
        retention.rank(job, study.rank(each.number, each.user_attrs["metrics"]))
    return retention


def _why_none_finished(study: Study) -> str:
    reasons = Counter(each.user_attrs["reason"] for each in study.trials(TrialState.FAIL, TrialState.PRUNED))
    told = [f"{reason} ({count} of {reasons.total()} trials)" for reason, count in reasons.most_common(3)]
    return f"No trial of the study '{study.name}' finished: {'; '.join(told)}"


def _finalists(ranked: list[FrozenTrial], template: Job, space: Space, count: int) -> dict[int, Job]:
    """The best `count` different configurations, by trial number."""
    numbers: dict[Job, int] = {}
    for each in ranked:
        if len(numbers) < count:
            numbers.setdefault(replace(template, config=space.config(each.params)), each.number)
    return {number: job for job, number in numbers.items()}


def _seed_means(
    jobs: dict[int, Job], settings: SearchSettings, resources: Resources, parent: Run, retention: WeightRetention
) -> dict[int, float]:
    """Each finalist's mean dev score over the seeds. One that fails on any seed is out."""
    seeded = {number: [replace(job, seed=job.seed + n) for n in range(settings.seeds)] for number, job in jobs.items()}
    fresh = {job: number for number, each in seeded.items() for job in each}
    failed = set()
    for job in fresh:
        retention.hold(job)
    for outcome in run_jobs(list(fresh), resources, ["dev"], holder=retention.holder):
        if outcome.job not in jobs.values():  # the first seed has its trial's run
            parent.child(f"trial {fresh[outcome.job]} seed {outcome.job.seed}", outcome.job).log_outcome(outcome, "dev")
        if outcome.error:
            failed.add(outcome.job)
    return {
        number: fmean(outcomes.results(job, "dev").value(job.metric) for job in each)
        for number, each in seeded.items()
        if not failed.intersection(each)
    }
