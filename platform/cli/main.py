"""The entry point of every command."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout

from cohlab.models.errors import UserError, unknown
from cohlab.platform.cli.help import FORMAT, command_help, overview
from cohlab.platform.commands import run_command
from cohlab.platform.config.commands import COMMANDS
from cohlab.platform.config.requests import parse_value, split_arguments
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.store.interrupts import finishing_imports


def main(name: str | None = None) -> None:
    """Run the command `name`, or the one that the first argument names."""
    words = sys.argv[1:] if name is None else [name, *sys.argv[1:]]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(50_000)  # importing the libraries otherwise spends a quarter of its time collecting
    atexit.register(gc.freeze)  # and a last collection at exit takes seconds
    try:
        with finishing_imports():
            _run_and_print(words)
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


def _run_and_print(words: Sequence[str]) -> None:
    """Print the help that `words` ask for, or run the command that they name and print its result."""
    if not words or words[0] in ("-h", "--help", "help"):
        print(overview())
        return
    name, *words = words
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    if {"-h", "--help"} & set(words):
        print(command_help(COMMANDS[name], words))
        return
    # Imported late, so that --help answers at once.
    from cohlab.platform.cli.output import write
    from cohlab.platform.cli.progress import StderrHandler, progress

    typed_keys = split_arguments(words)
    as_json = False
    if "format" in typed_keys:
        output_format = parse_value("format", typed_keys.pop("format"), FORMAT)
        as_json = FORMAT.check("format", output_format) == "json"

    if not sys.warnoptions:
        warnings.simplefilter("ignore")  # the libraries' notices are not the user's to act on
    logger = logging.getLogger("cohlab")
    logger.handlers = [StderrHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    stdout = sys.stdout
    if isinstance(stdout, io.TextIOWrapper):
        stdout.reconfigure(errors="backslashreplace")  # the locale's encoding may lack a character of a text
    with redirect_stdout(sys.stderr):  # whatever a library prints, stdout holds the result alone
        write(run_command(name, typed_keys, progress), stdout, as_json)
