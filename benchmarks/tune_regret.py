"""Compare the regret of `tune` with that of a plain Optuna script at equal wall time, on recorded learning curves.

curves.json holds every epoch's dev score and seconds for each point of curves.yaml; `--record` makes it anew. Both
searches run on two simulated cores, and get the time that the plain one takes for 24 trials. The plain one has
Optuna's default sampler, prunes nothing, and trains a repeated configuration again. Regret is the best score of
all curves minus the best that a search has completed.
"""

import argparse
import json
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optuna
from commands import run_command

from cohlab.models.loading.registry import model_type
from cohlab.platform.config.model_yaml import ModelYaml
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.search.advisor import Advisor
from cohlab.platform.search.space import Space
from cohlab.platform.search.trial_record import Goal, TrialRecord
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job

SPACE_FILE = Path(__file__).with_name("curves.yaml")
CURVES_FILE = Path(__file__).with_name("curves.json")
MODEL = "cbow"
DATA = "data=nips"
SPACE = Space.build(model_type(MODEL).config_type(), "tau", ModelYaml.read(SPACE_FILE).space, {})
CORES = 2
PLAIN_TRIALS = 24
MOST_TRIALS = 500  # ends a search whose trials are all stored, and so take almost no time
RESAMPLES = 2000

Curves = dict[str, list[list[float]]]  # by `curve_name`: each epoch's best score so far, and its seconds


class Step(NamedTuple):
    """A stretch of a simulated trial. Only the last step of a complete trial has a score."""

    seconds: float
    score: float | None = None


class Completion(NamedTuple):
    """When a trial was complete, and its score."""

    time: float
    score: float


def curve_name(params: dict[str, Any]) -> str:
    """Return the key of a configuration in curves.json."""
    return " ".join(f"{key}={params[key]}" for key in sorted(params))


def record_curves() -> None:
    """Train every configuration of the space, and write curves.json with a line for each."""
    keys = [f"space={SPACE_FILE}", f"trials={SPACE.size}", "pruner=none", "finalists=1", "gain=false", "study=curves"]
    run_command("tune", f"model={MODEL}", DATA, *keys)
    corpus = Path(run_command("prepare", DATA)["path"])
    lines = []
    for params in SPACE.grid(0):
        history = outcomes.history(Job(MODEL, SPACE.config(params), corpus, "tau"))
        curve = [[round(epoch.best, 4), round(epoch.seconds, 2)] for epoch in history]
        lines.append(f'"{curve_name(params)}": {json.dumps(curve)}')
    CURVES_FILE.write_text("{\n" + ",\n".join(sorted(lines)) + "\n}\n")


class PlainSearch:
    """Optuna's default sampler, with every trial trained to its end."""

    def __init__(self, curves: Curves, seed: int) -> None:
        self.curves = curves
        self.study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))

    def run_trial(self) -> Iterator[Step]:
        """Yield the steps of the next trial."""
        trial = self.study.ask()
        curve = self.curves[curve_name(SPACE.suggest(trial))]
        yield Step(sum(seconds for _, seconds in curve))
        score = curve[-1][0]
        self.study.tell(trial, score)
        yield Step(0, score)


class TuneSearch:
    """The sampler and pruner of `tune`. The default configuration goes first, and no job is trained twice."""

    def __init__(self, curves: Curves, seed: int) -> None:
        self.curves = curves
        self.advisor = Advisor(SPACE, SearchSettings(), Goal("tau"), seed)
        self.planned = [SPACE.default()]
        self.completed: set[str] = set()

    def run_trial(self) -> Iterator[Step]:
        """Yield the steps of the next trial."""
        trial = self.advisor.ask(self.planned.pop() if self.planned else None)
        name = curve_name(trial.params)
        curve = self.curves[name]
        is_default = trial.number == 0  # which is never pruned
        for epoch, (best, seconds) in enumerate(curve, 1):
            yield Step(0 if name in self.completed else seconds)
            if self.advisor.is_behind(trial, epoch, best) and not is_default and epoch < len(curve):
                self.advisor.tell(trial, TrialRecord(trial.number, trial.params, "pruned"))
                return
        self.completed.add(name)
        self.advisor.tell(trial, TrialRecord(trial.number, trial.params, "complete", metrics={"tau": best}))
        yield Step(0, best)


def completions(search: PlainSearch | TuneSearch, start: float, between: float) -> Iterator[Completion]:
    """Simulate a search, and yield its complete trials in order of time.

    A core trains nothing for the first `start` seconds, and for `between` seconds after each trial.
    """
    numbers = count()
    running = [(start, next(numbers), search.run_trial()) for _ in range(CORES)]  # a heap, by the time of the next step
    while running:
        now, number, trial = heappop(running)
        step = next(trial, None)
        if step is None:  # the trial has ended, so its core is free
            number = next(numbers)
            if number < MOST_TRIALS:
                heappush(running, (now + between, number, search.run_trial()))
            continue
        if step.score is not None:
            yield Completion(now, step.score)
        heappush(running, (now + step.seconds, number, trial))


def regrets_of_seed(curves: Curves, seed: int, overhead: float, between: float) -> tuple[float, float]:
    """Return the regrets of `tune` and of the plain script, at the time when the script ends."""
    plain_trials = list(islice(completions(PlainSearch(curves, seed), 0, between), PLAIN_TRIALS))
    deadline = plain_trials[-1].time
    all_tune_trials = completions(TuneSearch(curves, seed), overhead, between)
    tune_trials = takewhile(lambda trial: trial.time <= deadline, all_tune_trials)
    best = max(curve[-1][0] for curve in curves.values())
    return best - max(trial.score for trial in tune_trials), best - max(trial.score for trial in plain_trials)


def main() -> None:
    """Print both mean regrets, and their ratio with a bootstrap interval over seeds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="train the curves anew first")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--overhead", type=float, default=10, help="seconds that `tune` takes more than the script")
    parser.add_argument("--between", type=float, default=0.2, help="seconds that a trial takes beside its epochs")
    arguments = parser.parse_args()
    if arguments.record:
        record_curves()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    curves = json.loads(CURVES_FILE.read_bytes())
    seeds = arguments.seeds
    regrets = np.array([regrets_of_seed(curves, seed, arguments.overhead, arguments.between) for seed in range(seeds)])
    tune_mean, plain_mean = regrets.mean(axis=0)
    resampled = regrets[np.random.default_rng(0).integers(seeds, size=(RESAMPLES, seeds))].mean(axis=1)
    low, high = np.quantile(resampled[:, 0] / resampled[:, 1], [0.025, 0.975])
    print(f"Mean regret over {seeds} seeds: tune {tune_mean:.4f}, by hand {plain_mean:.4f}")
    print(f"Ratio {tune_mean / plain_mean:.2f} [{low:.2f}, {high:.2f}] (target 0.5)")


if __name__ == "__main__":
    main()
