"""Regret at equal wall time: `tune`'s sampler and pruner against a plain Optuna script's, on recorded learning curves.

curves.json holds every epoch's dev score and seconds for each point of curves.yaml; `--record` makes it anew. Both
searches run on two simulated cores, and get the time that the plain one takes for 24 trials. The plain one has
Optuna's default sampler, prunes nothing, and trains a repeated configuration again. Regret is the best score of
the table minus the best that a search has completed.
"""

import argparse
import json
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from commands import timed

from cohlab.models.loading.registry import model_type
from cohlab.platform.config.model_yaml import ModelYaml
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.search.advisor import Advisor
from cohlab.platform.search.space import Space
from cohlab.platform.search.trial_record import Goal, TrialRecord
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job

GRID, TABLE = (Path(__file__).with_name(f"curves.{each}") for each in ("yaml", "json"))
MODEL, DATA, CORES, TRIALS = "cbow", "data=nips", 2, 24
SPACE = Space.build(model_type(MODEL).config_type(), "tau", ModelYaml.read(GRID).space, {})
MOST_TRIALS = 500

Curve = list[list[float]]  # each epoch's best score so far, and its seconds
Ending = tuple[float, float]  # when a trial was complete, and its score


def name(params: dict[str, Any]) -> str:
    return " ".join(f"{key}={params[key]}" for key in sorted(params))


def record() -> None:
    words = [f"space={GRID}", f"trials={SPACE.size}", "pruner=none", "finalists=1", "gain=false", "study=curves"]
    timed("tune", f"model={MODEL}", DATA, *words)
    corpus, lines = Path(timed("prepare", DATA)[1]["path"]), []
    for point in SPACE.grid(0):
        history = outcomes.history(Job(MODEL, SPACE.config(point), corpus, "tau"))
        lines.append(
            f'"{name(point)}": {json.dumps([[round(each.best, 4), round(each.seconds, 2)] for each in history])}'
        )
    TABLE.write_text("{\n" + ",\n".join(sorted(lines)) + "\n}\n")


class ByHand:
    def __init__(self, seed: int) -> None:
        self.study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))

    def trial(self, table: dict[str, Curve]) -> Iterator[tuple[float, float | None]]:
        """Each epoch's seconds; after the last, the score if the trial is complete."""
        curve = table[name(SPACE.suggest(trial := self.study.ask()))]
        yield sum(seconds for _, seconds in curve), None
        self.study.tell(trial, curve[-1][0])
        yield 0, curve[-1][0]


class Tune:
    def __init__(self, seed: int) -> None:
        self.advisor, self.planned = Advisor(SPACE, SearchSettings(), Goal("tau"), seed), [SPACE.default()]
        self.stored: dict[str, int] = {}  # epochs

    def trial(self, table: dict[str, Curve]) -> Iterator[tuple[float, float | None]]:
        trial = self.advisor.ask(self.planned.pop() if self.planned else None)
        key, done = name(trial.params), TrialRecord(trial.number, trial.params, "pruned")
        for epoch, (best, seconds) in enumerate(table[key], 1):
            yield seconds * (epoch > self.stored.get(key, 0)), None
            if self.advisor.is_behind(trial, epoch, best) and trial.number and epoch < len(table[key]):
                self.advisor.tell(trial, done)
                return
        self.stored[key], done.state, done.metrics = epoch, "complete", {"tau": best}
        self.advisor.tell(trial, done)
        yield 0, best


def endings(search: ByHand | Tune, table: dict[str, Curve], start: float, between: float) -> Iterator[Ending]:
    """In order of time. `start` and `between` are the seconds in which a core trains nothing."""
    numbers = count()
    cores = [(start, next(numbers), search.trial(table)) for _ in range(CORES)]
    while cores:
        now, number, trial = heappop(cores)
        seconds, score = next(trial, (None, None))
        if score is not None:
            yield now, score
        if seconds is not None:
            heappush(cores, (now + seconds, number, trial))
        elif (number := next(numbers)) < MOST_TRIALS:
            heappush(cores, (now + between, number, search.trial(table)))


def until(deadline: float, ended: Iterator[Ending]) -> Iterator[Ending]:
    return takewhile(lambda each: each[0] <= deadline, ended)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--overhead", type=float, default=10, help="seconds that `tune` takes more than the script")
    parser.add_argument("--between", type=float, default=0.2, help="seconds that a trial takes beside its epochs")
    given = parser.parse_args()
    if given.record:
        record()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    table = json.loads(TABLE.read_bytes())
    best, regrets = max(each[-1][0] for each in table.values()), []
    for seed in range(given.seeds):
        plain = list(islice(endings(ByHand(seed), table, 0, given.between), TRIALS))
        ours = until(plain[-1][0], endings(Tune(seed), table, given.overhead, given.between))
        regrets.append([best - max(score for _, score in each) for each in (ours, plain)])
    draws = np.array(regrets)[np.random.default_rng(0).integers(given.seeds, size=(2000, given.seeds))].mean(1)
    (ours_mean, plain_mean), (low, high) = (
        np.mean(regrets, axis=0),
        np.quantile(draws[:, 0] / draws[:, 1], [0.025, 0.975]),
    )
    print(f"Mean regret over {given.seeds} seeds: tune {ours_mean:.4f}, by hand {plain_mean:.4f}")
    print(f"Ratio {ours_mean / plain_mean:.2f} [{low:.2f}, {high:.2f}] (target 0.5)")


if __name__ == "__main__":
    main()
