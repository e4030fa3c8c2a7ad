"""Time the same DCM trials on lee by `tune`, and by Ray's documented recipe.

The recipe starts a TorchTrainer in each Tune trial and logs through MLflowLoggerCallback. Both run cohlab's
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

from commands import CORES, TRIALS_ONLY, check_same_jobs, epoch_share, run_command, time_command

from cohlab.platform.execution.session import ray_session  # first, since it sets Ray's and MLflow's variables

# isort: split
import torch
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
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.workers import WorkerGroup


def train_job(config: dict[str, Any]) -> None:
    """Train one job in a TorchTrainer's worker, and score it on dev."""
    torch.set_num_threads(1)
    for epoch in outcomes.train_here(config["job"], WorkerGroup()):
        train.report({"loss": epoch.loss, "score": epoch.score})
    outcomes.results(config["job"], "dev")


def run_recipe(trials: int, epochs: int, light_drivers: bool) -> None:
    """Run the first trials of DCM's grid by Ray's recipe, and store them in recipe/ under the home."""
    fixed = {"epochs": epochs, "encoder": "cnn"}
    space = Space.build(DcmConfig(), "discrimination", ModelYaml.of_model("dcm").space, fixed)
    corpus = prepare(DataConfig()).corpus
    scratch = home() / "recipe"
    configs = [space.config(params) for params in space.grid(0)[:trials]]
    jobs = [Job("dcm", config, corpus.path, space.metric, root=scratch) for config in configs]

    def driver(config: dict[str, Any]) -> None:
        name = f"trial-{config['trial']}"
        TorchTrainer(
            train_job,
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
    """Time `tune`, and then the recipe, each as a whole process."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=24)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--light-drivers", action="store_true", help="reserve no core for the driver of a trial")
    parser.add_argument("--recipe-only", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.recipe_only:
        run_recipe(arguments.trials, arguments.epochs, arguments.light_drivers)
        return
    with TemporaryDirectory() as folder:
        os.environ["COHLAB_HOME"] = folder
        tune_home, recipe_home = Path(folder), Path(folder, "recipe")
        run_command("prepare")
        keys = [f"trials={arguments.trials}", f"epochs={arguments.epochs}", "sampler=grid", *TRIALS_ONLY]
        tune_seconds, _ = time_command("tune", *keys)
        tune_share = epoch_share(tune_home, tune_seconds)
        print(f"cohlab: {tune_seconds:.0f} s, {tune_share:.0%} of core time in epochs", flush=True)

        command = [sys.executable, __file__, *sys.argv[1:], "--recipe-only"]
        start = perf_counter()
        subprocess.run(command, cwd=folder, stdout=sys.stderr, check=True)
        recipe_seconds = perf_counter() - start
        check_same_jobs(tune_home, recipe_home)
        print(f"recipe: {recipe_seconds:.0f} s, {epoch_share(recipe_home, recipe_seconds):.0%} of core time in epochs")
    print(f"cohlab is {recipe_seconds / tune_seconds:.1f}x as fast on {CORES} cores (target 3x)")


if __name__ == "__main__":
    main()
