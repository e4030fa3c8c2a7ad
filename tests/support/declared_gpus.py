"""Work on a local Ray whose GPUs are only declared. `python -m declared_gpus SCENE ...` prints what happened."""

import json
import os
import sys
import time
from dataclasses import dataclass, fields, replace
from functools import partial
from importlib import import_module
from pathlib import Path

import torch

from cohlab.platform.execution import gpus
from cohlab.platform.execution.jobs import run_jobs
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import ray_session
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.testing import toy
from cohlab.platform.training.job import Job

JOBS = ["first", "together", "crowded", "warm", "hopeless", "dying"]


class OnCores(Resources):
    """Reserves its GPU, and trains on the CPU."""

    def claim(self):
        return torch.device("cpu")


def _part_held():
    """It also makes this process report a tenth of the GPU's memory."""
    import ray

    gpus.peak_share = lambda: 0.1
    held = ray.get_runtime_context().get_assigned_resources()
    return next(amount for name, amount in held.items() if name.startswith("GPU"))


def _job(folder, name):
    part = _part_held()
    with (folder / name).open("a") as notes:
        notes.write("x")
    tries = len((folder / name).read_text())
    if name == "together":  # it ends only if another job runs beside it
        while not (folder / "crowded").exists():
            time.sleep(0.05)
    if name == "hopeless" or (name in ("crowded", "warm") and part < 1):
        raise torch.OutOfMemoryError("CUDA out of memory")
    if name == "dying" and tries == 1:
        os._exit(1)
    return {"gpus": part, "process": os.getpid(), "tries": tries, "sees": os.environ["CUDA_VISIBLE_DEVICES"]}


def jobs(folder):
    import ray

    from cohlab.platform.execution.placement import place

    hidden = ray.get(ray.remote(lambda: os.environ.get("CUDA_VISIBLE_DEVICES")).remote())
    ended = place(partial(_job, Path(folder)), JOBS, Resources(gpus=1, shares=True))
    found = {name: str(each) if isinstance(each, Exception) else each for name, each in ended}
    deadline = time.monotonic() + 20
    while ray.available_resources().get("GPU") != 1 and time.monotonic() < deadline:
        time.sleep(0.1)
    return found | {"free GPUs": ray.available_resources().get("GPU"), "sees without a GPU": hidden}


@dataclass(frozen=True)
class Hungry(Job):
    """With a hidden size of 99 it needs a whole GPU."""

    notes: Path = Path()

    def build(self, config=None):
        part = _part_held()
        (self.notes / f"part {self.config.hidden_size} {part}").touch()
        if self.config.hidden_size == 99 and part < 1:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return super().build(config)


def _tune(job, resources, sizes):
    from cohlab.platform.config.grammar import Choice
    from cohlab.platform.config.search_settings import SearchSettings
    from cohlab.platform.search.search import Search
    from cohlab.platform.search.space import Space
    from cohlab.platform.search.study_group import StudyGroup
    from cohlab.platform.tracking.tracker import Tracker

    space = Space.build(job.config, job.metric, {}, {"hidden_size": Choice(sizes)})
    search = Search(job, space, SearchSettings(sampler="grid", pruner="none"))
    with Tracker.session() as tracker, StudyGroup.open([search], resources, tracker) as group:
        group.run_trials()
        group.select_winners()
        return group.only_study().history.counts()


def search(corpus, folder):
    plain = toy.job("cbow", Path(corpus), epochs=2)
    job = Hungry(**{each.name: getattr(plain, each.name) for each in fields(plain)}, notes=Path(folder))
    counts, parts = _tune(job, OnCores(gpus=1, shares=True), (24, 25, 99)), {}
    single = replace(job, config=replace(job.config, hidden_size=26))
    list(run_jobs([single], OnCores(gpus=1, bars_driver=True), []))
    for _, size, part in sorted(each.name.split() for each in Path(folder).glob("part *")):
        parts.setdefault(size, []).append(float(part))
    return {"counts": counts, "parts": parts}


def unusable(corpus):
    from cohlab.platform.execution.measuring import measure_cost

    job, said = toy.job("cbow", Path(corpus), epochs=1), []
    for work in (
        lambda: list(run_jobs([job, replace(job, seed=1)], Resources(cpus=2, gpus=1), ["dev"])),
        lambda: _tune(job, Resources(cpus=2, gpus=1), (24, 25)),
        lambda: list(run_jobs([replace(job, workers=2)], Resources(workers=2, gpus=1), ["dev"])),
        lambda: measure_cost(replace(job, workers=2), "order_ms", Resources(workers=2, gpus=1)),
    ):
        try:
            said.append(f"It went on: {work()}")
        except RunFailed as error:
            said.append(str(error))
    return said


if __name__ == "__main__":
    with ray_session():  # under the module's own name, by which Ray's workers find its classes
        print(json.dumps(getattr(import_module("declared_gpus"), sys.argv[1])(*sys.argv[2:])))
