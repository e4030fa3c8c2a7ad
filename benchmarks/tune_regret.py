"""Compare the regret of `tune` with that of a plain Optuna script at equal wall time, on recorded learning curves.

curves.json holds every epoch's dev score and seconds for each point of curves.yaml; `--record` makes it anew. Both
searches run on two simulated cores, and get the time that the plain one takes for 24 trials. The plain one has
Optuna's default sampler, prunes nothing, and trains a repeated configuration again. Regret is the best score of
all curves minus the best that a search has completed.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import optuna
from commands import run_command
from tune_simulation import (
    CURVES_FILE,
    MODEL,
    SPACE,
    SPACE_FILE,
    Curves,
    OptunaSearch,
    TuneSearch,
    curve_name,
    ratio_of_means,
    simulate,
)

from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job

DATA = "data=nips"
CORES = 2
PLAIN_TRIALS = 24
MOST_TRIALS = 500  # ends a search whose trials are all stored, and so take almost no time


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


def regrets_of_seed(curves: Curves, seed: int, overhead: float, between: float) -> tuple[float, float]:
    """Return the regrets of `tune` and of the plain script, at the time when the script ends."""
    plain_study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    plain = OptunaSearch(plain_study, PLAIN_TRIALS, prunes=False)
    deadline = simulate(plain, curves, CORES, between, like_tune=False)
    tune = TuneSearch(SearchSettings(seed=seed, trials=MOST_TRIALS))
    simulate(tune, curves, CORES, between, deadline=deadline - overhead)
    best = max(curve[-1][0] for curve in curves.values())
    return best - tune.best_score, best - plain.best_score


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
    print(f"Mean regret over {seeds} seeds: tune {tune_mean:.4f}, by hand {plain_mean:.4f}")
    print(f"Ratio {ratio_of_means(regrets[:, 0], regrets[:, 1])} (target 0.5)")


if __name__ == "__main__":
    main()
