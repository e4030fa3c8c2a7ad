"""Show log messages and progress: a live bar in a terminal or a notebook, and plain lines in a file."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from html import escape
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from cohlab.platform.config.progress import Update

REFRESH_SECONDS = 0.5

# Markup is off: users' text stays text.
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, force_jupyter=False)


class StderrHandler(logging.Handler):
    """Prints log messages above a live bar rather than through it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        stderr.print(prefix + record.getMessage(), soft_wrap=True)


def progress(unit: str) -> AbstractContextManager[Update]:
    """Open a display that counts in `unit`, such as trials or epochs."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return _in_notebook(unit) if hasattr(shell, "kernel") else _on_stderr(unit)


@contextmanager
def _in_notebook(unit: str) -> Iterator[Update]:
    from IPython.display import display

    handle = display({"text/plain": f"{unit}: starting"}, raw=True, display_id=True)
    drawn_count = -1
    drawn_at = 0.0

    def update(done: int, total: int | None, detail: str) -> None:
        nonlocal drawn_count, drawn_at
        if done == drawn_count and monotonic() - drawn_at <= REFRESH_SECONDS:
            return
        text = f"{unit} {done}/{total or '?'}  {detail}"
        attributes = f'value="{done}" max="{total}"' if total else ""
        handle.update({"text/plain": text, "text/html": f"<progress {attributes}></progress> {escape(text)}"}, raw=True)
        drawn_count = done
        drawn_at = monotonic()

    yield update


@contextmanager
def _on_stderr(unit: str) -> Iterator[Update]:
    columns = (
        unit,
        BarColumn(20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(
        *columns, console=stderr, transient=True, disable=not stderr.is_terminal, refresh_per_second=1 / REFRESH_SECONDS
    ) as bar:
        task = bar.add_task("starting", total=None)
        printed_count = 0

        def update(done: int, total: int | None, detail: str) -> None:
            nonlocal printed_count
            bar.update(task, completed=done, total=total, description=detail)
            if done != printed_count and not stderr.is_terminal:
                stderr.print(f"{unit} {done}/{total or '?'}  {detail}", soft_wrap=True)
            printed_count = done

        yield update
