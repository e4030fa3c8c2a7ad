"""Record what a running command uses, so that `stored` does not remove it from under it.

Each use is a shared lock on one byte of one file. So any number of them takes one descriptor, and the system frees
them when their process dies.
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
def _descriptor(folder: Path) -> int:
    """Open a home's lock file. It is never closed: closing any descriptor of a file frees the process's locks on it."""
    create_home()
    return os.open(folder / "usage.lock", os.O_RDWR | os.O_CREAT, 0o666)


def _lock(what: str | Path, mode: int) -> None:
    offset = int(digest(str(what))[:15], 16)
    fcntl.lockf(_descriptor(home()), mode, 1, offset)


def use(what: str | Path) -> None:
    """Keep a path in the home, or the outcome with this job key, from being removed while this process lives."""
    with suppress(OSError):  # nothing can be removed from a read-only home
        _lock(what, fcntl.LOCK_SH)


def release() -> None:
    """End every use by this process, for one that outlives its command."""
    if _descriptor.cache_info().currsize:
        with suppress(OSError):
            fcntl.lockf(_descriptor(home()), fcntl.LOCK_UN)


@contextmanager
def unless_used(what: str | Path) -> Iterator[bool]:
    """Yield whether no other process uses `what`. If none does, none can begin to within the block."""
    try:
        _lock(what, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        yield False
        return
    try:
        yield True
    finally:
        _lock(what, fcntl.LOCK_UN)
