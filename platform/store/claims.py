"""A home on a network disk is for one machine at a time while a batch job uses it.

SQLite's locks and caches cannot be trusted between machines, and two that write one file can damage it.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from time import sleep, time
from typing import NamedTuple

from filelock import FileLock

from cohlab.models.errors import UserError
from cohlab.platform.store.storage import home

NAME = "claim"
BEAT_SECONDS = 10.0
MISSED_BEATS = 9


class Claim(NamedTuple):
    job: str
    host: str
    renewed: float

    def refusal(self, remedy: str) -> UserError:
        return UserError(
            f"The home at {home()} is in use by job {self.job} on {self.host}, and its SQLite databases must not be "
            f"opened from two machines. {remedy}"
        )


def _live() -> Claim | None:
    try:
        with (home() / NAME).open(errors="replace") as file:  # NFS gives the true time only of a file just opened
            job, _, host = file.read().partition(" ")
            found = Claim(job, host, os.fstat(file.fileno()).st_mtime)
    except OSError:
        return None
    return found if time() - found.renewed < BEAT_SECONDS * MISSED_BEATS else None


def refuse_if_claimed_elsewhere() -> None:
    if (found := _live()) and found.host != socket.gethostname():
        there = f"srun --jobid={found.job} --overlap -N1 -n1 -w {found.host.partition('.')[0]}"
        raise found.refusal(f"Wait for the job, put `{there}` before this command, or set another COHLAB_HOME.")


@contextmanager
def claimed(job: str) -> Iterator[None]:
    """The claim of a job that was killed lapses, and passes at once to the same job when it is requeued."""
    path, released, own = home() / NAME, Event(), f"{job} {socket.gethostname()}"
    home().mkdir(parents=True, exist_ok=True)
    with FileLock(home() / f"{NAME}.lock"):
        first = _live()
        while (found := _live()) and found.job != job:
            if found != first:
                raise found.refusal("Give each job that runs at once its own COHLAB_HOME, and all one COHLAB_STORAGE.")
            sleep(BEAT_SECONDS / 10)
        path.write_text(own)

    def renew() -> None:
        while not released.wait(BEAT_SECONDS):
            with suppress(OSError):
                os.utime(path)

    Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        released.set()
        with suppress(OSError):
            if path.read_text() == own:
                path.unlink()
