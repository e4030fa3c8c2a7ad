"""The stored Optuna study. It is the record of a search: running on it again resumes or extends it."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, cycle, islice
from typing import Any
from uuid import uuid4

import optuna
from optuna.trial import FrozenTrial, Trial, TrialState

from cohlab.models.errors import UserError
from cohlab.platform.search import database
from cohlab.platform.search.database import STATES
from cohlab.platform.search.differences import differences
from cohlab.platform.search.settings import SearchSettings
from cohlab.platform.search.space import Space
from cohlab.platform.store.relocation import followed_sources
from cohlab.platform.store.storage import check_format, digest
from cohlab.platform.training.loop import Epoch

FORMAT = 1
RANDOM_TRIALS = 6  # before TPE has enough to go by


def winner_of(name: str) -> dict[str, Any]:
    """The `model` and `config` that a finished study chose, with its `data` settings and `metric`."""
    with database.reading(name) as found:
        notes = next((study.user_attrs for study, _ in found), {})
    if "winner" not in notes:
        raise UserError(f"There is no finished study named '{name}' {database.where()}.")
    check_format(f"The study '{name}'", notes.get("format"), FORMAT)
    data = notes["winner"]["data"]
    return notes["winner"] | {"data": data and followed_sources(data)}


class Study:
    def __init__(
        self,
        name: str,
        held: database.Locked,
        space: Space,
        settings: SearchSettings,
        identity: dict[str, Any],
        data: dict[str, Any] | None,
    ) -> None:
        self.name, self.space, self.storage, self._check_lock = name, space, held.storage, held.check
        self.optuna = optuna.create_study(
            storage=self.storage, study_name=name, direction="maximize", load_if_exists=True
        )
        self._claim(identity | {f"model.{key}": value for key, value in space.describe().items()}, data)
        # Tells this study from one of the same name in another home that has the same MLflow or storage.
        self.key: str = self.optuna.user_attrs["key"]
        trials = self.optuna.get_trials(deepcopy=False)
        self.optuna.sampler = _sampler(settings, seed=settings.seed + len(trials))  # or it would draw the same again
        self.optuna.pruner = _pruner(settings)
        self.unfinished = [each.number for each in trials if each.state == TrialState.RUNNING]
        self.started = sum(each.state != TrialState.WAITING for each in trials)
        self.queued = len(trials) - self.started
        planned, self.budget = _planned(space, settings)
        tried = {digest(each.system_attrs.get("fixed_params") or each.params) for each in trials}
        self.planned = deque(each for each in planned if digest(each) not in tried)
        # Then a later trial may well differ from an ended one in decoding alone, and need its weights.
        self.has_twins = space.searches_decoding and (space.finite or settings.sampler == "grid")

    @classmethod
    @contextmanager
    def open(
        cls,
        name: str,
        space: Space,
        settings: SearchSettings,
        identity: dict[str, Any],
        data: dict[str, Any] | None = None,
    ) -> Iterator["Study"]:
        """`identity` is what a resumed study must have kept, beside its space. `data` explains another corpus."""
        with database.locked(name) as held:
            yield cls(name, held, space, settings, identity, data)

    def _claim(self, identity: dict[str, Any], data: dict[str, Any] | None) -> None:
        notes, identity = self.optuna.user_attrs, json.loads(json.dumps(identity))
        if "identity" not in notes:
            if self.optuna.get_trials(deepcopy=False):
                raise UserError(f"The study '{self.name}' {database.where()} is not cohlab's. Choose another name.")
            # The identity comes last, so a kill before it leaves a study that is claimed anew.
            for key, value in {"format": FORMAT, "key": uuid4().hex, "data": data, "identity": identity}.items():
                self.optuna.set_user_attr(key, value)
            return
        check_format(f"The study '{self.name}'", notes["format"], FORMAT)
        if found := differences(notes["identity"], identity, (notes.get("data"), data)):
            raise UserError(
                f"The study '{self.name}' was started otherwise: {'; '.join(found)}. "
                "Repeat its settings, or choose another study name."
            )

    @property
    def remaining(self) -> int:
        return len(self.unfinished) + max(0, self.budget - self.started)

    def next_trial(self) -> tuple[Trial, dict[str, Any]]:
        """A trial that an earlier run left unfinished, or else a new one; and its values."""
        self._check_lock()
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
        self._check_lock()
        trial.set_user_attr("metrics" if metrics else "reason", metrics or reason)
        self.optuna.tell(trial, metrics[self.space.metric] if metrics else None, state)

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self.optuna.get_trials(deepcopy=False, states=states or None)

    def ranked(self) -> list[FrozenTrial]:
        """The complete trials, best first."""
        complete = self.trials(TrialState.COMPLETE)
        return sorted(complete, key=lambda each: self.rank(each.number, each.user_attrs["metrics"]))

    def rank(self, number: int, metrics: dict[str, float]) -> tuple[float, ...]:
        """Lower is better. Ties, common on a few documents, go to the higher tau."""
        return -metrics[self.space.metric], -metrics["tau"], number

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
