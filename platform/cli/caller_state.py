"""Run a command inside the caller's Python program, and leave that program's global state as it was."""

import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib import import_module
from typing import Any, NoReturn, TextIO, cast

from cohlab.platform.execution.session import end_kept_ray, keeping_ray
from cohlab.platform.store import usage

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)  # those for which Ray or Tune set handlers


@contextmanager
def preserving_caller_state(module: str) -> Iterator[None]:
    """Import `module`, run the block, and then restore the caller's signals, environment, logging and torch settings.

    A library that `module` is the first to import is left as a plain import leaves it. If this is the main thread, a
    Ray that the block starts stays for the next call. In any other it ends with the block, since Ray's processes die
    with the thread that started them.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        stack.callback(usage.release)
        stack.callback(setattr, sys, "excepthook", sys.excepthook)
        if is_main_thread:
            stack.enter_context(_restoring_signal_handlers())
        stack.enter_context(_restoring_environment())
        stack.enter_context(warnings.catch_warnings(action=None if sys.warnoptions else "ignore"))
        # In a notebook, importing Ray asks for a widget package that cohlab does not use.
        widgets_logger = logging.getLogger("ray.widgets")
        stack.callback(widgets_logger.setLevel, widgets_logger.level)
        widgets_logger.setLevel(logging.ERROR)
        with _restoring_loggers():
            import_module(module)
            if "cohlab.platform.tracking.tracker" in sys.modules:  # or it would import MLflow within the block
                import_module("cohlab.platform.tracking.client")
        stack.enter_context(redirect_stdout(cast(TextIO, _DivertedStdout())))
        stack.enter_context(_logging_to_stderr())
        if torch := sys.modules.get("torch"):
            stack.enter_context(_torch_defaults(torch))
        if autologging := sys.modules.get("mlflow.utils.autologging_utils"):
            stack.enter_context(autologging.disable_autologging())  # it would log cohlab's fits to the caller's run
        stack.enter_context(keeping_ray(for_good=is_main_thread))
        yield


class _Terminated(KeyboardInterrupt):
    """SIGTERM has come to a program that has no handler for it."""


def _raise_terminated(number: int, frame: object) -> NoReturn:
    raise _Terminated


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Where SIGTERM would end the program on the spot, have it first stop the block as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _raise_terminated)
    try:
        yield
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        end_kept_ray()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        raise SystemExit(128 + signal.SIGTERM) from None  # a container's first process outlives that signal
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class _DivertedStdout:
    """Replaces stdout. What a library prints goes to stderr, while the caller's other threads print as before."""

    def __init__(self) -> None:
        self._stdout = sys.stdout
        self._callers_threads = set(threading.enumerate()) - {threading.current_thread()}

    def __getattr__(self, name: str) -> Any:
        stream = self._stdout if threading.current_thread() in self._callers_threads else sys.stderr
        return getattr(stream, name)


@contextmanager
def _restoring_signal_handlers() -> Iterator[None]:
    with ExitStack() as stack:
        for number in SIGNALS:
            handler = signal.getsignal(number)
            if handler is not None:
                stack.callback(signal.signal, number, handler)
        yield


@contextmanager
def _restoring_environment() -> Iterator[None]:
    """Undo the block's changes to the environment. New variables of Ray's stay, since Ray may go on running."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            if not name.startswith("RAY_"):
                del os.environ[name]
        os.environ.update({name: value for name, value in before.items() if os.environ.get(name) != value})


def _all_loggers() -> list[logging.Logger]:
    root = logging.getLogger()
    named = list(root.manager.loggerDict.values())
    return [root, *(logger for logger in named if isinstance(logger, logging.Logger))]


@contextmanager
def _restoring_loggers() -> Iterator[None]:
    """Undo the block's changes to the loggers that exist now."""
    before = [
        (logger, logger.level, logger.handlers.copy(), logger.propagate, logger.disabled) for logger in _all_loggers()
    ]
    try:
        yield
    finally:
        for logger, level, handlers, propagate, disabled in before:
            logger.handlers = handlers
            logger.propagate = propagate
            logger.disabled = disabled
            if logger.level != level:
                logger.setLevel(level)


@contextmanager
def _logging_to_stderr() -> Iterator[None]:
    """Send cohlab's messages to stderr, unless the caller has given the logger `cohlab` a handler."""
    from cohlab.platform.cli.progress import StderrHandler  # no library loads before the first call

    logger = logging.getLogger("cohlab")
    with _restoring_loggers():
        if not logger.handlers:
            logger.handlers = [StderrHandler()]
            logger.propagate = False
        logger.setLevel(logger.level or logging.INFO)
        if "ray" in sys.modules:  # starting Ray does this, but only the first call starts it
            logging.getLogger("ray").setLevel(logging.ERROR)
        yield


@contextmanager
def _torch_defaults(torch: Any) -> Iterator[None]:
    """Give the block torch's default settings, and afterwards restore the caller's, with its random state."""
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    flushes_denormals = sys.float_info.min / 2 == 0  # torch has no getter for this setting
    with ExitStack() as stack, torch.random.fork_rng(gpus), torch.inference_mode(False), torch.enable_grad():
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(torch.set_flush_denormal, flushes_denormals)
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        yield
