"""A search as it stands: its trials so far, which one comes next, and whether it is over."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, cycle, islice
from typing import Any, Literal

import optuna

from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.search import database
from cohlab.platform.search.advisor import RANDOM_TRIALS, Advisor
from cohlab.platform.search.records import ENDINGS, Goal, State, TrialRecord
from cohlab.platform.search.space import Space
from cohlab.platform.search.stored_study import StoredStudy, best_configs
from cohlab.platform.training.loop import Epoch

Stop = Literal["trials", "time", "plateau", "target", "exhausted"]

COVERED_POINTS = 1000  # a space of choices with no more than these, nor more than the trials, is simply covered


class Study:
    def __init__(self, stored: StoredStudy, space: Space, settings: SearchSettings) -> None:
        self.name, self.stored, self.space, self.settings = stored.name, stored, space, settings
        # Tells this study from one of the same name in another home that has the same MLflow or storage.
        self.key: str = stored.notes["key"]
        self.goal = Goal(space.metric, settings.cost, settings.max_cost)
        self.trials = list(stored.records(self.goal))
        self.unfinished = sorted((each for each in self.trials if each.state == "open"), key=lambda each: each.number)
        self.ended = [each for each in self.trials if each.state != "open"]
        planned, self._covers = _planned(space, settings)
        tried = {_point(each.params) for each in self.trials}
        self.planned = deque(each for each in planned if _point(each) not in tried)
        # Then a later trial may well differ from an ended one in decoding alone, and need its weights.
        self.has_twins = space.searches_decoding and (space.finite or settings.sampler == "grid")
        self._asked: dict[TrialRecord, optuna.Trial] = {}
        self.recall()

    def recall(self) -> None:
        """Bring the sampler, the pruner and the count of trials without a gain up to the ended trials."""
        # The seed moves on, or the sampler would draw the same again.
        self.advisor = Advisor(self.space, self.settings, self.goal, self.settings.seed + self.stored.count)
        self._leaders: list[TrialRecord] = []  # each was a gain when it ended
        self._since_gain = 0
        for each in self.ended:
            self.advisor.recall(each)
            self._count(each)

    def reopen(self, ended: Sequence[TrialRecord]) -> None:
        """Have these trials run again, whatever the budget. Until they have, the study has no winner."""
        self.stored.optuna.set_user_attr("winner", None)
        reopened = {trial: self.stored.reopen(trial) for trial in ended}
        self.trials = [reopened.get(trial, trial) for trial in self.trials]
        self.ended = [trial for trial in self.ended if trial not in reopened]
        self.unfinished = sorted([*self.unfinished, *reopened.values()], key=lambda trial: trial.number)
        self.recall()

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
        """`identity` is what a resumed study must have kept. `data` explains another corpus."""
        with database.locked(name) as held:
            yield cls(StoredStudy(name, held, space, identity, data), space, settings)

    @property
    def best(self) -> float | None:
        return max(map(self.goal.score, self._leaders), default=None)

    @property
    def stop(self) -> Stop | None:
        """Why no new trial is to start."""
        best, settings = self.best, self.settings
        if best is not None and settings.target is not None and best >= settings.target:
            return "target"
        if self._covers and not self.planned:
            return "exhausted"
        if settings.plateau and self._since_gain >= settings.plateau:
            return "plateau"
        return "trials" if len(self.trials) >= settings.trial_budget else None

    @property
    def remaining(self) -> int:
        """Return an upper bound on the number of trials that are left."""
        fresh = 0 if self.stop else self.settings.trial_budget - len(self.trials)
        return len(self.unfinished) + (min(fresh, len(self.planned)) if self._covers else fresh)

    def next_trial(self) -> TrialRecord:
        """One that an earlier command left open, or else a new one."""
        if self.unfinished:
            self.stored.check_lock()
            record = self.unfinished.pop(0)
            asked = self.advisor.ask(record.params)
        else:
            asked = self.advisor.ask(self.planned.popleft() if self.planned else None)
            self.trials.append(record := self.stored.add(asked.params, asked.distributions))
        self._asked[record] = asked
        return record

    def is_default(self, trial: TrialRecord) -> bool:
        return trial.params == self.space.default()

    def should_prune(self, trial: TrialRecord, epochs: Sequence[Epoch]) -> bool:
        """Record `epochs`. The default configuration, which the others are measured against, is never pruned."""
        trial.curve |= {each.number: each.best for each in epochs}
        behind = [self.advisor.is_behind(self._asked[trial], each.number, each.best) for each in epochs]
        return behind[-1] and not self.is_default(trial)

    def finish(self, trial: TrialRecord, state: State, reason: str | None = None) -> None:
        """A complete trial has been given its `metrics`, and its `cost` if one is sought."""
        trial.state, trial.reason = state, reason
        self.stored.finish(trial, self.goal)
        self.advisor.tell(self._asked.pop(trial), trial)
        self.ended.append(trial)
        self._count(trial)

    def _count(self, trial: TrialRecord) -> None:
        self._since_gain += 1
        if self.goal.improves(trial, self._leaders):
            self._leaders.append(trial)
            self._since_gain = 0

    def counts(self) -> dict[str, int]:
        counted = Counter(each.state for each in self.ended)
        return {state: counted[state] for state in ENDINGS}


def _point(params: dict[str, Any]) -> frozenset[tuple[str, Any]]:
    return frozenset(params.items())


def _planned(space: Space, settings: SearchSettings) -> tuple[list[dict[str, Any]], bool]:
    """The first trials, which no sampler chooses; and whether they are all that there is to try."""
    first = {_point(default := space.default()): default}
    for values in best_configs(settings.start_from) if settings.start_from else ():
        if len(first) < RANDOM_TRIALS:  # in place of the random ones
            first.setdefault(_point(point := space.nearest(values)), point)
    small = space.finite and space.size <= min(settings.trial_budget, COVERED_POINTS)
    if settings.sampler != "grid" and not small:
        return list(first.values()), False
    return list((first | {_point(each): each for each in space.grid(settings.seed)}).values()), True


def example_trials(space: Space, settings: SearchSettings, distinct: int) -> list[dict[str, Any]]:
    """What a search might try: its planned trials, then up to `distinct` random ones in turn."""
    settings = replace(settings, time=None, plateau=None)
    planned, covers = _planned(space, settings)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    advisor = Advisor(space, settings, Goal(space.metric), settings.seed)
    drawn = [] if covers else [advisor.ask().params for _ in range(distinct)]
    return list(islice(chain(planned, cycle(drawn)), settings.trial_budget))
