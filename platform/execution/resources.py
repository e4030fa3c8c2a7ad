"""What one job needs, and how many such jobs fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch

from cohlab.models.errors import UserError
from cohlab.platform.execution import gpus as devices
from cohlab.platform.execution.machine import cores, on_cluster
from cohlab.platform.execution.retries import CLUSTER_RESTARTS, RESTARTS
from cohlab.platform.execution.session import ray_session

Node = Mapping[str, float]  # its CPU and GPU counts, as Ray names them


@dataclass(frozen=True)
class Capacity:
    running: Sequence[Node]
    largest: Sequence[Node] = ()  # the nodes that there are once an autoscaler has started all that it may
    cluster: bool = False
    bf16: bool = False  # all of the GPUs compute in it

    def total(self, kind: str) -> float:
        return max(sum(node.get(kind, 0) for node in nodes) for nodes in (self.running, self.largest))


@dataclass(frozen=True)
class Resources:
    workers: int = 1
    cpus: int = 1  # for each worker
    gpus: float = 0  # for each worker
    restarts: int = field(default=RESTARTS, compare=False)
    shares: bool = field(default=False, compare=False)  # `gpus` may fall once a job's memory has been measured

    @property
    def device(self) -> torch.device:
        """The best device at hand, for a process that may not hold these resources, such as a cluster's driver."""
        return torch.device("cuda" if self.gpus and torch.cuda.is_available() else "cpu")

    def claim(self) -> torch.device:
        """The device of a process that has been given these resources. A GPU that does not work is an error."""
        return devices.checked(torch.device("cuda")) if self.gpus else torch.device("cpu")

    def with_workers(self, count: int) -> "Resources":
        return (
            replace(self, workers=count, gpus=1, shares=False)
            if self.gpus and count > 1
            else replace(self, workers=count)
        )

    def fitting(self, nodes: Sequence[Node]) -> int:
        """How many jobs these nodes hold. A job's workers may span nodes; a worker, or its part of a GPU, may not."""
        workers = 0
        for node in nodes:
            by_cores = int(node.get("CPU", 0) // self.cpus)
            workers += min(by_cores, int(node.get("GPU", 0)) * int(1 / self.gpus + 1e-9)) if self.gpus else by_cores
        return workers // self.workers

    def slots(self, available: Capacity | Node) -> int:
        """How many jobs can run at once; a `UserError` if not even one ever can."""
        if not isinstance(available, Capacity):
            available = Capacity([available])
        if fits := max(self.fitting(available.running), self.fitting(available.largest)):
            return fits
        for kind, each in (("CPU", self.cpus), ("GPU", self.gpus)):
            if (need := each * self.workers) > (have := available.total(kind)):
                limit = " at the autoscaler's limit" if available.largest else ""
                fix = "add nodes" if available.cluster else "set RAY_ADDRESS to a larger cluster"
                raise UserError(
                    f"workers={self.workers} with {kind.lower()}s={each:g} each needs {need:g} {kind}s, "
                    f"and there are {have:g}{limit}. Lower one of them, or {fix}."
                )
        usable = [node for node in (*available.running, *available.largest) if node.get("GPU") or not self.gpus]
        raise UserError(
            f"workers={self.workers} with cpus={self.cpus} each do not fit. A worker's cores are on one node, and the "
            f"largest{' with a GPU' if self.gpus else ''} has {max(node.get('CPU', 0) for node in usable):g}."
        )


def plan(workers: int, cpus: int | None, gpus: float | None, available: Capacity, alone: bool) -> Resources:
    """By default a worker gets a GPU if there are any, and one core; a job `alone` gets all of this machine's."""
    shares = gpus is None and workers == 1 and available.total("GPU") > 0
    if gpus is None:
        gpus = min(1, available.total("GPU"))
    if gpus > 1 or (workers > 1 and 0 < gpus < 1):
        raise UserError(f"gpus={gpus:g} is for each worker: use workers=N for N GPUs, or a fraction with one worker.")
    share = max(1, int(available.total("CPU")) // workers) if alone and not available.cluster else 1
    resources = Resources(workers, cpus or share, gpus, CLUSTER_RESTARTS if available.cluster else RESTARTS, shares)
    resources.slots(available)
    return resources


def available() -> Capacity:
    """The CPUs and GPUs that jobs can have. A cluster is checked first; without one this starts no Ray."""
    if not on_cluster():
        return Capacity([{"CPU": cores(), "GPU": devices.count()}], bf16=devices.have_bf16())
    from cohlab.platform.execution import nodes

    with ray_session():
        nodes.check_cluster()
        running, largest = nodes.running(), nodes.largest()
        # The declared nodes decide, so that a job's key does not depend on which of them are running.
        return Capacity(running, largest, cluster=True, bf16=devices.named_for_bf16(largest or running))
