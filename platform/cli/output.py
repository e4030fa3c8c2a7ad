"""Results on stdout, as tables or as JSON."""

import json
import shutil
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any, TextIO

from cohlab.platform.reports.formats import plain
from cohlab.platform.workflows.results import Lines

PIPED_WIDTH = 200


def write(result: Any, stream: TextIO, as_json: bool) -> None:
    if isinstance(result, AbstractContextManager):  # a server, which goes on after it has given its result
        with result as served:
            write(served, stream, as_json)
    elif isinstance(result, Lines):
        for each in result.stream:
            print(json.dumps(asdict(each)) if as_json else each.printed(), file=stream)
    elif as_json:
        print(json.dumps(result.to_dict()), file=stream)
    else:
        stream.write(plain(result.blocks, shutil.get_terminal_size().columns if stream.isatty() else PIPED_WIDTH))
    stream.flush()
