"""One process at a time in a folder, on a disk or in S3. The lock of a process that dies is free again."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from threading import Event, Thread
from time import monotonic, sleep
from uuid import uuid4

from filelock import FileLock, Timeout

from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.s3 import S3Path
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

    Two that ask in the same instant can both succeed. That costs a repeated training, since every write is whole.
    """
    name, released = uuid4().hex, Event()
    while True:
        if not _falls_free(path, wait):
            yield False
            return
        path.write_bytes(name.encode())
        sleep(BEAT_SECONDS / POLLS_A_BEAT)
        if _holder(path) == name:
            break

    def renew() -> None:
        for beat in count():
            if released.wait(BEAT_SECONDS):
                return
            with suppress(StorageFailed):  # the holder's own next write will say so
                path.write_bytes(f"{name} {beat}".encode())

    renewing = Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield True
    finally:
        released.set()
        renewing.join()
        path.unlink(missing_ok=True)


def _holder(path: S3Path) -> str | None:
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None


def _falls_free(path: S3Path, wait: bool) -> bool:
    """Only this process's clock is read, so the nodes' clocks need not agree."""
    seen, since = _holder(path), monotonic()
    while seen and monotonic() - since < BEAT_SECONDS * MISSED_BEATS:
        sleep(BEAT_SECONDS / 5)
        if (now := _holder(path)) != seen:
            if now and not wait:
                return False
            seen, since = now, monotonic()
    return True
