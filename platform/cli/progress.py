"""Logs and progress: on stderr a live bar for a terminal and plain lines for a file, and a bar in a notebook."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from html import escape
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from cohlab.platform.execution.progress import Update

REFRESH_SECONDS = 0.5

# Markup is off: users' text stays text.
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, force_jupyter=False)


class StderrHandler(logging.Handler):
    """Prints above a live display rather than through it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        stderr.print(prefix + record.getMessage(), soft_wrap=True)


def progress(unit: str) -> AbstractContextManager[Update]:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return _in_notebook(unit) if hasattr(shell, "kernel") else _on_stderr(unit)


@contextmanager
def _in_notebook(unit: str) -> Iterator[Update]:
    from IPython.display import display

    handle, drawn = display({"text/plain": f"{unit}: starting"}, raw=True, display_id=True), (-1, 0.0)

    def update(done: int, total: int | None, detail: str) -> None:
        nonlocal drawn
        if done != drawn[0] or monotonic() - drawn[1] > REFRESH_SECONDS:
            text, share = f"{unit} {done}/{total or '?'}  {detail}", f'value="{done}" max="{total}"' if total else ""
            handle.update({"text/plain": text, "text/html": f"<progress {share}></progress> {escape(text)}"}, raw=True)
            drawn = done, monotonic()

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
        task, printed = bar.add_task("starting", total=None), 0

        def update(done: int, total: int | None, detail: str) -> None:
            nonlocal printed
            bar.update(task, completed=done, total=total, description=detail)
            if done != printed and not stderr.is_terminal:
                stderr.print(f"{unit} {done}/{total or '?'}  {detail}", soft_wrap=True)
            printed = done

        yield update
