"""Call functions in another process, so that neither a crash, a hang nor a CUDA error ends the caller."""

import traceback
from collections.abc import Callable
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any, NamedTuple


class Answer(NamedTuple):
    """What a call returned, or else why it did not."""

    value: Any = None
    error: str | None = None  # in one line
    traceback: str = ""


def _serve(connection: Connection) -> None:
    while True:
        function = connection.recv()
        try:
            connection.send(Answer(function()))
        except Exception as error:
            summary = " ".join(f"{type(error).__name__}: {error}".split())
            connection.send(Answer(error=summary[:300], traceback=traceback.format_exc()))


class IsolatedProcess:
    """A process that serves call after call, and is replaced when it can serve no more."""

    def __init__(self) -> None:
        self._process: Any = None

    def call(self, function: Callable[[], Any], seconds: float) -> Answer:
        """Return the answer of `function`, which must be picklable. It is ended after `seconds`."""
        if not self._process:
            self._start()
        try:
            self._connection.send(function)
            if not self._connection.poll(seconds):
                self.close()
                return Answer(error=f"it was ended after {seconds:.0f} s")
            answer = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join(10)
            status = self._process.exitcode
            self.close()
            return Answer(error=f"its process died, with status {status}")
        if "CUDA error" in answer.traceback:  # after which every use of the GPU in that process may fail
            self.close()
        return answer

    def close(self) -> None:
        """End the process, if there is one."""
        if self._process:
            self._process.kill()
            self._process.join(10)
            self._connection.close()
            self._process = None

    def _start(self) -> None:
        context = get_context("spawn")  # CUDA does not survive a fork
        self._connection, other_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(other_end,), daemon=True)
        self._process.start()
        other_end.close()  # or the process's death would not be seen
