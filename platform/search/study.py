"""The stored Optuna study. It is the record of a search: running on it again resumes or extends it."""

import json
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any
from uuid import uuid4

import optuna
from filelock import FileLock, Timeout
from optuna.trial import FrozenTrial, Trial, TrialState
from sqlalchemy import URL

from cohlab.models.errors import UserError
from cohlab.platform.runtime.storage import check_format, digest, home
from cohlab.platform.search.settings import SearchSettings
from cohlab.platform.search.space import Space
from cohlab.platform.training.loop import Epoch

FORMAT = 1
STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}
RANDOM_TRIALS = 6  # before TPE has enough to go by


def folder_of(name: str) -> Path:
    return home() / "studies" / f"{re.sub(r'[^A-Za-z0-9_-]+', '-', name)[:60]}-{digest(name)[:8]}"


def _storage(name: str) -> optuna.storages.RDBStorage:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.storages.RDBStorage(
        URL.create("sqlite", database=str(folder_of(name) / "optuna.db")).render_as_string()
    )


def winner_of(name: str) -> dict[str, Any]:
    """The `model` and `config` that a finished study chose, with its `data` settings and `metric`."""
    if (folder_of(name) / "optuna.db").exists():
        notes = optuna.load_study(study_name=name, storage=_storage(name)).user_attrs
        check_format(f"The study '{name}'", notes.get("format"), FORMAT)
        if "winner" in notes:
            return notes["winner"]
    raise UserError(f"There is no finished study named '{name}' in {home()}.")


class Study:
    def __init__(self, name: str, space: Space, settings: SearchSettings, identity: dict[str, Any]) -> None:
        self.name, self.space, self.storage = name, space, _storage(name)
        self.optuna = optuna.create_study(
            storage=self.storage, study_name=name, direction="maximize", load_if_exists=True
        )
        self._claim(identity | {f"model.{key}": value for key, value in space.describe().items()})
        trials = self.optuna.get_trials(deepcopy=False)
        self.optuna.sampler = _sampler(settings, seed=settings.seed + len(trials))  # or it would draw the same again
        self.optuna.pruner = _pruner(settings)
        self.unfinished = [each.number for each in trials if each.state == TrialState.RUNNING]
        self.started = sum(each.state != TrialState.WAITING for each in trials)
        self.queued = len(trials) - self.started
        planned, self.budget = _planned(space, settings)
        tried = {digest(each.system_attrs.get("fixed_params") or each.params) for each in trials}
        self.planned = deque(each for each in planned if digest(each) not in tried)

    @classmethod
    @contextmanager
    def open(cls, name: str, space: Space, settings: SearchSettings, identity: dict[str, Any]) -> Iterator["Study"]:
        """`identity` is what a resumed study must have kept, beside its space."""
        folder_of(name).mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder_of(name) / "lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise UserError(f"The study '{name}' is running in another process.") from None
        try:
            yield cls(name, space, settings, identity)
        finally:
            lock.release()

    def _claim(self, identity: dict[str, Any]) -> None:
        notes, identity = self.optuna.user_attrs, json.loads(json.dumps(identity))
        if "identity" not in notes:
            self.optuna.set_user_attr("format", FORMAT)
            self.optuna.set_user_attr("key", uuid4().hex)
            self.optuna.set_user_attr("identity", identity)
            return
        check_format(f"The study '{self.name}'", notes["format"], FORMAT)
        for key, was in notes["identity"].items():  # fields that a later release adds are no difference
            if identity.get(key) != was:
                raise UserError(
                    f"The study '{self.name}' was started with {key} = {was}, and now has {identity.get(key)}. "
                    "Repeat its settings, or choose another study name."
                )

    @property
    def key(self) -> str:
        """Tells this study from one of the same name in another home that logs to the same MLflow."""
        return self.optuna.user_attrs["key"]

    @property
    def remaining(self) -> int:
        return len(self.unfinished) + max(0, self.budget - self.started)

    def next_trial(self) -> tuple[Trial, dict[str, Any]]:
        """A trial that an earlier run left unfinished, or else a new one; and its values."""
        if self.unfinished:
            study_id = self.storage.get_study_id_from_name(self.name)
            trial = Trial(
                self.optuna,
                self.storage.get_trial_id_from_study_id_trial_number(study_id, self.unfinished.pop(0)),
            )
        else:
            if self.queued:
                self.queued -= 1
            elif self.planned:
                self.optuna.enqueue_trial(self.planned.popleft())
            trial = self.optuna.ask()
            self.started += 1
        return trial, self.space.suggest(trial)

    def should_prune(self, trial: Trial, epochs: Sequence[Epoch]) -> bool:
        """Record `epochs`. The default configuration, which the others are measured against, is never pruned."""
        for epoch in epochs:
            trial.report(epoch.best, epoch.number)
        return trial.number > 0 and trial.should_prune()

    def finish(self, trial: Trial, state: TrialState, metrics: dict[str, float] | None, reason: str | None) -> None:
        trial.set_user_attr("metrics" if metrics else "reason", metrics or reason)
        self.optuna.tell(trial, metrics[self.space.metric] if metrics else None, state)

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self.optuna.get_trials(deepcopy=False, states=states or None)

    def ranked(self) -> list[FrozenTrial]:
        """The complete trials, best first. Ties, common on a few documents, go to the higher tau."""
        complete = self.trials(TrialState.COMPLETE)
        return sorted(complete, key=lambda each: (-each.values[0], -each.user_attrs["metrics"]["tau"], each.number))

    def counts(self) -> dict[str, int]:
        return {name: len(self.trials(state)) for state, name in STATES.items()}


def _planned(space: Space, settings: SearchSettings) -> tuple[list[dict[str, Any]], int]:
    """The first trials, which no sampler chooses, and the number of trials in all."""
    budget = settings.trial_budget
    # A space small enough to cover is covered first, whichever the sampler.
    if settings.sampler != "grid" and not (space.finite and space.size <= min(budget, 1000)):
        return [space.default()], budget
    grid = space.grid(settings.seed)
    return grid, budget if settings.trials and settings.sampler != "grid" else min(budget, len(grid))


def example_trials(space: Space, settings: SearchSettings, distinct: int) -> list[dict[str, Any]]:
    """What a search might try: its planned trials, then up to `distinct` random ones in turn."""
    planned, budget = _planned(space, replace(settings, time=None))
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(settings.seed))
    drawn = [space.suggest(study.ask()) for _ in range(distinct)]
    return list(islice(chain(planned, cycle(drawn)), budget))


def _sampler(settings: SearchSettings, seed: int) -> optuna.samplers.BaseSampler:
    if settings.sampler == "tpe":
        return optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
    return optuna.samplers.RandomSampler(seed=seed)  # a grid's points are all queued


def _pruner(settings: SearchSettings) -> optuna.pruners.BasePruner:
    if settings.pruner == "median":
        return optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=settings.grace)
    if settings.pruner == "asha":
        return optuna.pruners.SuccessiveHalvingPruner(min_resource=settings.grace, reduction_factor=3)
    return optuna.pruners.NopPruner()
