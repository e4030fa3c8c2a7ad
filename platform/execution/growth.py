"""Tell when a worker that is reused has grown, as from a model that leaks, so that it is replaced."""

import ctypes
import gc
from contextlib import suppress
from functools import cache

import psutil
import torch

ALLOWED_BYTES = 512 << 20  # well above what a first job adds for good, by the libraries that it imports


class Growth:
    """The memory that a process holds between jobs, against what it held before its first."""

    def __init__(self) -> None:
        self._first_bytes = _held_bytes()
        self._had_cuda = torch.cuda.is_initialized()

    def is_excessive(self) -> bool:
        """Return whether the process, which is between two jobs, should be replaced."""
        if torch.cuda.is_initialized() and not self._had_cuda:  # a new process would need as much for CUDA again
            self._first_bytes = _held_bytes()
            self._had_cuda = True
        if _held_bytes() - self._first_bytes <= ALLOWED_BYTES:
            return False
        gc.collect()
        with suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(0)
        return _held_bytes() - self._first_bytes > ALLOWED_BYTES


@cache
def of_this_process() -> Growth:
    """Return this process's growth since the first call."""
    return Growth()


def _held_bytes() -> int:
    """Return the process's own memory, its tensors on a GPU too. Mapped files, such as a corpus, do not count."""
    memory = psutil.Process().memory_info()
    on_gpu = torch.cuda.memory_allocated() if torch.cuda.is_initialized() else 0
    return int(memory.rss - getattr(memory, "shared", 0) + on_gpu)
