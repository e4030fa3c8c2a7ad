"""Have Ctrl-C and SIGTERM wait for the few steps that cannot be cut short.

Python raises `KeyboardInterrupt` between any two lines. A library whose import ends that way cannot be imported again
in that process, and its compiled part may abort Python. A Ray whose start ends that way is half running.
"""

import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from math import inf
from time import monotonic
from traceback import walk_stack
from types import FrameType

from cohlab.models.loading.file_hooks import VIEW

SIGNALS = (signal.SIGINT, signal.SIGTERM)
POLL_SECONDS = 0.02
NOTICE_SECONDS = 1  # of waiting, after which the user is told
PATIENCE_SECONDS = 30  # of waiting, after which a further signal means that the step hangs, and waits for nothing
ECHO_SECONDS = 1  # within which a second signal is the same request: `timeout` signals its command, then the group

_open_gates: list["_Gate"] = []


@contextmanager
def finishing_imports() -> Iterator[None]:
    """Within the block, have an interrupt that comes while a library is imported wait for the end of that import."""
    callers = {frame for frame, _ in walk_stack(sys._getframe())}  # they may be within an import all along

    def is_importing_a_library(innermost: FrameType | None) -> bool:
        for frame, _ in walk_stack(innermost):
            is_of_a_users_model = VIEW in frame.f_builtins  # whose files can be run again, and may never end
            if is_of_a_users_model or frame in callers:
                return False
            if frame.f_code.co_filename.startswith("<frozen importlib"):
                return True
        return False

    with _postponing(is_importing_a_library, "a library has loaded"):
        yield


@contextmanager
def uninterrupted(until: str) -> Iterator[None]:
    """Have an interrupt wait for the end of the block. The user is told that it takes effect once `until`."""
    with _postponing(lambda frame: True, until):
        yield


def raise_if_interrupted() -> None:
    """Let an interrupt that is waiting take effect now. One import may follow another too closely for it to get in."""
    if threading.current_thread() is threading.main_thread():
        for gate in _open_gates:
            gate.pass_on_what_waits()


@contextmanager
def _postponing(must_wait: Callable[[FrameType | None], bool], until: str) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # no other is ever interrupted
        yield
        return
    handlers = {number: handler for number in SIGNALS if callable(handler := signal.getsignal(number))}
    gate = _Gate(handlers, must_wait, until)
    with ExitStack() as stack:  # which unwinds in reverse
        stack.callback(gate.pass_on_what_waits)
        for number, handler in handlers.items():
            stack.callback(signal.signal, number, handler)
            signal.signal(number, gate.receive)
        stack.callback(gate.stop_watching)
        _open_gates.append(gate)
        stack.callback(_open_gates.remove, gate)
        yield


class _Gate:
    """Stands before the signals' handlers, and holds a signal back while `must_wait` is true of the main thread."""

    def __init__(
        self,
        handlers: dict[signal.Signals, Callable[[int, FrameType | None], object]],
        must_wait: Callable[[FrameType | None], bool],
        until: str,
    ) -> None:
        self._handlers = handlers
        self._must_wait = must_wait
        self._until = until
        self._waiting_since: dict[int, float] = {}  # by signal
        self._passed_at: dict[int, float] = {}
        self._sent_again: set[int] = set()  # by the watcher, and not yet received
        self._ended = threading.Event()
        self._watcher: threading.Thread | None = None

    def receive(self, number: int, frame: FrameType | None) -> None:
        """Handle a signal: pass it on, or keep it waiting."""
        if monotonic() - self._passed_at.get(number, -inf) < ECHO_SECONDS:
            return
        since = self._waiting_since.setdefault(number, monotonic())
        user_insists = number not in self._sent_again and monotonic() - since > PATIENCE_SECONDS
        self._sent_again.discard(number)
        if user_insists or not self._must_wait(frame):
            self._pass_on(number, frame)
        elif not self._watcher:
            self._watcher = threading.Thread(target=self._watch, name="interrupts", daemon=True)
            self._watcher.start()

    def stop_watching(self) -> None:
        """Send no signal again from now on."""
        self._ended.set()
        if self._watcher:
            self._watcher.join()

    def pass_on_what_waits(self) -> None:
        """Call the handler of each signal that still waits."""
        for number in list(self._waiting_since):
            self._pass_on(number, sys._getframe())

    def _pass_on(self, number: int, frame: FrameType | None) -> None:
        self._passed_at[number] = monotonic()
        self._waiting_since.pop(number, None)
        self._handlers[signal.Signals(number)](number, frame)

    def _watch(self) -> None:
        """Send each waiting signal again when it is due. Only a real one also wakes a main thread that sleeps."""
        main_thread = threading.main_thread().ident or 0
        has_told = False
        while not self._ended.wait(POLL_SECONDS):
            for number, since in self._waiting_since.copy().items():
                if not self._must_wait(sys._current_frames()[main_thread]):
                    self._sent_again.add(number)
                    signal.pthread_kill(main_thread, number)
                elif not has_told and monotonic() - since > NOTICE_SECONDS:
                    logging.getLogger("cohlab").warning(f"Stopping as soon as {self._until}.")
                    has_told = True
