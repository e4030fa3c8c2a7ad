"""Bound a study's disk use: it holds the weights of its best trials and of those that run, and lets the rest go.

Weights are removed when their last holder lets go, so those that anything else uses stay. Results always do.
"""

from collections.abc import Iterable
from time import monotonic, sleep

from cohlab.platform.search.database import holder_of
from cohlab.platform.store.storage import Location
from cohlab.platform.training import inventory, outcomes
from cohlab.platform.training.job import Job

ACTORS_END_SECONDS = 5


class WeightRetention:
    def __init__(self, study_key: str, count: int) -> None:
        self.holder, self.count = holder_of(study_key), count
        self._held: dict[str, Location] = {}
        self.wanted: set[str] = set()  # the keys of jobs that stay whatever their rank
        self._best: dict[str, tuple[float, ...]] = {}  # the ranks, by job key

    @property
    def full(self) -> bool:
        return len(self._best) >= self.count

    def recall(self, template: Job) -> None:
        """Take over what earlier drivers of the study held."""
        stored = inventory.stored_outcomes(template.root)
        self._held |= {each.key: each.folder for each in stored if self.holder in each.holders}

    def hold(self, job: Job) -> None:
        if job.key not in self._held:
            if outcomes.is_trained(job) and not inventory.holders(job.folder):
                inventory.hold(job.folder)  # no study made them, so none may remove them
            inventory.hold(job.folder, self.holder)
            self._held[job.key] = job.folder

    def rank(self, job: Job, rank: tuple[float, ...]) -> None:
        """Of a complete trial; lower is better. Trials that share their weights take one place."""
        self._best[job.key] = min(rank, self._best.get(job.key, rank))
        if len(self._best) > self.count:
            del self._best[max(self._best, key=self._best.__getitem__)]

    def settle(self, busy: Iterable[Job] = ()) -> bool:
        """Let go of all but the best and the `busy`. False if some are still locked; the next call tries again."""
        spare = self._held.keys() - self._best.keys() - self.wanted - {job.key for job in busy}
        freed = [key for key in spare if inventory.let_go(self._held[key], self.holder)]
        for key in freed:
            del self._held[key]
        return len(freed) == len(spare)

    def settle_all(self) -> None:
        """When no trial runs. Actors take a moment to end; a run that stays locked is another command's."""
        deadline = monotonic() + ACTORS_END_SECONDS
        while not self.settle() and monotonic() < deadline:
            sleep(0.2)
