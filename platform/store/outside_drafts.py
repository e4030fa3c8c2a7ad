"""Write a file or folder among the user's own, whole or not at all.

No other lock guards such a place, and nothing else tidies it. So each draft lies in a folder with a lock of its own,
and each write first clears away the drafts beside it whose writers were killed.
"""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from cohlab.platform.store.storage import naming_a_full_disk

PREFIX = ".cohlab-draft-"
LOCK = "lock"
CONTENT = "content"  # it is made only once the lock is held


@contextmanager
def atomically_outside(target: Path) -> Iterator[Path]:
    """Yield a path at which to make a file or folder; it becomes `target` if the block succeeds."""
    _remove_abandoned(target.parent)
    folder = target.with_name(f"{PREFIX}{uuid4().hex[:8]}")
    try:
        with naming_a_full_disk(target.parent):
            folder.mkdir(parents=True)
            with (folder / LOCK).open("wb") as lock:
                with suppress(OSError):  # on a disk that has no locks, nobody takes it for abandoned either
                    fcntl.flock(lock, fcntl.LOCK_EX)
                yield folder / CONTENT
                (folder / CONTENT).replace(target)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):  # its writer lives, or it is another user's
            if (folder / CONTENT).exists():
                with (folder / LOCK).open("r+b") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)
