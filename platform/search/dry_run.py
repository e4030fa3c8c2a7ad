"""`dry_run=true` for a search: add the jobs that `Search` gives to a `Plan`, stage by stage.

Where a later stage depends on scores that are not known yet, the case with the most trainings stands in: the default
is not among the best trials, and does not win.
"""

from dataclasses import replace
from itertools import cycle, islice

import optuna

from cohlab.models.errors import UserError
from cohlab.platform.config.grammar import format_value
from cohlab.platform.execution.resources import Resources
from cohlab.platform.runtime.plan import DryRunResult, Plan
from cohlab.platform.search.pruner import UNPRUNED_TRIALS
from cohlab.platform.search.sampler import Sampler
from cohlab.platform.search.search import Search
from cohlab.platform.search.stored_study import notes_of, trials_of
from cohlab.platform.search.trial_record import Params, TrialRecord
from cohlab.platform.search.trials import is_current, is_exhaustive, planned_trials
from cohlab.platform.training.job import Job

TIMED_TRIALS = 24  # in a longer search, these stand in for the further trials too
CHANCE_OF_PRUNING = 0.5


def forecast(search: Search, resources: Resources) -> DryRunResult:
    """Return the jobs that `tune` would run, and how long they should take."""
    plan = Plan(resources)
    ranked = _add_trials(plan, search, prefix="")
    had_finalists = _add_finalists(plan, search, ranked, prefix="")

    seeds = search.seeds_to_choose_epochs(had_finalists)
    winner = _add_folds(plan, "the winner", _best_job(search, ranked), seeds)
    if search.template.folds:
        plan.add("the winner on all of train", winner, "test")
    if search.settings.gain:
        default = _add_folds(plan, "the default", search.default_job, seeds)
        for job in search.fresh_seed_jobs(winner):
            plan.add("the winner on a fresh seed", job, "test")
        if default != winner:
            for job in search.fresh_seed_jobs(default):
                plan.add("the default on a fresh seed", job, "test")
    return plan.result(search.settings.seconds, fills_limit=search.settings.trials is None)


def add_search(plan: Plan, search: Search, prefix: str = "") -> Job:
    """Add a search's trials and finalists to the plan, and return a job that stands in for its winner."""
    ranked = _add_trials(plan, search, prefix)
    _add_finalists(plan, search, ranked, prefix)
    return _best_job(search, ranked)


def _add_trials(plan: Plan, search: Search, prefix: str) -> list[TrialRecord]:
    """Add the trials that are left to run, and return all that could win in an order that stands in for their rank."""
    settings, goal = search.settings, search.goal
    stored = trials_of(settings.study, search.space, goal) if settings.study else []
    notes = notes_of(settings.study) if settings.study else {}
    to_run = [trial for trial in stored if trial.state == "open" or not is_current(trial, search, notes)]
    scored = goal.ranked(trial for trial in stored if trial not in to_run)
    first_number = max((trial.number for trial in stored), default=-1) + 1
    to_run += [TrialRecord(number, params) for number, params in enumerate(_new_trials(search, stored), first_number)]

    unscored = []
    for position, trial in enumerate(to_run):
        try:
            job = search.trial_job(trial.params)
        except UserError:  # such a trial fails without a training
            continue
        can_be_pruned = settings.pruner != "none" and not settings.cost and trial.number >= UNPRUNED_TRIALS
        plan.add(
            f"{prefix}{trial.name}: {_describe(trial.params)}",
            job,
            "dev",
            chance_of_pruning=CHANCE_OF_PRUNING if can_be_pruned else 0,
            pruned_after=settings.grace,
            is_stand_in=position >= TIMED_TRIALS and not search.space.is_finite,
        )
        unscored.append(trial)
    default_params = search.space.default()
    return sorted(unscored, key=lambda trial: trial.params == default_params) + scored


def _new_trials(search: Search, stored: list[TrialRecord]) -> list[Params]:
    """Return the planned trials, then random ones: they stand in for the sampler's choices, which depend on scores."""
    settings = replace(search.settings, time=None, plateau=None)  # without `trials=`, the default number is listed
    count = max(0, settings.trial_budget - len(stored))
    trials = planned_trials(search.space, settings, stored)[:count]
    if not is_exhaustive(search.space, settings):
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler, first_number = Sampler(search.space, settings, search.goal), len(stored) + len(trials)
        drawn = [sampler.suggest(first_number + offset) for offset in range(TIMED_TRIALS)]
        trials += islice(cycle(drawn), count - len(trials))
    return trials


def _describe(params: Params) -> str:
    words = []
    for field, value in params.items():
        words.append(f"{field}={value:.3g}" if isinstance(value, float) else f"{field}={format_value(value)}")
    return " ".join(words)


def _add_finalists(plan: Plan, search: Search, ranked: list[TrialRecord], prefix: str) -> bool:
    """Add the finalists' further jobs, and return whether there are finalists."""
    finalists = search.finalists(ranked)
    for trial_job in finalists.values():
        for job in search.finalist_jobs(trial_job):
            if job != trial_job:
                plan.add(f"{prefix}a finalist", job, "dev")
    return bool(finalists)


def _best_job(search: Search, ranked: list[TrialRecord]) -> Job:
    return search.trial_job(ranked[0].params) if ranked else search.template


def _add_folds(plan: Plan, name: str, job: Job, seeds: int) -> Job:
    """Add what `job_after_folds` would have to run, and return the job that follows it, with the most epochs."""
    if not job.folds:
        return job
    for seed_job in job.seeded(seeds):
        if plan.would_train(seed_job, "dev"):
            plan.add(f"{name} on folds", seed_job, "dev")
    return job.on_all_of_train(job.epochs)
