"""The entry point of every command."""

import atexit
import gc
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout

from cohlab.models.errors import UserError, unknown
from cohlab.platform.cli.help import FORMAT, command_help, overview
from cohlab.platform.cli.startup import keep_arrow_from_pandas
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.workflows.commands import COMMANDS
from cohlab.platform.workflows.requests import parsed, split


def main(name: str | None = None) -> None:
    """Run the command `name`, or the one that the first argument names."""
    words = sys.argv[1:] if name is None else [name, *sys.argv[1:]]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(50_000)  # importing the libraries otherwise spends a quarter of its time collecting
    atexit.register(gc.freeze)  # and leaving them takes seconds
    try:
        _dispatch(words)
    except UserError as error:
        _exit(2, f"error: {error}")
    except RunFailed as error:
        _exit(1, f"error: {error}")
    except BrokenPipeError:  # as in `cohlab order ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        if error.errno is None:
            raise
        _exit(1, f"error: {error}")
    except KeyboardInterrupt:
        _exit(130, "Interrupted. What had finished is stored.")


def _exit(status: int, message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(status)


def _dispatch(words: Sequence[str]) -> None:
    if not words or words[0] in ("-h", "--help", "help"):
        print(overview())
        return
    name, *words = words
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    if {"-h", "--help"} & set(words):
        print(command_help(COMMANDS[name], words))
        return
    from cohlab.platform.cli.output import write
    from cohlab.platform.cli.progress import StderrHandler, progress

    given = split(words)
    as_json = "format" in given and FORMAT.check("format", parsed("format", given.pop("format"), FORMAT)) == "json"
    request, stdout = COMMANDS[name].keys.request(given, progress), sys.stdout
    if not sys.warnoptions:
        warnings.simplefilter("ignore")  # the libraries' notices are not the user's to act on
    logger = logging.getLogger("cohlab")
    logger.handlers, logger.propagate = [StderrHandler()], False
    logger.setLevel(logging.INFO)
    if name in ("order", "score") and "pandas" not in sys.modules:
        keep_arrow_from_pandas()
    with redirect_stdout(sys.stderr):  # whatever a library prints, stdout holds the result alone
        write(COMMANDS[name].run(request), stdout, as_json)
