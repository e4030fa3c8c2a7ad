"""Find and end the processes that a test has started."""

from contextlib import suppress

import psutil


def kill(process):
    """With all that it started."""
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            each.kill()


def titled(process, title):
    """Those of its descendants whose titles start so."""
    lines = ((each, each.as_dict(["cmdline"])["cmdline"]) for each in process.children(recursive=True))
    return [each for each, line in lines if line and line[0].startswith(title)]
