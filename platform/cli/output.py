"""Results on stdout, as tables or as JSON; logs on stderr."""

import json
import logging
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Table

# Markup is off everywhere: users' text stays text.
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False)


class StderrHandler(logging.Handler):
    """Prints above a live display rather than through it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        stderr.print(prefix + record.getMessage(), soft_wrap=True)


class Output:
    """Commands call both `json` and the others; only the format that was asked for is written."""

    def __init__(self, stream: TextIO, as_json: bool) -> None:
        self.stream, self.as_json = stream, as_json
        width = None if sys.stdout.isatty() else 200
        self.console = Console(file=stream, markup=False, highlight=False, emoji=False, width=width, quiet=as_json)

    def json(self, value: Any) -> None:
        if self.as_json:
            print(json.dumps(value), file=self.stream)

    def text(self, line: str = "") -> None:
        if not self.as_json:
            print(line, file=self.stream)

    def table(self, title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for place, name in enumerate(header):
            table.add_column(name, justify="right" if place else "left", overflow="fold")
        for row in rows:
            table.add_row(*map(cell, row))
        self.text(title)
        self.console.print(table)
        self.text()


def cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
