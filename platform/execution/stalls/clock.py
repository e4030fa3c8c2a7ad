"""Measure how long a job has stood still, in a way that a loaded or suspended machine does not inflate."""

from contextlib import suppress
from pathlib import Path
from time import monotonic

import psutil

TICK_SECONDS = 0.5
COMPUTING_SHARE = 0.1  # of a core; Ray's own threads take far less


class Standstill:
    """The time since a thread's last progress, less what it spent waiting for a core or a disk."""

    def __init__(self, native_thread_id: int) -> None:
        self.seconds = 0.0
        self._cpu_seconds = 0.0
        self._thread_id = native_thread_id
        self._last_reading = self._read()

    @property
    def is_computing(self) -> bool:
        """Whether the process or its children have been at work meanwhile, rather than asleep."""
        return self._cpu_seconds > COMPUTING_SHARE * self.seconds

    def tick(self) -> None:
        """Add the time since the last call, which should have been `TICK_SECONDS` ago."""
        reading = self._read()
        elapsed, cpu, queued = (now - before for now, before in zip(reading, self._last_reading, strict=True))
        self._last_reading = reading
        if psutil.Process().status() == psutil.STATUS_DISK_SLEEP:
            return
        # A tick that comes late, though nothing was computed, means that the whole process was suspended.
        self.seconds += min(elapsed - queued, max(2 * TICK_SECONDS, cpu))
        self._cpu_seconds += max(0, cpu)

    def _read(self) -> tuple[float, float, float]:
        return monotonic(), _cpu_seconds_with_children(), _seconds_queued_for_a_core(self._thread_id)


def _cpu_seconds_with_children() -> float:
    process = psutil.Process()
    seconds = 0.0
    for member in (process, *process.children(recursive=True)):
        with suppress(psutil.Error):  # it has just ended
            times = member.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return seconds


def _seconds_queued_for_a_core(native_thread_id: int) -> float:
    """Return how long the thread has been ready to run while others had the cores. Only Linux counts that."""
    try:
        nanoseconds = Path(f"/proc/self/task/{native_thread_id}/schedstat").read_bytes().split()[1]
    except OSError:
        return 0
    return int(nanoseconds) / 1e9
