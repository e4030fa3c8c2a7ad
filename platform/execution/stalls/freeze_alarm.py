"""End a worker in which no Python runs any more, since compiled code hangs while it holds the interpreter's lock.

The watchdog's thread is frozen then too. `faulthandler` has a timer that is not: it writes the stacks to a file and
exits, and the process that takes the job over reads them there.
"""

import faulthandler
import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import isinf
from pathlib import Path
from tempfile import gettempdir
from traceback import FrameSummary

from cohlab.platform.execution.code_places import place_of
from cohlab.platform.training.job import Job

_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')


class FreezeAlarm:
    """The timer of one task of a job, and what it wrote when it rang in earlier processes."""

    def __init__(self, job: Job, name: str) -> None:
        folder = job.folder if isinstance(job.folder, Path) else Path(gettempdir())
        self._path = folder / f"frozen-{job.key}-{name}.txt"
        text = self._path.read_text("ascii", "replace") if self._path.exists() else ""
        self.earlier_places = [_place_in(stacks) for stacks in text.split("Timeout (")[1:]]

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Let the alarm be set within the block."""
        with self._path.open("ab") as self._file:
            try:
                yield
            finally:
                faulthandler.cancel_dump_traceback_later()
                if not self.earlier_places:  # else they still count: a restart repeats epochs that went well
                    self.forget()

    def ring_in(self, seconds: float) -> None:
        """End this process in `seconds`, unless this is called again before."""
        if isinf(seconds):
            faulthandler.cancel_dump_traceback_later()
        else:
            faulthandler.dump_traceback_later(seconds, file=self._file, exit=True)

    def forget(self) -> None:
        """Remove what earlier processes wrote."""
        self._path.unlink(missing_ok=True)


def _place_in(stacks: str) -> str:
    """Return where the job stood. The oldest thread is listed last, and each one's innermost call first."""
    threads = stacks.split("\n\n")
    of_job = [thread for thread in threads if "/platform/training/" in thread] or threads
    frames = [FrameSummary(file, int(line), name, lookup_line=False) for file, line, name in _FRAME.findall(of_job[-1])]
    return place_of(frames[::-1])
