"""Run the training loop on several workers, under Ray Train.

Rank 0 stores the history after each epoch and the caller reads it from there. A caller that wants no
more epochs leaves a `stop` file, on which all workers return and Ray Train frees what they held.
"""

from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

import torch
from ray import train
from ray.train.torch import TorchTrainer, get_device

from cohlab.models.errors import UserError
from cohlab.platform.evaluation.tasks import Diverged
from cohlab.platform.execution import gpus
from cohlab.platform.execution.job_output import printing_to_file
from cohlab.platform.execution.rendezvous import RayNetworkConfig
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.retries import gave_up
from cohlab.platform.execution.stalls.watching import watched_evaluation, watched_training
from cohlab.platform.store.failure import RunFailed, is_out_of_memory, naming_a_broken_disk
from cohlab.platform.store.s3 import S3Path
from cohlab.platform.store.storage import write_bytes
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.workers import WorkerGroup

DISK_POLL_SECONDS = 0.2
S3_POLL_SECONDS = 1.0


def train_on_workers(job: Job, resources: Resources, parts: Sequence[outcomes.Part]) -> outcomes.Epochs:
    """Train a job and yield each epoch. When a worker or its node dies, all start again from the checkpoint."""
    epochs_seen = len(outcomes.history(job))
    failures = 0  # in a row, with no new epoch between them
    while True:
        try:
            with closing(_attempt(job, resources, parts, epochs_seen)) as epochs:
                for epoch in epochs:
                    epochs_seen = epoch.number
                    failures = 0
                    yield epoch
            return
        except train.WorkerGroupError as error:
            for cause in error.worker_failures.values():
                if isinstance(cause, Diverged | UserError | RunFailed) or is_out_of_memory(cause):
                    raise cause from error  # it would happen again
            if outcomes.is_trained(job):  # only an evaluation was lost
                return
            failures += 1
            if failures > resources.restarts:
                raise gave_up(resources.restarts, str(error).strip().splitlines()[-1]) from error


def _attempt(job: Job, resources: Resources, parts: Sequence[outcomes.Part], epochs_seen: int) -> outcomes.Epochs:
    """Start the workers once, and yield the epochs that they store after the first `epochs_seen`."""
    stop_file = job.folder / "stop"
    stop_file.unlink(missing_ok=True)
    poll_seconds = S3_POLL_SECONDS if isinstance(stop_file, S3Path) else DISK_POLL_SECONDS
    worker_resources = {"CPU": resources.cpus}
    if resources.gpus:
        worker_resources["GPU"] = 1
    with TemporaryDirectory(prefix="cohlab-train-") as scratch:  # Ray Train's own notes; checkpoints are not here
        trainer = TorchTrainer(
            _worker,
            train_loop_config={
                "job": job,
                "threads": resources.cpus,
                "parts": parts,
                "gpus": resources.gpus,
                "limits": resources.limits,
            },
            torch_config=RayNetworkConfig(),
            scaling_config=train.ScalingConfig(
                num_workers=resources.workers,
                use_gpu=bool(resources.gpus),
                resources_per_worker=worker_resources,
            ),
            run_config=train.RunConfig(name=job.key, storage_path=scratch),
        )
        fitting = _fit_in_background(trainer)
        try:
            while True:
                done = wait([fitting], poll_seconds).done
                new_epochs = outcomes.history(job)[epochs_seen:]
                epochs_seen += len(new_epochs)
                yield from new_epochs
                if done:
                    break
        except GeneratorExit:  # not on Ctrl-C, which ends the workers with the driver, and must not wait for them
            write_bytes(stop_file, b"")
            wait([fitting])
            raise
        fitting.result()


def _fit_in_background(trainer: TorchTrainer) -> Future[object]:
    """Run the trainer in a daemon thread, which unlike an executor's does not keep an interrupted process alive."""
    future: Future[object] = Future()

    def fit() -> None:
        try:
            future.set_result(trainer.fit())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=fit, daemon=True).start()
    return future


@naming_a_broken_disk()
def _worker(settings: dict[str, Any]) -> None:
    with printing_to_file(settings["job"]):
        _train_and_evaluate(settings)


def _train_and_evaluate(settings: dict[str, Any]) -> None:
    """Train on one worker. Rank 0 then evaluates."""
    job = settings["job"]
    context = train.get_context()
    torch.set_num_threads(settings["threads"])
    device = gpus.checked(get_device()) if settings["gpus"] else get_device()
    group = WorkerGroup(device, context.get_world_rank(), context.get_world_size())
    for _ in watched_training(job, group, settings["limits"]):
        sees_stop_file = group.rank == 0 and (job.folder / "stop").exists()
        if group.gather(sees_stop_file)[0]:  # all follow rank 0
            return
    if group.rank == 0:
        for part in settings["parts"]:
            watched_evaluation(job, part, group.device, settings["limits"])  # while this worker still has its GPU
