"""Print a command's result, as tables or as JSON."""

import json
import shutil
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any, TextIO

from cohlab.platform.reports.formats import plain
from cohlab.platform.reports.results import Lines

PIPED_WIDTH = 200  # columns of a table that goes to a file or a pipe


def write(result: Any, stream: TextIO, as_json: bool) -> None:
    """Write `result` to `stream`. A result with a line for each text is written as the lines come."""
    if isinstance(result, AbstractContextManager):  # a server, which goes on after it has given its result
        with result as served:
            write(served, stream, as_json)
    elif isinstance(result, Lines):
        for line in result.stream:
            print(json.dumps(asdict(line)) if as_json else line.printed(), file=stream)
    elif as_json:
        print(json.dumps(result.to_dict()), file=stream)
    else:
        width = shutil.get_terminal_size().columns if stream.isatty() else PIPED_WIDTH
        stream.write(plain(result.blocks, width))
    stream.flush()
