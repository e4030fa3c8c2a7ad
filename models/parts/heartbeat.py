"""Signs of life, by which a slow job is told from one that hangs. Where nobody listens they do nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Pulse:
    """What a job's thread and its listener share."""

    beats: int = 0
    is_paused: bool = False
    interrupt: type[BaseException] | None = None  # which the listener wants the next beat to raise


_pulse: ContextVar[Pulse | None] = ContextVar("pulse", default=None)


def beat() -> None:
    """Report that a piece of work is done. cohlab does so for each batch; a long `fit` may do so for each round."""
    if pulse := _pulse.get():
        pulse.beats += 1
        if pulse.interrupt:
            raise pulse.interrupt


@contextmanager
def paused() -> Iterator[None]:
    """Mark a wait that is not the model's doing, as for a download, the storage or another worker."""
    pulse = _pulse.get() or Pulse()
    was_paused = pulse.is_paused
    pulse.is_paused = True
    try:
        yield
    finally:
        pulse.is_paused = was_paused


@contextmanager
def listening(pulse: Pulse) -> Iterator[None]:
    """Have this thread's beats within the block go to `pulse`."""
    token = _pulse.set(pulse)
    try:
        yield
    finally:
        _pulse.reset(token)
