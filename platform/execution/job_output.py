"""Keep what a failed job printed in a worker, in the job's folder. Ray's own logs go when Ray ends.

The worker writes straight to that file, so it also holds the last words of a process that crashed.
"""

import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec

from cohlab.models.errors import UserError
from cohlab.platform.evaluation.tasks import Diverged
from cohlab.platform.store.credentials import scrubbed
from cohlab.platform.store.failure import RunFailed, StorageFailed
from cohlab.platform.store.storage import Location, digest, entries, naming_a_full_disk
from cohlab.platform.training.job import Job
from cohlab.platform.training.outcomes import Epochs

Rest = ParamSpec("Rest")

STDOUT_AND_STDERR = (1, 2)


def output_path(job: Job) -> Location:
    """Return the file of the job's output. Jobs that differ only in decoding share a folder, but not this."""
    return job.folder / f"output-{digest(job.config.key_values())[:8]}.txt"


def tell_of_output(job: Job, name: str) -> None:
    """Tell the user where the output of a failed job is, if it had any. `name` is what they know the job by."""
    path = output_path(job)
    if any(file.name == path.name and file.size for file in entries(job.folder)):
        logging.getLogger("cohlab").warning(f"{name} failed. Its output is in {path}")


def keeping_output(run: Callable[Concatenate[Job, Rest], Epochs]) -> Callable[Concatenate[Job, Rest], Epochs]:
    """Decorate a function that runs a job, so that the job's output is stored until it succeeds or is stopped."""

    @wraps(run)
    def run_with_output(job: Job, /, *arguments: Rest.args, **named: Rest.kwargs) -> Epochs:
        with suppress(GeneratorExit), printing_to_file(job):
            yield from run(job, *arguments, **named)
        output_path(job).unlink(missing_ok=True)

    return run_with_output


@contextmanager
def printing_to_file(job: Job) -> Iterator[None]:
    """In a Ray worker, add what the block prints, and the traceback of an unforeseen error, to the job's output.

    Nothing can be appended in S3, so there only the traceback is kept.
    """
    if not _is_ray_worker():  # the driver prints to the user
        yield
        return
    path = output_path(job)
    try:
        with ExitStack() as stack:
            if isinstance(path, Path):
                stack.enter_context(naming_a_full_disk(path.parent))
                stack.enter_context(_redirecting(path))
            yield
    except (Diverged, UserError, RunFailed):  # whose message says all
        raise
    except Exception:
        with suppress(OSError, StorageFailed):  # the job's own error matters more
            _append(path, scrubbed(traceback.format_exc()))
        raise


def _is_ray_worker() -> bool:
    ray = sys.modules.get("ray")
    return ray is not None and ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.WORKER_MODE


def _append(path: Location, text: str) -> None:
    content = text.encode(errors="backslashreplace")
    if isinstance(path, Path):
        with path.open("ab") as file:
            file.write(content)
    else:
        path.write_bytes(content)


@contextmanager
def _redirecting(path: Path) -> Iterator[None]:
    """Append all that this process prints to `path`, also from compiled code."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file, ExitStack() as stack:
        for descriptor in STDOUT_AND_STDERR:
            original = os.dup(descriptor)
            stack.callback(os.close, original)
            stack.callback(os.dup2, original, descriptor)
            os.dup2(file.fileno(), descriptor)
        stack.callback(sys.stdout.flush)
        yield
