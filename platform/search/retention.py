"""Bound a study's disk use: it keeps the weights of its best trials and of those that run, and lets the rest go.

Weights are removed when their last holder lets go, so those that anything else uses stay. Results always stay.
"""

from collections.abc import Iterable
from time import monotonic, sleep

from cohlab.platform.search.database import holder_of
from cohlab.platform.store.storage import Location
from cohlab.platform.training import inventory, outcomes
from cohlab.platform.training.job import Job

SECONDS_FOR_ACTORS_TO_END = 5


class WeightRetention:
    """Holds the weights of a study's jobs. All but those of its `best_count` best trials are spare."""

    def __init__(self, study_key: str, best_count: int) -> None:
        self.holder = holder_of(study_key)
        self.always_kept: set[str] = set()  # the keys of jobs that stay whatever their rank
        self._best_count = best_count
        self._held_folders: dict[str, Location] = {}  # by job key
        self._best_ranks: dict[str, tuple[float, ...]] = {}  # by job key

    @property
    def is_full(self) -> bool:
        """Whether it has as many best trials as it keeps."""
        return len(self._best_ranks) >= self._best_count

    def take_over(self, template: Job) -> None:
        """Take over the weights that earlier commands held for this study, in the template's storage."""
        for outcome in inventory.stored_outcomes(template.root):
            if self.holder in outcome.holders:
                self._held_folders[outcome.key] = outcome.folder

    def hold(self, job: Job) -> None:
        """Keep a job's weights until they are found spare. Call it before the job runs."""
        if job.key in self._held_folders:
            return
        if outcomes.is_trained(job) and not inventory.holders(job.folder):
            inventory.hold(job.folder)  # no study made these weights, so none may remove them
        inventory.hold(job.folder, self.holder)
        self._held_folders[job.key] = job.folder

    def rank(self, job: Job, rank: tuple[float, ...]) -> None:
        """Note a complete trial's rank, where lower is better. Trials that share their weights take one place."""
        ranks = self._best_ranks
        ranks[job.key] = min(rank, ranks.get(job.key, rank))
        if len(ranks) > self._best_count:
            worst_key = max(ranks, key=lambda key: ranks[key])
            del ranks[worst_key]

    def remove_spare(self, busy: Iterable[Job] = ()) -> bool:
        """Let go of all weights but the best and the `busy`. Return False if some are locked, and left for later."""
        kept_keys = {*self._best_ranks, *self.always_kept, *(job.key for job in busy)}
        all_removed = True
        for key in self._held_folders.keys() - kept_keys:
            if inventory.let_go(self._held_folders[key], self.holder):
                del self._held_folders[key]
            else:
                all_removed = False
        return all_removed

    def remove_all_spare(self) -> None:
        """Let go of the spare weights when no trial runs.

        Actors take a moment to end, so this waits for their locks. A job that stays locked is another command's.
        """
        deadline = monotonic() + SECONDS_FOR_ACTORS_TO_END
        while not self.remove_spare() and monotonic() < deadline:
            sleep(0.2)
