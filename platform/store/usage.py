"""Mark what a running command reads, so that `stored` does not remove it from under it.

A mark is a shared lock on one byte of one file. So any number of marks takes one descriptor, and the system
frees them when their process dies.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from cohlab.platform.store.storage import digest, home
from cohlab.platform.store.upgrades import create_home


@cache
def _marks(folder: Path) -> int:
    """Never closed: closing any descriptor of a file frees all of the process's locks on it."""
    create_home()
    return os.open(folder / "usage.lock", os.O_RDWR | os.O_CREAT, 0o666)


def _lock(what: str | Path, mode: int) -> None:
    fcntl.lockf(_marks(home()), mode, 1, int(digest(str(what))[:15], 16))


def use(what: str | Path) -> None:
    """Mark a path in the home folder, or a run's key, until this process ends or releases it."""
    with suppress(OSError):  # nothing can be removed from a read-only home
        _lock(what, fcntl.LOCK_SH)


def release() -> None:
    """Free this process's marks, when it outlives its command."""
    if _marks.cache_info().currsize:
        with suppress(OSError):
            fcntl.lockf(_marks(home()), fcntl.LOCK_UN)


@contextmanager
def unless_used(what: str | Path) -> Iterator[bool]:
    """Whether no other process uses it. If so, none can begin to within the block."""
    try:
        _lock(what, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        yield False
        return
    try:
        yield True
    finally:
        _lock(what, fcntl.LOCK_UN)
