"""The same DCM trials on lee by `tune`, and by Ray's documented recipe.

The recipe starts a TorchTrainer in each Tune trial and logs through MLflowLoggerCallback. Both run our
training loop, unpruned, so only the orchestration differs. With Tune's default resources a trial's driver
holds a core of its own, which halves the recipe's concurrency; `--light-drivers` takes that handicap away.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from commands import CORES, TRIALS_ALONE, timed, training_seconds


def worker(config: dict[str, Any]) -> None:
    import ray.train
    import torch

    from cohlab.platform.training import outcomes
    from cohlab.platform.training.workers import WorkerGroup

    torch.set_num_threads(1)
    for epoch in outcomes.train_here(config["job"], WorkerGroup()):
        ray.train.report({"loss": epoch.loss, "score": epoch.score})
    outcomes.results(config["job"], "dev")


def recipe(trials: int, epochs: int, light_drivers: bool) -> None:
    from cohlab.platform.execution.session import ray_session

    # isort: split
    from ray import train, tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback
    from ray.train.torch import TorchTrainer
    from ray.tune.integration.ray_train import TuneReportCallback

    from cohlab.models.dcm import DcmConfig
    from cohlab.platform.config.model_yaml import ModelYaml
    from cohlab.platform.corpus.settings import DataConfig
    from cohlab.platform.execution.preparing import prepare
    from cohlab.platform.search.space import Space
    from cohlab.platform.store.storage import home
    from cohlab.platform.training.job import Job

    fixed = {"epochs": epochs, "encoder": "cnn"}
    space = Space.build(DcmConfig(), "discrimination", ModelYaml.of_model("dcm").space, fixed)
    corpus, scratch = prepare(DataConfig()).corpus, home() / "recipe"
    jobs = [Job("dcm", space.config(each), corpus.path, space.metric, root=scratch) for each in space.grid(0)[:trials]]

    def driver(config: dict[str, Any]) -> None:
        name = f"trial-{config['trial']}"
        TorchTrainer(
            worker,
            train_loop_config={"job": jobs[config["trial"]]},
            scaling_config=train.ScalingConfig(num_workers=1),
            run_config=train.RunConfig(name, str(scratch), callbacks=[TuneReportCallback()]),
        ).fit()

    logger = MLflowLoggerCallback(f"sqlite:///{scratch.parent}/recipe.db", experiment_name="recipe")
    with ray_session():
        results = tune.Tuner(
            tune.with_resources(driver, {"memory": 1 << 20}) if light_drivers else driver,
            param_space={"trial": tune.grid_search(range(trials))},
            tune_config=tune.TuneConfig(max_concurrent_trials=CORES if light_drivers else CORES // 2),
            run_config=tune.RunConfig(storage_path=str(scratch), callbacks=[logger], verbose=0),
        ).fit()
    assert not results.errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=24)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--light-drivers", action="store_true")
    parser.add_argument("--recipe-only", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.recipe_only:
        recipe(arguments.trials, arguments.epochs, arguments.light_drivers)
        return
    with TemporaryDirectory() as folder:
        os.environ["COHLAB_HOME"], home = folder, Path(folder)
        timed("prepare")
        size = f"trials={arguments.trials}", f"epochs={arguments.epochs}"
        ours, _ = timed("tune", *size, "sampler=grid", *TRIALS_ALONE)
        print(f"cohlab: {ours:.0f} s, {training_seconds(home) / ours / CORES:.0%} of core time in epochs", flush=True)
        start = perf_counter()
        subprocess.run(
            [sys.executable, __file__, *sys.argv[1:], "--recipe-only"], cwd=home, stdout=sys.stderr, check=True
        )
        theirs = perf_counter() - start
        assert {*os.listdir(home / "runs")} == {*os.listdir(home / "recipe/runs")}, "the trials must be the same"
        print(
            f"recipe: {theirs:.0f} s, {training_seconds(home / 'recipe') / theirs / CORES:.0%} of core time in epochs"
        )
        print(f"cohlab is {theirs / ours:.1f}x as fast on {CORES} cores (target 3x)")


if __name__ == "__main__":
    main()
