"""Measure how long a job has stood still, in a way that a loaded or suspended machine does not inflate."""

import sys
from contextlib import suppress
from pathlib import Path
from time import monotonic, process_time, thread_time

import psutil

TICK_SECONDS = 0.5
CHILDREN_SECONDS = 4  # between two looks at the child processes, for which all of the machine's are listed
COMPUTING_SHARE = 0.1  # of a core; Ray's own threads take far less


class Standstill:
    """The time since a thread's last progress, less what it spent waiting for a core or a disk.

    It is made and ticked in another thread, whose own work does not count.
    """

    def __init__(self, native_thread_id: int) -> None:
        self.seconds = 0.0
        self._cpu_seconds = 0.0
        self._thread_id = native_thread_id
        self._last_reading = self._read()
        self._children_total: float | None = None
        self._children_read_at = 0.0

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
        self._cpu_seconds += cpu
        if self.seconds - self._children_read_at > CHILDREN_SECONDS:
            self._add_work_of_children()

    def _read(self) -> tuple[float, float, float]:
        cpu_of_other_threads = process_time() - thread_time()
        return monotonic(), cpu_of_other_threads, _seconds_queued_for_a_core(self._thread_id)

    def _add_work_of_children(self) -> None:
        total = _cpu_seconds_of_children()
        if self._children_total is not None:
            self._cpu_seconds += max(0, total - self._children_total)
        self._children_total = total
        self._children_read_at = self.seconds


def _cpu_seconds_of_children() -> float:
    """Return the processor time of the processes below this one, apart from a Ray that it has started."""
    process = psutil.Process()
    seconds = process.cpu_times().children_user  # of those that have ended
    ray_folder = sys.modules["ray"].__path__[0] if "ray" in sys.modules else None
    for child in process.children():
        with suppress(psutil.Error):  # it has just ended
            if not ray_folder or ray_folder not in " ".join(child.cmdline()):
                family = (member.cpu_times() for member in (child, *child.children(recursive=True)))
                seconds += sum(times.user + times.children_user for times in family)
    return seconds


def _seconds_queued_for_a_core(native_thread_id: int) -> float:
    """Return how long the thread has been ready to run while others had the cores. Only Linux counts that."""
    try:
        nanoseconds = Path(f"/proc/self/task/{native_thread_id}/schedstat").read_bytes().split()[1]
    except OSError:
        return 0
    return int(nanoseconds) / 1e9
