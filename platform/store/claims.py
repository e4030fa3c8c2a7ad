"""A Slurm job's claim on the home, which keeps other machines out of it while the job runs.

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
BEAT_SECONDS = 10.0  # between two renewals
MISSED_BEATS = 9  # after which the claim lapses


class Claim(NamedTuple):
    """Which Slurm job uses the home, from which host, and when it last said so."""

    job: str
    host: str
    renewed: float

    def refusal(self, remedy: str) -> UserError:
        """Return the error for a command that this claim keeps out."""
        return UserError(
            f"The home at {home()} is in use by job {self.job} on {self.host}, and its SQLite databases must not be "
            f"opened from two machines. {remedy}"
        )


def _live_claim() -> Claim | None:
    try:
        with (home() / NAME).open(encoding="utf-8") as file:  # NFS gives the true time only of a file just opened
            job, _, host = file.read().partition(" ")
            claim = Claim(job, host, os.fstat(file.fileno()).st_mtime)
    except (OSError, UnicodeDecodeError):  # there is none, or the file is not one that a job wrote
        return None
    return claim if time() - claim.renewed < BEAT_SECONDS * MISSED_BEATS else None


def refuse_if_claimed_elsewhere() -> None:
    """Raise a `UserError` if a job on another machine is using the home."""
    claim = _live_claim()
    if claim and claim.host != socket.gethostname():
        srun = f"srun --jobid={claim.job} --overlap -N1 -n1 -w {claim.host.partition('.')[0]}"
        raise claim.refusal(f"Wait for the job, put `{srun}` before this command, or set another COHLAB_HOME.")


@contextmanager
def claimed(job: str) -> Iterator[None]:
    """Claim the home for a Slurm job within the block.

    The claim of a job that was killed lapses, and passes at once to the same job when it is requeued.
    """
    path = home() / NAME
    content = f"{job} {socket.gethostname()}".encode()
    home().mkdir(parents=True, exist_ok=True)
    with FileLock(home() / f"{NAME}.lock"):
        _wait_for_other_claim_to_lapse(job)
        path.write_bytes(content)
    ended = Event()

    def keep_renewing() -> None:
        while not ended.wait(BEAT_SECONDS):
            with suppress(OSError):
                os.utime(path)

    Thread(target=keep_renewing, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        with suppress(OSError):
            if path.read_bytes() == content:
                path.unlink()


def _wait_for_other_claim_to_lapse(job: str) -> None:
    """Return when no other job has a claim. Raise if one is renewed meanwhile, since its job is then alive."""
    first_seen = _live_claim()
    while (claim := _live_claim()) and claim.job != job:
        if claim != first_seen:
            raise claim.refusal("Give each job that runs at once its own COHLAB_HOME, and all one COHLAB_STORAGE.")
        sleep(BEAT_SECONDS / 10)
