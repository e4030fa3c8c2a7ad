"""One file for each command, and the dispatcher that the command line and Python both call."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from cohlab.platform.config.commands import COMMANDS
from cohlab.platform.config.progress import Progress
from cohlab.platform.execution.exits import refusing_exit


def run_command(name: str, keys: Mapping[str, Any], progress: Progress) -> Any:
    """Check the keys, open the home, and return the result of the function `name` in commands/NAME.py.

    That file is imported only now, so a mistyped key is reported before torch or Ray loads.
    """
    request = COMMANDS[name].keys.request(keys, progress)

    from cohlab.platform.store.upgrades import open_home

    open_home(best_effort=name == "stored")  # which is the way to make room on a full disk
    command = resolve_name(f"{__name__}.{name}:{name}")
    with refusing_exit():
        return command(request)
