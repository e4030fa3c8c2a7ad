"""The errors for work that was rightly asked for and did not succeed."""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager

_DISK_ERRORS = (errno.EIO, errno.ESTALE, errno.EROFS, errno.EACCES, errno.ENOTCONN)


class RunFailed(RuntimeError):
    """Work that did not succeed. Commands print the message alone and exit 1."""


class StorageFailed(RunFailed):
    """A disk is full, or the shared storage does not answer. No configuration is to blame, and all would meet it."""


class Stopped(RunFailed):
    """The watchdog has stopped a job."""


class Stalled(Stopped):
    """A job made no progress for too long."""


class CutShort(Stopped):
    """A job was still at work when the time was up."""


@contextmanager
def naming_a_broken_disk() -> Iterator[None]:
    """Turn a disk's errors into `StorageFailed`. A stale or read-only mount would otherwise fail trial after trial."""
    try:
        yield
    except OSError as error:
        if error.errno not in _DISK_ERRORS:
            raise
        raise StorageFailed(
            f"A disk or shared folder failed on {socket.gethostname()}: {error}. "
            "The same command goes on once it is back."
        ) from error


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether the error says that a GPU or the machine ran out of memory."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError) and "can't allocate memory" in str(error)  # torch's, on the CPU
