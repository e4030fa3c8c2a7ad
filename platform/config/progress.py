"""The types through which long work reports its progress to whoever shows it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Update = Callable[[int, int | None, str], None]  # done, total, detail
Progress = Callable[[str], AbstractContextManager[Update]]  # opens a display that counts in this unit


@contextmanager
def no_progress(unit: str) -> Iterator[Update]:
    """Open a progress display that shows nothing."""
    yield lambda done, total, detail: None
