"""Replay searches on recorded learning curves and simulated cores, for tune_regret.py and tune_repeat.py.

curves.json holds every epoch's dev score and seconds for each point of curves.yaml.
"""

from collections import deque
from heapq import heappop, heappush
from itertools import count
from math import inf
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import optuna
from numpy.typing import NDArray
from optuna.trial import TrialState

from cohlab.models.loading.registry import model_type
from cohlab.platform.config.model_yaml import ModelYaml
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.search.database import Locked
from cohlab.platform.search.pruner import Ending, Report
from cohlab.platform.search.space import Space
from cohlab.platform.search.stored_study import StoredStudy
from cohlab.platform.search.trial_record import TrialRecord
from cohlab.platform.search.trials import TrialHistory

SPACE_FILE = Path(__file__).with_name("curves.yaml")
CURVES_FILE = Path(__file__).with_name("curves.json")
MODEL = "cbow"
SPACE = Space.build(model_type(MODEL).config_type(), "tau", ModelYaml.read(SPACE_FILE).space, {})
RESAMPLES = 2000

Curves = dict[str, list[list[float]]]  # by `curve_name`: each epoch's best score so far, and its seconds


def curve_name(params: dict[str, Any]) -> str:
    """Return the key of a configuration in curves.json."""
    return " ".join(f"{key}={params[key]}" for key in sorted(params))


class SimulatedSearch(Protocol):
    """What `simulate` asks of a search."""

    def start(self) -> Any:
        """Return the next trial, which has `params`, or None if none can start now."""

    def report(self, trial: Any, epoch: int, score: float, is_last: bool) -> bool:
        """Take a trial's epoch, and return whether it goes on."""


class OptunaSearch:
    """An Optuna study, whose sampler and pruner know whatever has been reported by then. It never prunes trial 0."""

    def __init__(self, study: optuna.Study, trials: int, prunes: bool) -> None:
        self.study = study
        self.trials_left = trials
        self.prunes = prunes

    @property
    def best_score(self) -> float:
        """The best score of a complete trial."""
        return self.study.best_value

    def start(self) -> optuna.Trial | None:
        """Return the next trial, or None after the last."""
        if not self.trials_left:
            return None
        self.trials_left -= 1
        trial = self.study.ask()
        SPACE.suggest(trial)
        return trial

    def report(self, trial: optuna.Trial, epoch: int, score: float, is_last: bool) -> bool:
        """Take a trial's epoch, and return whether it goes on."""
        trial.report(score, epoch)
        if is_last:
            self.study.tell(trial, score)
            return False
        if self.prunes and trial.number > 0 and trial.should_prune():
            self.study.tell(trial, state=TrialState.PRUNED)
            return False
        return True


class TuneSearch:
    """The trial history of `tune`, with its study in memory."""

    def __init__(self, settings: SearchSettings) -> None:
        lock = Locked(optuna.storages.InMemoryStorage(), check=lambda: None)
        self.history = TrialHistory(StoredStudy("simulated", lock, SPACE, {}, None), SPACE, settings)

    @property
    def best_score(self) -> float:
        """The best score of a complete trial."""
        return self.history.best_score or 0.0

    def start(self) -> TrialRecord | None:
        """Return the next trial, or None if it must wait or there is none."""
        return self.history.next_trial() if self.history.can_start else None

    def report(self, trial: TrialRecord, epoch: int, score: float, is_last: bool) -> bool:
        """Take a trial's epoch, and return whether it goes on."""
        history = self.history
        if trial.state == "open":
            can_prune = not is_last and not history.is_default(trial)
            history.pruner.report(trial, [Report(epoch, score, can_prune)], Ending("complete") if is_last else None)
            trial.metrics = {"tau": score}
        while decided := history.next_ending():
            history.finish(decided[0], *decided[1])
        return trial.state == "open" and not is_last


def simulate(
    search: SimulatedSearch, curves: Curves, cores: int, between: float, like_tune: bool = True, deadline: float = inf
) -> float:
    """Run a search to its end or to the `deadline`, and return the seconds that it took.

    A trial takes `between` seconds beside its epochs. With `like_tune`, one extra trial is chosen ahead and waits for
    a core, and a configuration that was already trained takes no time.
    """
    most_at_once = cores + 1 if like_tune else cores
    now, tie_breaker = 0.0, count()
    queue: deque[Any] = deque()
    running: list[tuple[float, int, Any, int]] = []  # a heap: when a trial's epoch ends, the trial, and that epoch
    trained: set[str] = set()

    def begin_epoch(trial: Any, epoch: int, start: float) -> None:
        name = curve_name(trial.params)
        seconds = 0 if like_tune and name in trained else curves[name][epoch - 1][1]
        heappush(running, (start + seconds, next(tie_breaker), trial, epoch))

    while True:
        while len(running) + len(queue) < most_at_once and (trial := search.start()):
            queue.append(trial)
        while queue and len(running) < cores:
            begin_epoch(queue.popleft(), 1, now + between)
        if not running or running[0][0] > deadline:
            return now
        now, _, trial, epoch = heappop(running)
        name = curve_name(trial.params)
        is_last = epoch == len(curves[name])
        if is_last:
            trained.add(name)
        if search.report(trial, epoch, curves[name][epoch - 1][0], is_last):
            begin_epoch(trial, epoch + 1, now)


def ratio_of_means(numerators: NDArray[np.float64], denominators: NDArray[np.float64]) -> str:
    """Return the ratio of two means over the same seeds, with its 95% bootstrap interval."""
    resamples = np.random.default_rng(0).integers(len(numerators), size=(RESAMPLES, len(numerators)))
    ratios = numerators[resamples].mean(axis=1) / denominators[resamples].mean(axis=1)
    low, high = np.quantile(ratios, [0.025, 0.975])
    return f"{numerators.mean() / denominators.mean():.2f} [{low:.2f}, {high:.2f}]"
