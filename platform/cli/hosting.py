"""Run a command within someone else's program, and leave that program as it was."""

import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib import import_module
from typing import Any, TextIO, cast

from cohlab.platform.cli.progress import StderrHandler
from cohlab.platform.execution.session import keeping_ray
from cohlab.platform.store import usage

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


@contextmanager
def as_a_guest(module: str) -> Iterator[None]:
    """Import `module` and run the block. A library that it is the first to import is left as a plain import leaves it.

    A Ray that the block starts stays for the next call, if this is the main thread: Ray's processes die with the
    thread that started them.
    """
    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        stack.callback(usage.release)
        stack.callback(setattr, sys, "excepthook", sys.excepthook)
        for number in SIGNALS if is_main else ():
            if (handler := signal.getsignal(number)) is not None:
                stack.callback(signal.signal, number, handler)
        stack.enter_context(_environment())
        stack.enter_context(warnings.catch_warnings(action=None if sys.warnoptions else "ignore"))
        widgets = logging.getLogger("ray.widgets")  # in a notebook, importing Ray asks for a package that we do not use
        stack.callback(widgets.setLevel, widgets.level)
        widgets.setLevel(logging.ERROR)
        with _loggers():
            import_module(module)
            if "cohlab.platform.tracking.tracker" in sys.modules:  # which would load MLflow within the block
                import_module("cohlab.platform.tracking.client")
        stack.enter_context(redirect_stdout(cast(TextIO, _Diverted())))
        stack.enter_context(_own_messages())
        if torch := sys.modules.get("torch"):
            stack.enter_context(_torch_state(torch))
        if autologging := sys.modules.get("mlflow.utils.autologging_utils"):
            stack.enter_context(autologging.disable_autologging())  # it would log our fits to the caller's run
        stack.enter_context(keeping_ray(for_good=is_main))
        yield


class _Diverted:
    """Stands for stdout. What a library prints goes to stderr, while the caller's other threads print as before."""

    def __init__(self) -> None:
        self._stdout, self._others = sys.stdout, set(threading.enumerate()) - {threading.current_thread()}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stdout if threading.current_thread() in self._others else sys.stderr, name)


@contextmanager
def _environment() -> Iterator[None]:
    """Ray's own variables stay, as Ray does."""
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
    return [root, *(each for each in list(root.manager.loggerDict.values()) if isinstance(each, logging.Logger))]


@contextmanager
def _loggers() -> Iterator[None]:
    before = [(each, each.level, each.handlers[:], each.propagate, each.disabled) for each in _all_loggers()]
    try:
        yield
    finally:
        for logger, level, handlers, propagate, disabled in before:
            logger.handlers, logger.propagate, logger.disabled = handlers, propagate, disabled
            if logger.level != level:
                logger.setLevel(level)


@contextmanager
def _own_messages() -> Iterator[None]:
    """cohlab's messages go to stderr, unless the caller has given the logger `cohlab` a handler."""
    own = logging.getLogger("cohlab")
    with _loggers():
        if not own.handlers:
            own.handlers, own.propagate = [StderrHandler()], False
        own.setLevel(own.level or logging.INFO)
        if "ray" in sys.modules:  # starting Ray does this, but only the first call starts it
            logging.getLogger("ray").setLevel(logging.ERROR)
        yield


@contextmanager
def _torch_state(torch: Any) -> Iterator[None]:
    """The block gets torch's defaults, whatever the caller has chosen for its own tensors."""
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with ExitStack() as stack, torch.random.fork_rng(gpus), torch.inference_mode(False), torch.enable_grad():
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(torch.set_flush_denormal, sys.float_info.min / 2 == 0)  # torch has no getter
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        yield
