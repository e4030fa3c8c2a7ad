"""A whole search: trials, finalists, and the winner's test."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import fmean
from typing import Any
from uuid import uuid4

from optuna.trial import FrozenTrial, TrialState

from cohlab.platform.runtime.cluster import ray_session
from cohlab.platform.runtime.failure import RunFailed
from cohlab.platform.search.settings import SearchSettings
from cohlab.platform.search.space import Space
from cohlab.platform.search.study import Study
from cohlab.platform.search.trials import Status, Trials, trial_run
from cohlab.platform.search.tuner import run_trials
from cohlab.platform.tracking.final import Final, finalize
from cohlab.platform.tracking.study_plots import study_figures
from cohlab.platform.tracking.tracker import Run, Tracker
from cohlab.platform.training import execution, runs
from cohlab.platform.training.job import Job
from cohlab.platform.training.resources import Resources


@dataclass(frozen=True)
class Found:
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
) -> Found:
    """Run the trials and pick the winner. `template` is the job of which each trial changes the config.

    The study's run, `Found.parent`, is left open for the caller to add to and end. `data` holds the
    `data.*` settings, kept with the winner so that an ablation of it finds the corpus.
    """
    corpus = template.corpus
    name = settings.study or f"{template.model}-{corpus.name}-{datetime.now():%m%d-%H%M}-{uuid4().hex[:4]}"
    identity = {key: template.identity[key] for key in ("model", "corpus", "metric", "seed", "folds", "workers")}
    with Study.open(name, space, settings, identity) as study:
        parent = tracker.open(name, kind="study", parent=under, key=study.key)
        parent.log_params({**identity, "corpus": corpus.name, "study": name})
        parent.log_dict({"settings": settings.values(), "space": space.describe()}, "study.json")
        if study.optuna.user_attrs.get("code") not in (None, template.identity["code"]):
            logging.getLogger("cohlab").warning(
                "The model's or the loop's code has changed since this study's earlier trials."
            )
        study.optuna.set_user_attr("code", template.identity["code"])
        with ray_session() if study.remaining else nullcontext():
            if study.remaining:
                run_trials(Trials(study, template, parent, settings.seconds, watch), resources)
            for each in study.trials(TrialState.PRUNED, TrialState.FAIL):
                runs.discard_checkpoint(replace(template, config=space.config(each.params)))
            ranked = study.ranked()
            if not ranked:
                reasons = dict.fromkeys(each.user_attrs["reason"] for each in study.trials(TrialState.FAIL))
                why = f"No trial of the study '{name}' finished: {'; '.join(list(reasons)[:3])}"
                parent.end("failed", why)
                raise RunFailed(why)
            jobs = _finalists(ranked, template, space, settings.finalists)
            means = _seed_means(jobs, settings, resources, parent) if len(jobs) > 1 else {}
        ranked.sort(key=lambda each: -means.get(each.number, -2.0))
        winner = jobs[ranked[0].number]
        chosen = {"model": winner.model, "config": winner.config.values(), "metric": winner.metric, "data": data}
        study.optuna.set_user_attr("winner", chosen)
        for file_name, figure in study_figures(study.trials(), template.metric):
            parent.log_figure(figure, file_name)
        parent.log_metrics({f"trials_{state}": count for state, count in study.counts().items()})
        return Found(name, parent, study.counts(), ranked, means, winner)


def _finalists(ranked: list[FrozenTrial], template: Job, space: Space, count: int) -> dict[int, Job]:
    """The best `count` different configurations, by trial number."""
    numbers: dict[Job, int] = {}
    for each in ranked:
        numbers.setdefault(replace(template, config=space.config(each.params)), each.number)
    return {number: job for job, number in list(numbers.items())[:count]}


def _seed_means(jobs: dict[int, Job], settings: SearchSettings, resources: Resources, parent: Run) -> dict[int, float]:
    """Each finalist's mean dev score over the seeds. One that fails on any seed is out."""
    seeded = {number: [replace(job, seed=job.seed + n) for n in range(settings.seeds)] for number, job in jobs.items()}
    fresh = {job: number for number, each in seeded.items() for job in each}
    failed = set()
    for outcome in execution.complete_all(list(fresh), resources, ["dev"]):
        if outcome.job not in jobs.values():  # the first seed has its trial's run
            parent.child(f"trial {fresh[outcome.job]} seed {outcome.job.seed}", outcome.job).log_outcome(outcome, "dev")
        if outcome.error:
            failed.add(outcome.job)
    return {
        number: fmean(runs.results(job, "dev").value(job.metric) for job in each)
        for number, each in seeded.items()
        if not failed.intersection(each)
    }


def score_winner(found: Found, resources: Resources, data: dict[str, Any]) -> Final:
    """Score the winner on test and log its model. After a cross-validation it first trains on all of train."""
    number = found.ranked[0].number
    name = f"trial {number} on all of train"
    final = finalize(
        found.job,
        resources,
        data,
        lambda job: found.parent.child(name, job) if found.job.folds else trial_run(found.parent, number, job),
    )
    found.parent.log_metrics(final.dev, "dev_")
    found.parent.log_metrics(final.test["metrics"], "test_")
    found.parent.point_to(final.run)
    found.parent.end("complete")
    return final
