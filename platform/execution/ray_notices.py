"""Keep Ray's notices, such as "A worker died", off stdout, which belongs to the result or to the caller's program."""

from functools import cache
from typing import Any


@cache
def send_notices_to_stderr() -> None:
    """Have Ray print its notices to stderr from now on. It has no setting for that, and they come at any time."""
    from ray._private import worker

    print_batch = worker.print_to_stdstream

    def print_notices_to_stderr(data: dict[str, Any], ignore_prefix: bool) -> None:
        is_notice = data.get("pid") == "raylet"  # else it is what a task has printed
        print_batch(data | {"is_err": True} if is_notice else data, ignore_prefix)

    worker.print_to_stdstream = print_notices_to_stderr
