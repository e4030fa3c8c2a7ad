"""How long a job may go without progress, and by when it must end."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import ceil, inf
from typing import Self
from uuid import uuid4

from cohlab.models.base import GradientConfig
from cohlab.platform.store.storage import read_json
from cohlab.platform.training import inventory
from cohlab.platform.training.job import Job

# Without `trial_timeout=`, a job may stand still for this many of its peers' whole epochs, or else for these seconds.
PEER_EPOCHS = 10
WAITING_SECONDS = 120  # if it uses no processor
COMPUTING_SECONDS = 600
UNRIVALLED_STEP_SECONDS = 3600  # if it takes gradient steps, and has no peer to compare with
LATE_SECONDS = 60  # once the time is up

PEERS_READ = 200  # of the newest stored jobs
_THIS_PROCESS = uuid4().hex


@dataclass(frozen=True)
class Limits:
    """What the driver allows a job."""

    timeout: float | None = None  # `trial_timeout=`
    deadline: float | None = None  # the end of `time=`, in seconds since 1970
    ends_at_deadline: bool = False  # else a job that makes progress may finish, since the result needs it
    grace: float = 15  # seconds for an epoch to end after the deadline
    driver: str = field(default_factory=lambda: _THIS_PROCESS)

    @property
    def is_on_driver(self) -> bool:
        """Whether this is the user's own process, which unlike a worker must never be ended."""
        return self.driver == _THIS_PROCESS

    def within(self, seconds: float | None) -> Self:
        """Return limits that do not let one standstill far outlast a `time=` of these seconds."""
        if self.timeout or not seconds or seconds > COMPUTING_SECONDS:
            return self
        return replace(self, timeout=max(seconds, LATE_SECONDS))

    def least_standstill(self, is_computing: bool, is_late: bool) -> float:
        """Return the seconds that any job may stand still, whatever its peers take."""
        if self.timeout:
            return self.timeout
        if is_late:
            return LATE_SECONDS
        return COMPUTING_SECONDS if is_computing else WAITING_SECONDS

    def longest_standstill(self, job: Job | None, peer_epoch: float | None, is_computing: bool, is_late: bool) -> float:
        """Return the seconds after which a job counts as hung. `peer_epoch` is what `longest_peer_epoch` gives."""
        least = self.least_standstill(is_computing, is_late)
        if self.timeout or not job:  # without a job, the model is only tried on a few documents
            return least
        if peer_epoch is not None:
            return max(least, ceil(PEER_EPOCHS * peer_epoch))
        if not is_computing:
            return least
        if is_late:
            return COMPUTING_SECONDS
        return UNRIVALLED_STEP_SECONDS if isinstance(job.config, GradientConfig) else inf  # a solver may take any time


def longest_peer_epoch(job: Job) -> float | None:
    """Return the longest stored epoch of this model on this corpus, in seconds, or None if there is none."""
    seconds = []
    for outcome in inventory.stored_outcomes(job.root)[-PEERS_READ:]:
        with suppress(FileNotFoundError, ValueError):  # it has no epoch yet, or is damaged
            identity = outcome.identity()
            if all(identity.get(key) == job.identity[key] for key in ("model", "corpus")):
                seconds += [epoch["seconds"] for epoch in read_json(outcome.folder / inventory.HISTORY)]
    return max(seconds, default=None)
