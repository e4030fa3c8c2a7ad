"""One process at a time in a folder, on a disk or in S3. The lock of a process that dies is free again."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from threading import Event, Thread
from time import monotonic, sleep
from uuid import uuid4

from filelock import FileLock, Timeout

from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.s3 import S3Path, Version
from cohlab.platform.store.storage import Location, naming_a_full_disk

NAME = "lock"
BEAT_SECONDS = 5.0
MISSED_BEATS = 4
POLLS_A_BEAT = 20


@contextmanager
def locked(folder: Location, wait: bool = True) -> Iterator[bool]:
    """Yields whether the lock was taken, as it always is if the caller will `wait`."""
    with _lease(folder / NAME, wait) if isinstance(folder, S3Path) else _file_lock(folder, wait) as taken:
        yield taken


@contextmanager
def _file_lock(folder: Path, wait: bool) -> Iterator[bool]:
    lock = FileLock(folder / NAME, thread_local=False)
    with naming_a_full_disk(folder), suppress(Timeout):
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=wait)
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextmanager
def _lease(path: S3Path, wait: bool) -> Iterator[bool]:
    """S3 has no locks, so the holder keeps rewriting an object, and one that stops changing is taken over.

    Each write is on condition that the object is still as it was read, so of two that ask, one gets it.
    """
    name, released, beats = uuid4().hex.encode(), Event(), count()

    def own() -> Version | None:
        found = _read(path)
        return found if found and found.data.startswith(name) else None

    def beat() -> bool:
        """Whether the lease is still this one's. A write whose answer was lost is refused when it is sent again."""
        found = own()
        return bool(found and (path.write_if_still(found, b"%s %d" % (name, next(beats))) or own()))

    def renew() -> None:
        while not released.wait(BEAT_SECONDS):
            with suppress(StorageFailed):  # the holder's own next write will say so
                if not beat():
                    logging.getLogger("cohlab").warning(f"This process stalled, and another has taken over {path}.")
                    return

    while not own():
        free, seen = _falls_free(path, wait)
        if not free:
            yield False
            return
        path.write_if_still(seen, name)
        sleep(BEAT_SECONDS / POLLS_A_BEAT)  # on a server that ignores conditions, the last to write has it

    renewing = Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield True
    finally:
        released.set()
        renewing.join()
        if beat():  # after which nobody takes it over for a while; few servers can delete on a condition
            path.unlink(missing_ok=True)


def _read(path: S3Path) -> Version | None:
    try:
        return path.version()
    except FileNotFoundError:
        return None


def _falls_free(path: S3Path, wait: bool) -> tuple[bool, Version | None]:
    """With what was last seen. Only this process's clock is read, so the nodes' clocks need not agree."""
    seen, since = _read(path), monotonic()
    while seen and monotonic() - since < BEAT_SECONDS * MISSED_BEATS:
        sleep(BEAT_SECONDS / 5)
        if (now := _read(path)) != seen:
            if now and not wait:
                return False, now
            seen, since = now, monotonic()
    return True, seen
