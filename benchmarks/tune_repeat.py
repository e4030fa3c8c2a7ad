"""Measure what it costs that `tune` repeats exactly, in wall time and regret, on recorded learning curves.

The baseline is Optuna's TPE sampler and median pruner as they are commonly used: they know whatever has been reported
by then, so no trial waits and the result depends on timing. Both searches get the same number of trials, and try the
default first. Regret is the best score of all curves minus the best that a search has completed.
"""

import argparse
import json

import numpy as np
import optuna
from tune_simulation import CURVES_FILE, SPACE, OptunaSearch, TuneSearch, ratio_of_means, simulate

from cohlab.platform.config.search_settings import DEFAULT_TRIALS, SearchSettings
from cohlab.platform.search.lag import lag_for_slots
from cohlab.platform.search.pruner import UNPRUNED_TRIALS
from cohlab.platform.search.sampler import RANDOM_TRIALS


def timing_dependent_search(seed: int, trials: int) -> OptunaSearch:
    """Return the baseline, with the settings that `tune` has."""
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=UNPRUNED_TRIALS, n_warmup_steps=SearchSettings().grace),
    )
    study.enqueue_trial(SPACE.default())
    return OptunaSearch(study, trials, prunes=True)


def main() -> None:
    """Print the baseline's mean time and regret, and each lag's ratios to them, with bootstrap intervals over seeds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=400)
    parser.add_argument("--trials", type=int, default=DEFAULT_TRIALS)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--lags", type=int, nargs="+", help="the default is that of `tune` on so many cores")
    parser.add_argument("--between", type=float, default=0.2, help="seconds that a trial takes beside its epochs")
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    curves = json.loads(CURVES_FILE.read_bytes())
    best = max(curve[-1][0] for curve in curves.values())
    seeds, trials = range(arguments.seeds), arguments.trials

    def time_and_regret(search: OptunaSearch | TuneSearch) -> tuple[float, float]:
        seconds = simulate(search, curves, arguments.cores, arguments.between)
        return seconds, best - search.best_score

    base_times, base_regrets = np.transpose([time_and_regret(timing_dependent_search(seed, trials)) for seed in seeds])
    print(f"Timing-dependent, {len(seeds)} seeds: {base_times.mean():.1f} s, regret {base_regrets.mean():.5f}")
    for lag in arguments.lags or [lag_for_slots(arguments.cores)]:
        searches = (TuneSearch(SearchSettings(seed=seed, trials=trials, lag=lag)) for seed in seeds)
        times, regrets = np.transpose([time_and_regret(search) for search in searches])
        print(f"lag={lag}: time {ratio_of_means(times, base_times)}, regret {ratio_of_means(regrets, base_regrets)}")


if __name__ == "__main__":
    main()
