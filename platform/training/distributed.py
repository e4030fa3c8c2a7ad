"""The same loop on several workers, under Ray Train.

Rank 0 writes the history after each epoch and the caller reads it from there. A caller that wants no
more epochs leaves a `stop` file, on which all workers return and Ray Train frees what they held.
"""

from concurrent.futures import ThreadPoolExecutor, wait
from tempfile import TemporaryDirectory
from typing import Any

import torch
from ray import train
from ray.train.torch import TorchTrainer, get_device

from cohlab.platform.evaluation.scoring import Diverged
from cohlab.platform.runtime.failure import RunFailed
from cohlab.platform.training import runs
from cohlab.platform.training.job import Job
from cohlab.platform.training.peers import Peers
from cohlab.platform.training.resources import Resources

POLL_SECONDS = 0.2


def train_on_workers(job: Job, resources: Resources) -> runs.Epochs:
    stop, seen = job.folder / "stop", 0
    stop.unlink(missing_ok=True)
    with TemporaryDirectory(dir=job.folder) as scratch, ThreadPoolExecutor(1) as pool:
        trainer = TorchTrainer(
            _worker,
            train_loop_config={"job": job, "threads": resources.cpus},
            scaling_config=train.ScalingConfig(
                num_workers=resources.workers,
                use_gpu=bool(resources.gpus),
                resources_per_worker={"CPU": resources.cpus} | ({"GPU": 1} if resources.gpus else {}),
            ),
            run_config=train.RunConfig(name=job.key, storage_path=scratch),
        )
        fitting = pool.submit(trainer.fit)
        try:
            while True:
                done = wait([fitting], POLL_SECONDS).done
                fresh = runs.history(job)[seen:]
                seen += len(fresh)
                yield from fresh
                if done:
                    break
        finally:
            stop.touch()
        try:
            fitting.result()
        except train.WorkerGroupError as error:
            causes = error.worker_failures.values()
            failure = RunFailed(f"A Ray Train worker failed: {str(error).strip().splitlines()[-1]}")
            raise next((each for each in causes if isinstance(each, Diverged)), failure) from error


def _worker(settings: dict[str, Any]) -> None:
    job, context = settings["job"], train.get_context()
    torch.set_num_threads(settings["threads"])
    peers = Peers(get_device(), context.get_world_rank(), context.get_world_size())
    for _ in runs.train_here(job, peers):
        if any(peers.gather((job.folder / "stop").exists())):
            return
    if peers.rank == 0:
        runs.results(job, "dev", peers.device)  # while there is a GPU to hand
