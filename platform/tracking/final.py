"""Take a chosen configuration to its end: trained, scored on test, and logged as a usable model."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from cohlab.platform.evaluation.report import report
from cohlab.platform.evaluation.scoring import Diverged
from cohlab.platform.runtime.failure import RunFailed
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training import execution, runs
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch
from cohlab.platform.training.resources import Resources


@dataclass(frozen=True)
class Final:
    run: Run
    job: Job
    dev: dict[str, float]  # on the held-out folds, after a cross-validation
    test: dict[str, Any]  # see evaluation.report


def finalize(
    job: Job,
    resources: Resources,
    data: dict[str, Any],
    open_run: Callable[[Job], Run],
    watch: Callable[[Job, Epoch], None] = lambda job, epoch: None,
) -> Final:
    """`data` holds the `data.*` settings, kept so that `evaluate` can find the corpus again."""
    try:
        return _finalize(job, resources, data, open_run, watch)
    except Diverged as error:
        raise RunFailed(f"Training diverged: {error}. Try a lower model.learning_rate.") from error
    except (MemoryError, torch.OutOfMemoryError) as error:
        raise RunFailed("Training ran out of memory. Try a lower model.batch_size, or a smaller model.") from error


def _finalize(
    job: Job,
    resources: Resources,
    data: dict[str, Any],
    open_run: Callable[[Job], Run],
    watch: Callable[[Job, Epoch], None],
) -> Final:
    chosen = job
    if job.folds:
        _train(job, resources, lambda epoch: watch(chosen, epoch))
        job = job.on_all_of_train(runs.history(job)[-1].best_number)
    run = open_run(job)

    def log(epoch: Epoch) -> None:
        run.log_epochs([epoch], job.metric)
        watch(job, epoch)

    _train(job, resources, log)
    dev = runs.results(chosen, "dev", resources.device).metrics()
    test = report(runs.results(job, "test", resources.device))
    run.log_metrics(dev, "dev_")
    run.log_report(test, "test")
    run.log_file(runs.results_path(job, "test"), "test/documents.parquet")
    run.log_dict(data, "data.json")
    run.log_model(job)
    run.end("complete")
    return Final(run, job, dev, test)


def _train(job: Job, resources: Resources, each_epoch: Callable[[Epoch], None]) -> None:
    if job.workers == 1 and os.environ.get("RAY_ADDRESS"):  # the resources are the cluster's, not ours
        (outcome,) = execution.complete_all([job], resources, ["dev"])
        if outcome.error:
            raise RunFailed(f"Training failed: {outcome.error}")
    session: AbstractContextManager[None] = nullcontext()
    if job.workers > 1 and not runs.is_trained(job):
        from cohlab.platform.runtime.cluster import ray_session

        session = ray_session()
    with session, closing(execution.epochs(job, resources)) as epochs:
        for epoch in epochs:
            each_epoch(epoch)
