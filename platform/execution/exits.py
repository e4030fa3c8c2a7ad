"""Keep a model's `sys.exit` from ending a worker or the command, which would look like a crash or a success."""

import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from traceback import extract_tb, walk_tb
from typing import TypeVar

from cohlab.platform.execution.code_places import place_of
from cohlab.platform.store.failure import RunFailed

T = TypeVar("T")


@contextmanager
def refusing_exit() -> Iterator[None]:
    """Turn a `sys.exit` within the block into a `RunFailed` that says where it is. One on a signal passes."""
    try:
        yield
    except SystemExit as error:
        if _is_on_a_signal(error):
            raise
        place = place_of(extract_tb(error.__traceback__))
        raise RunFailed(f"sys.exit({error.code!r}) was called at {place}; a model must not end Python") from error


def refusing_exit_in(stream: Iterable[T]) -> Iterator[T]:
    """Yield the items of a stream that runs a model as it is read, after its command has returned."""
    with refusing_exit():
        yield from stream


def _is_on_a_signal(error: SystemExit) -> bool:
    """Return whether a signal's handler has raised this, as Ray's does in a worker whose node is shut down."""
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    is_from_a_handler = any(frame.f_code in handlers for frame, _ in walk_tb(error.__traceback__))
    return is_from_a_handler or hasattr(error, "is_ray_terminate")
