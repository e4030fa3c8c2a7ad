"""What one job needs, and how many such jobs fit."""

from dataclasses import dataclass

import torch

from cohlab.models.errors import UserError
from cohlab.platform.runtime.machine import cores


@dataclass(frozen=True)
class Resources:
    workers: int = 1
    cpus: int = 1  # for each worker
    gpus: float = 0  # for each worker

    @property
    def device(self) -> torch.device:
        """The device of a process that has been given these resources."""
        return torch.device("cuda" if self.gpus and torch.cuda.is_available() else "cpu")

    def slots(self, available: dict[str, float]) -> int:
        """How many jobs can run at once; a `UserError` if not even one can."""
        if self.cpus > (most := available.get("CPU of a node", self.cpus)):
            raise UserError(f"cpus={self.cpus} is for one worker, and the largest node has {most:g}.")
        fits = []
        for kind, each in (("CPU", self.cpus), ("GPU", self.gpus)):
            if each and (need := each * self.workers) > (have := available.get(kind, 0)):
                raise UserError(
                    f"workers={self.workers} with {kind.lower()}s={each:g} each needs {need:g} {kind}s, "
                    f"and there are {have:g}. Lower one of them, or set RAY_ADDRESS to a larger cluster."
                )
            if each:
                fits.append(int(available[kind] / (each * self.workers) + 1e-9))
        return min(fits)


def plan(workers: int, cpus: int | None, gpus: float | None, available: dict[str, float], alone: bool) -> Resources:
    """By default a worker gets a GPU if there are any, and one core; a job `alone` gets all of this machine's."""
    alone = alone and "CPU of a node" not in available
    if gpus is None:
        gpus = min(1, available.get("GPU", 0))
    if gpus > 1 or (workers > 1 and 0 < gpus < 1):
        raise UserError(f"gpus={gpus:g} is for each worker: use workers=N for N GPUs, or a fraction with one worker.")
    resources = Resources(workers, cpus or (max(1, int(available.get("CPU", 0)) // workers) if alone else 1), gpus)
    resources.slots(available)
    return resources


def on_this_machine() -> dict[str, float]:
    return {"CPU": cores(), "GPU": torch.cuda.device_count()}
