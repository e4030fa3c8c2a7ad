"""Compare `prepare` on a large corpus with what one process makes of the same tokens, as it does for a small corpus.

    python benchmarks/prepare_shards.py speed
    python benchmarks/prepare_shards.py quality [KEY=VALUE ...] [--models cbow cnn] [--seeds 3]

`speed` times the whole `prepare` both ways, each in a new process and an empty home. `quality` trains models on both
corpora in $COHLAB_HOME, with any further keys of `cohlab train`, and compares their dev tau. Test is never read.
Both use $COHLAB_DATA/arxiv, and exit 1 if their target is missed.
"""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from multiprocessing import get_context
from statistics import mean
from tempfile import TemporaryDirectory
from unittest.mock import patch

from commands import CORES

from cohlab.platform.corpus import sizes
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.execution.preparing import prepare
from cohlab.platform.execution.session import keeping_ray

# The targets
LEAST_SPEED_UP = 1.5
MOST_TAU_LOST = 0.005

ONE_PROCESS, SHARDS = "one process", "shards"


def prepared_by(method: str) -> AbstractContextManager[object]:
    """Have the corpora of the block prepared by this method."""
    return patch.object(sizes, "SMALL_INPUT_BYTES", float("inf")) if method == ONE_PROCESS else nullcontext()


def prepare_anew(method: str, data: str) -> None:
    """Prepare the corpus in an empty home."""
    with TemporaryDirectory() as home, prepared_by(method):
        os.environ["COHLAB_HOME"] = home
        os.environ.pop("COHLAB_STORAGE", None)
        prepare(DataConfig(source=data))


def compare_speed(data: str) -> bool:
    """Print the wall time of each method, and return whether the target is met."""
    seconds = {}
    for method in (SHARDS, ONE_PROCESS):
        start = time.perf_counter()
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            process.submit(prepare_anew, method, data).result()
        seconds[method] = time.perf_counter() - start
        print(f"{method:12} {seconds[method]:6.1f} s", flush=True)
    speed_up = seconds[ONE_PROCESS] / seconds[SHARDS]
    print(f"speed-up     {speed_up:6.2f} x on {CORES} cores (target: at least {LEAST_SPEED_UP})")
    return speed_up >= LEAST_SPEED_UP


def dev_taus(method: str, keys: list[str], seeds: int) -> list[float]:
    """Train with each seed in this process, and return the dev tau of each best epoch."""
    # These import PyTorch, which would be timed in the processes of `compare_speed`.
    from cohlab.platform.config.commands import COMMANDS
    from cohlab.platform.config.requests import split_arguments
    from cohlab.platform.execution.jobs import run_jobs
    from cohlab.platform.execution.resources import Resources
    from cohlab.platform.runtime.runtime import Runtime, make_job

    request = COMMANDS["train"].keys.request(split_arguments(["metric=tau", *keys]))
    with prepared_by(method), Runtime.open(request, single_job=True) as runtime:
        job = make_job(runtime.settings.model, runtime.model_config(), runtime.data, runtime.settings)
        jobs = [replace(job, seed=seed) for seed in range(seeds)]
        finished = [outcome for job in jobs for outcome in run_jobs([job], Resources(), [])]
    if errors := [outcome.error for outcome in finished if outcome.error]:
        raise SystemExit(errors[0])
    return [outcome.history[-1].best for outcome in finished]


def compare_quality(keys: list[str], models: list[str], seeds: int) -> bool:
    """Print each model's dev tau by each method, and return whether the target is met."""
    changes = []
    with keeping_ray():
        for model in models:
            means = {}
            for method in (ONE_PROCESS, SHARDS):
                taus = dev_taus(method, [f"model={model}", *keys], seeds)
                means[method] = mean(taus)
                by_seed = ", ".join(f"{tau:.4f}" for tau in taus)
                print(f"{model:5} {method:12} {means[method]:7.4f} ({by_seed})", flush=True)
            changes.append(means[SHARDS] - means[ONE_PROCESS])
            print(f"{model:5} change       {changes[-1]:+7.4f} (target: at least {-MOST_TAU_LOST})", flush=True)
    return min(changes) >= -MOST_TAU_LOST


def main() -> None:
    """Run one of the comparisons."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("comparison", choices=["speed", "quality"])
    parser.add_argument("keys", nargs="*")
    parser.add_argument("--data", default="arxiv")
    parser.add_argument("--models", nargs="+", default=["cbow", "cnn"])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.comparison == "speed":
        is_met = compare_speed(arguments.data)
    else:
        is_met = compare_quality([f"data={arguments.data}", *arguments.keys], arguments.models, arguments.seeds)
    if not is_met:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
