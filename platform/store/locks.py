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
from cohlab.platform.store.s3 import S3Path, Version, require_conditional_writes
from cohlab.platform.store.storage import Location, naming_a_full_disk

NAME = "lock"
BEAT_SECONDS = 5.0  # between two renewals of a lease
MISSED_BEATS = 4  # after which its holder counts as dead
POLLS_PER_BEAT = 5


@contextmanager
def locked(folder: Location, wait: bool = True) -> Iterator[bool]:
    """Hold the folder's lock within the block. Yields whether it was taken, as it always is if the caller waits."""
    lock = _lease(folder, wait) if isinstance(folder, S3Path) else _file_lock(folder, wait)
    with lock as taken:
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
def _lease(folder: S3Path, wait: bool) -> Iterator[bool]:
    require_conditional_writes(folder)
    lease = _Lease(folder / NAME)
    if not lease.acquire(wait):
        yield False
        return
    try:
        yield True
    finally:
        lease.release()


class _Lease:
    """A lock in S3, which has none: its holder keeps rewriting an object, and one that stops changing is taken over.

    Each write is on condition that the object is still as it was read, so of two that ask, one gets it.
    """

    def __init__(self, path: S3Path) -> None:
        self._path = path
        self._holder = uuid4().hex.encode()
        self._beats = count()
        self._ended = Event()
        self._renewer = Thread(target=self._keep_renewing, daemon=True)

    def acquire(self, wait: bool) -> bool:
        """Take the lease. Returns False if it has a live holder and the caller will not `wait`."""
        while not self._version_if_held():
            is_free, last_seen = _watch_until_free(self._path, wait)
            if not is_free:
                return False
            self._path.write_if_still(last_seen, self._holder)
        self._renewer.start()
        return True

    def release(self) -> None:
        """Give the lease up, unless another process has taken it over."""
        self._ended.set()
        self._renewer.join()
        if self._renew():  # after which nobody takes it over for a while; few servers can delete on a condition
            self._path.unlink(missing_ok=True)

    def _version_if_held(self) -> Version | None:
        version = _read(self._path)
        return version if version and version.data.startswith(self._holder) else None

    def _renew(self) -> bool:
        """Rewrite the object, and return whether the lease is still this process's."""
        version = self._version_if_held()
        if not version:
            return False
        is_written = self._path.write_if_still(version, b"%s %d" % (self._holder, next(self._beats)))
        # A write whose answer was lost is refused when it is sent again, though it took effect.
        return is_written or self._version_if_held() is not None

    def _keep_renewing(self) -> None:
        while not self._ended.wait(BEAT_SECONDS):
            with suppress(StorageFailed):  # the holder's next write will report it
                if not self._renew():
                    logging.getLogger("cohlab").warning(
                        f"This process stalled, and another has taken over {self._path}."
                    )
                    return


def _read(path: S3Path) -> Version | None:
    try:
        return path.version()
    except FileNotFoundError:
        return None


def _watch_until_free(path: S3Path, wait: bool) -> tuple[bool, Version | None]:
    """Watch a lease until it is gone or no longer renewed. Returns whether it is free, and what was last seen.

    Without `wait`, the first sign of a live holder ends the watch. Only this process's clock is read, so the nodes'
    clocks need not agree.
    """
    last_seen, seen_at = _read(path), monotonic()
    while last_seen and monotonic() - seen_at < BEAT_SECONDS * MISSED_BEATS:
        sleep(BEAT_SECONDS / POLLS_PER_BEAT)
        version = _read(path)
        if version != last_seen:
            if version and not wait:
                return False, version
            last_seen, seen_at = version, monotonic()
    return True, last_seen
