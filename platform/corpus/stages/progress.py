"""Log how far a long step has come, and how long the rest will take."""

import logging
from time import monotonic

log = logging.getLogger("cohlab")

_SECONDS_BETWEEN_LINES = 10


class ProgressLog:
    """Counts a step's work in `unit`. What is `done` at the start does not enter the estimate."""

    def __init__(self, unit: str, total: int, done: int = 0) -> None:
        self._unit = unit
        self._total = total
        self._done = self._done_at_start = done
        self._started = self._last_line = monotonic()

    def advance(self, amount: int) -> None:
        """Count some more work, and log a line if one is due."""
        self._done += amount
        now = monotonic()
        if now - self._last_line < _SECONDS_BETWEEN_LINES or self._done >= self._total:
            return
        self._last_line = now
        seconds_left = (now - self._started) * (self._total - self._done) / (self._done - self._done_at_start)
        log.info(f"  {self._done:,} of {self._total:,} {self._unit}, about {_rounded(seconds_left)} left")


def _rounded(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
