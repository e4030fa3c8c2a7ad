"""Run a command within someone else's program, and leave that program as it was."""

import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

from cohlab.models.loading import plugins
from cohlab.platform.cli.progress import StderrHandler
from cohlab.platform.execution.session import keeping_ray

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


@contextmanager
def as_a_guest() -> Iterator[None]:
    """A Ray that the block starts stays, for the next call."""
    plugins.forget()  # a model's files may have been edited since the last call
    quiet = warnings.catch_warnings(action=None if sys.warnoptions else "ignore")
    with (
        _signals(),
        _logging(),
        _mlflow_settings(),
        _torch_state(),
        quiet,
        redirect_stdout(sys.stderr),
        keeping_ray(for_good=True),
    ):
        yield


@contextmanager
def _signals() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(setattr, sys, "excepthook", sys.excepthook)
        for number in SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if (handler := signal.getsignal(number)) is not None:
                stack.callback(signal.signal, number, handler)
        yield


@contextmanager
def _logging() -> Iterator[None]:
    """cohlab's messages go to stderr, unless the caller has given the logger `cohlab` a handler."""
    root, own = logging.getLogger(), logging.getLogger("cohlab")
    loggers = [root, *(each for each in root.manager.loggerDict.values() if isinstance(each, logging.Logger))]
    before = [(each, each.level, each.handlers[:], each.propagate, each.disabled) for each in loggers]
    if not own.handlers:
        own.handlers, own.propagate = [StderrHandler()], False
        own.setLevel(own.level or logging.INFO)
    try:
        yield
    finally:
        for logger, level, handlers, propagate, disabled in before:
            logger.handlers, logger.propagate, logger.disabled = handlers, propagate, disabled
            logger.setLevel(level)


@contextmanager
def _mlflow_settings() -> Iterator[None]:
    before = {name: value for name, value in os.environ.items() if name.startswith("MLFLOW_")}
    try:
        yield
    finally:
        for name in [name for name in os.environ if name.startswith("MLFLOW_")]:
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _torch_state() -> Iterator[None]:
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.random.fork_rng(devices=[]))
            stack.callback(torch.set_num_threads, torch.get_num_threads())
        yield
