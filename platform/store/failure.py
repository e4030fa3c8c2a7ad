"""The errors for work that was rightly asked for and did not succeed."""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager

_OF_THE_DISK = (errno.EIO, errno.ESTALE, errno.EROFS, errno.EACCES, errno.ENOTCONN)


class RunFailed(RuntimeError):
    """Commands print the message alone and exit 1."""


class StorageFailed(RunFailed):
    """A disk is full, or the shared storage does not answer. No configuration is to blame, and all would meet it."""


@contextmanager
def naming_a_broken_disk() -> Iterator[None]:
    """A mount that has gone stale or read-only on one node would otherwise fail trial after trial."""
    try:
        yield
    except OSError as error:
        if error.errno not in _OF_THE_DISK:
            raise
        raise StorageFailed(
            f"A disk or shared folder failed on {socket.gethostname()}: {error}. "
            "The same command goes on once it is back."
        ) from error


def is_out_of_memory(error: BaseException) -> bool:
    """torch has a class for a GPU's memory, and only a message for the CPU's."""
    named = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return named or (isinstance(error, RuntimeError) and "can't allocate memory" in str(error))
