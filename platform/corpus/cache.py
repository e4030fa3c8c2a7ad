"""Cached folders: made once, by one process at a time, and never seen half-made."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from cohlab.platform.runtime.storage import atomically

log = logging.getLogger("cohlab")


def ensure(target: Path, build: Callable[[Path], None]) -> bool:
    """Unless `target` exists, have `build` fill a folder that becomes it. True if it was built here."""
    if target.exists():
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    _sweep(target.parent)
    lock = _lock(target)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another process that prepares the same corpus")
        lock.acquire()
    try:
        if target.exists():
            return False
        with atomically(target) as draft:
            draft.mkdir()
            build(draft)
        return True
    finally:
        lock.release()


def _lock(target: Path) -> FileLock:
    """The system frees it when its holder dies."""
    return FileLock(target.parent / ".locks" / target.name)


def _sweep(folder: Path) -> None:
    """Remove the drafts that killed runs left: those whose lock nobody holds."""
    for draft in folder.glob(".draft-*-*"):
        try:
            with _lock(folder / draft.name.split("-", 2)[2]).acquire(blocking=False):
                shutil.rmtree(draft, ignore_errors=True)
        except Timeout:
            continue
