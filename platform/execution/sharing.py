"""How many jobs share a GPU: more once their memory has been measured, and fewer when it runs out."""

import logging
from dataclasses import replace

from cohlab.platform.execution.resources import Capacity, Resources

MOST = 4  # jobs on a GPU; beyond that they mostly wait for each other's kernels
HEADROOM = 1.5  # a later batch or configuration may need more than the measured ones


def _sharers(resources: Resources) -> int:
    return int(1 / resources.gpus + 1e-9) if resources.gpus else 1


def _most(whole: Resources, capacity: Capacity, jobs: float) -> int:
    """Ray fills one GPU before the next, so with too few cores or jobs to fill them all, sharing would idle some."""
    alone, count = whole.slots(capacity), MOST
    while count > 1 and count * alone > min(replace(whole, gpus=1 / count).slots(capacity), jobs - alone):
        count //= 2
    return count


class Sharing:
    """`resources` are those for the next job. Only the default grows denser: a `gpus=` that was given is the least."""

    def __init__(self, resources: Resources, capacity: Capacity, jobs: float) -> None:
        self.most = _most(resources, capacity, jobs) if resources.shares else _sharers(resources)
        self.resources = replace(resources, shares=resources.shares and self.most > 1)
        self.capacity, self.peak = capacity, 0.0

    @property
    def densest(self) -> Resources:
        return replace(self.resources, gpus=1 / self.most) if self.resources.shares else self.resources

    @property
    def is_measuring(self) -> bool:
        return self.resources.shares and not self.peak

    def measured(self, share: float | None) -> None:
        """A job has held this `share` of a GPU's memory. Parts are halved, so that unlike ones still fill a GPU."""
        if self.resources.shares and share and share > self.peak:
            self.peak, count = share, self.most
            while count > 1 and count * share * HEADROOM > 1:
                count //= 2
            self._set(count, f"A run takes up to {share:.0%} of a GPU's memory")

    def ran_out(self, had: Resources) -> bool:
        """A job that `had` these ran out of memory. Returns whether to try it again, as it will then get more."""
        if not 0 < had.gpus < 1:
            return False
        self.most = min(self.most, max(1, _sharers(had) // 2))
        self._set(min(self.most, _sharers(self.resources)), "A run found no memory on a shared GPU and is tried again")
        return True

    def _set(self, count: int, why: str) -> None:
        if self.resources.gpus != 1 / count:
            self.resources = replace(self.resources, gpus=1 / count)
            now = f"up to {count} runs share each" if count > 1 else "each run gets a whole one"
            logging.getLogger("cohlab").info(f"{why}, so {now}.")
