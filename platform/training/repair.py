"""Bring a job's folder with a damaged file back to a state from which the job goes on by itself."""

import logging
import shutil
from datetime import datetime
from io import BytesIO
from pathlib import Path

import torch

from cohlab.platform.store.damage import Flaw
from cohlab.platform.store.locks import locked
from cohlab.platform.store.storage import (
    atomically,
    copy_from,
    entries,
    home,
    naming_a_full_disk,
    write_bytes,
    write_json,
)
from cohlab.platform.training.inventory import (
    CHECKPOINT,
    HISTORY,
    IDENTITY,
    PICKS,
    VERSIONS,
    WEIGHTS,
    WEIGHTS_REMOVED,
    outcome_flaws,
)
from cohlab.platform.training.job import Job


def repair(job: Job) -> None:
    """Repair the job's folder if it is damaged. Call this on the driver, so that the user sees the notices."""
    if outcome_flaws(job.folder):
        with locked(job.folder, wait=False) as taken:
            if taken:  # else its holder has done it
                repair_locked(job)


def repair_locked(job: Job) -> None:
    """Repair the job's folder, whose lock the caller holds."""
    backup = home() / "backups" / f"runs-{job.key}-damaged-{datetime.now():%Y%m%d-%H%M%S}"
    # The history comes last, since its repair reads the checkpoint.
    flawed = sorted(outcome_flaws(job.folder), key=lambda flaw: flaw.path.name == HISTORY)
    for flaw in flawed:
        consequence = _repair(job, flaw, backup)
        logging.getLogger("cohlab").warning(f"{flaw}, so {consequence}.")
    if flawed and backup.exists():
        logging.getLogger("cohlab").warning(f"The files that this replaces are kept in {backup}.")


def _repair(job: Job, flaw: Flaw, backup: Path) -> str:
    """Repair one flaw, and return what follows from it, in words."""
    folder, name = job.folder, flaw.path.name
    if name == IDENTITY:
        write_json(flaw.path, job.identity)
        return "it is written again"
    if name == HISTORY and (folder / CHECKPOINT).exists():
        state = torch.load(BytesIO((folder / CHECKPOINT).read_bytes()), map_location="cpu", weights_only=True)
        _set_aside(job, backup, ".parquet", WEIGHTS_REMOVED, WEIGHTS)
        write_json(flaw.path, state["history"])
        return "it is rebuilt from the checkpoint"
    if name == HISTORY:
        _set_aside(job, backup, ".parquet", WEIGHTS_REMOVED, ".pt", PICKS, HISTORY)
        return "its job is trained again"
    if name == CHECKPOINT:
        _set_aside(job, backup, CHECKPOINT)
        return "its job starts again from the first epoch"
    if name == VERSIONS:
        _set_aside(job, backup, VERSIONS)
        return "the package versions that trained its job are logged as unknown"
    if name.endswith(".parquet"):
        flaw.path.unlink(missing_ok=True)
        return "these results are computed again"
    write_bytes(folder / WEIGHTS_REMOVED, b"")
    _set_aside(job, backup, WEIGHTS, PICKS, name)
    return "its job is trained again when its weights are needed"


def _set_aside(job: Job, backup: Path, *endings: str) -> None:
    """Move the files whose names have these endings to `backup`.

    They go in the order given, so that a repair that is cut short leaves the flaw to be found again.
    """
    for ending in endings:
        names = [file.name for file in entries(job.folder) if file.name.endswith(ending) and "/" not in file.name]
        for name in names:
            path = job.folder / name
            if isinstance(path, Path):
                with naming_a_full_disk(backup):
                    backup.mkdir(parents=True, exist_ok=True)
                    shutil.move(path, backup / name)
            else:
                with atomically(backup / name) as draft:
                    copy_from(path, draft)
                path.unlink(missing_ok=True)
