"""Bring a job's folder with a damaged file back to a state from which the job goes on by itself."""

import logging
from io import BytesIO

import torch

from cohlab.platform.store.damage import Flaw
from cohlab.platform.store.locks import locked
from cohlab.platform.store.storage import entries, write_bytes, write_json
from cohlab.platform.training.inventory import CHECKPOINT, HISTORY, IDENTITY, PICKS, RELEASED, WEIGHTS, run_flaws
from cohlab.platform.training.job import Job


def repair(job: Job) -> None:
    """Call it on the driver before asking what the job has, so that the user sees the notices."""
    if run_flaws(job.folder):
        with locked(job.folder, wait=False) as taken:
            if taken:  # else its holder has done it
                repair_locked(job)


def repair_locked(job: Job) -> None:
    for flaw in sorted(run_flaws(job.folder), key=lambda each: each.path.name == HISTORY):  # it reads the checkpoint
        logging.getLogger("cohlab").warning(f"{flaw}, so {_repair(job, flaw)}.")


def _repair(job: Job, flaw: Flaw) -> str:
    """Returns what follows for the user."""
    folder, name = job.folder, flaw.path.name
    if name == IDENTITY:
        write_json(flaw.path, job.identity)
        return "it is written again"
    if name == HISTORY and (folder / CHECKPOINT).exists():
        state = torch.load(BytesIO((folder / CHECKPOINT).read_bytes()), map_location="cpu", weights_only=True)
        _remove(job, ".parquet", RELEASED, WEIGHTS)
        write_json(flaw.path, state["history"])
        return "it is rebuilt from the checkpoint"
    if name == HISTORY:
        _remove(job, ".parquet", RELEASED, ".pt", PICKS, HISTORY)
        return "its job is trained again"
    if name == CHECKPOINT:
        _remove(job, CHECKPOINT)
        return "its job starts again from the first epoch"
    if name.endswith(".parquet"):
        flaw.path.unlink(missing_ok=True)
        return "these results are computed again"
    write_bytes(folder / RELEASED, b"")
    _remove(job, WEIGHTS, PICKS, name)
    return "its job is trained again when its weights are needed"


def _remove(job: Job, *endings: str) -> None:
    """In this order, so that a repair that is cut short leaves the flaw to be found again."""
    names = [each.name for each in entries(job.folder)]
    for ending in endings:
        for name in (each for each in names if each.endswith(ending)):
            (job.folder / name).unlink(missing_ok=True)
