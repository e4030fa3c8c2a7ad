"""The search that a user would write by hand: Optuna in several processes, cohlab's loop, and MLflow's functions.

    python benchmarks/plain_optuna.py CORPUS_FOLDER TRIALS_JSON

tune_overhead.py runs it. The trials are given, so that it trains the same jobs as the search that it is compared with.
"""

import json
import os
import sys
from multiprocessing import get_context
from pathlib import Path

from cohlab.platform.store.storage import home  # first, since importing the store turns MLflow's telemetry off

# isort: split
import mlflow
import optuna
from commands import CORES

from cohlab.models.dcm import DcmConfig
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.worker import run_job
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job

METRIC = "discrimination"


def job_of(trial: optuna.Trial | optuna.trial.FrozenTrial) -> Job:
    """Return the job that trains a trial's configuration."""
    return Job("dcm", DcmConfig(**trial.user_attrs["config"]), Path(sys.argv[1]), METRIC)


def objective(trial: optuna.Trial) -> float:
    """Train a trial, log it to MLflow, and return its dev score."""
    job = job_of(trial)
    with mlflow.start_run(run_name=f"trial {trial.number}"):
        mlflow.log_params(job.config.values())
        for epoch in run_job(job, Resources()):
            mlflow.log_metrics({"loss": epoch.loss or 0, "score": epoch.score}, epoch.number)
        metrics = outcomes.results(job, "dev").metrics()
        mlflow.log_metrics(metrics)
    return metrics[METRIC]


def open_study() -> optuna.Study:
    """Connect this process to MLflow, and return the study that all processes share."""
    mlflow.set_tracking_uri(f"sqlite:///{home()}/mlflow.db")
    mlflow.set_experiment("by hand")
    storage = f"sqlite:///{home()}/optuna.db"
    return optuna.create_study(storage=storage, study_name="by hand", direction="maximize", load_if_exists=True)


def run_waiting_trials() -> None:
    """Run trials in this process until none is waiting."""
    study = open_study()
    while study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.WAITING]):
        study.optimize(objective, n_trials=1, catch=[KeyError])  # another process may have taken the last


def main() -> None:
    """Queue the trials, run them in a process for each core, and score the winner on test."""
    os.chdir(home())
    study = open_study()
    for config in json.loads(Path(sys.argv[2]).read_bytes()):
        study.enqueue_trial({}, user_attrs={"config": config})
    other_processes = [get_context("spawn").Process(target=run_waiting_trials) for _ in range(CORES - 1)]
    for process in other_processes:
        process.start()
    run_waiting_trials()
    for process in other_processes:
        process.join()
    with mlflow.start_run(run_name="winner"):
        mlflow.log_metrics(outcomes.results(job_of(study.best_trial), "test").metrics())


if __name__ == "__main__":
    main()
