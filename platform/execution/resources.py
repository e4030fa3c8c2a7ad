"""Describe what one job needs, and work out how many such jobs fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch

from cohlab.models.errors import UserError
from cohlab.platform.execution import gpu_listing
from cohlab.platform.execution import gpus as devices
from cohlab.platform.execution.machine import cores, on_cluster
from cohlab.platform.execution.retries import CLUSTER_RESTARTS, RESTARTS
from cohlab.platform.execution.session import ray_session
from cohlab.platform.store.gpu_access import may_use_gpus
from cohlab.platform.training.job import Job

Node = Mapping[str, float]  # its CPU and GPU counts, as Ray names them


@dataclass(frozen=True)
class Capacity:
    """The nodes on which jobs can run."""

    running: Sequence[Node]
    largest: Sequence[Node] = ()  # the nodes that there are once an autoscaler has started all that it may
    cluster: bool = False
    bf16: bool = False  # whether every GPU has bfloat16 in hardware
    exclusive: bool = False  # whether some GPU takes only one process at a time

    def total(self, kind: str) -> float:
        """Return how many of `kind`, "CPU" or "GPU", there are or can be."""
        return max(sum(node.get(kind, 0) for node in nodes) for nodes in (self.running, self.largest))


@dataclass(frozen=True)
class Resources:
    """What one job gets."""

    workers: int = 1
    cpus: int = 1  # for each worker
    gpus: float = 0  # for each worker
    restarts: int = field(default=RESTARTS, compare=False)
    shares: bool = field(default=False, compare=False)  # `gpus` may fall once a job's memory has been measured
    gpus_are_default: bool = field(default=False, compare=False)  # so a model that has no use for them gets none
    # The GPU takes one process, and a driver that had trained on it would keep it from the workers until its own end.
    bars_driver: bool = field(default=False, compare=False)

    @property
    def device(self) -> torch.device:
        """The best device at hand, for a process that may not hold these resources, such as a cluster's driver."""
        return torch.device("cuda" if self.gpus and may_use_gpus() and torch.cuda.is_available() else "cpu")

    @property
    def workers_per_gpu(self) -> int:
        """How many workers of this size one GPU holds."""
        return int(1 / self.gpus + 1e-9) if self.gpus else 1  # the margin keeps rounding from losing one

    def claim(self) -> torch.device:
        """Return the device of a process that has been given these resources. Raise if its GPU does not work."""
        return devices.checked(torch.device("cuda")) if self.gpus else torch.device("cpu")

    def for_jobs(self, jobs: Iterable[Job]) -> "Resources":
        """Return these resources without their GPUs, if those are only the default and no job computes on one."""
        if self.gpus and self.gpus_are_default and not any(job.uses_gpu for job in jobs):
            return replace(self, gpus=0, shares=False, bars_driver=False)
        return self

    def with_workers(self, count: int) -> "Resources":
        """Return these resources for `count` workers. Several workers take a whole GPU each."""
        if self.gpus and count > 1:
            return replace(self, workers=count, gpus=1, shares=False)
        return replace(self, workers=count)

    def fitting(self, nodes: Sequence[Node]) -> int:
        """Return how many jobs these nodes hold. A job's workers may span nodes, but each lies on one node and GPU."""
        workers = 0
        for node in nodes:
            node_workers = int(node.get("CPU", 0) // self.cpus)
            if self.gpus:
                node_workers = min(node_workers, int(node.get("GPU", 0)) * self.workers_per_gpu)
            workers += node_workers
        return workers // self.workers

    def slots(self, available: Capacity | Node) -> int:
        """Return how many jobs can run at once. Raise `UserError` if not even one ever can."""
        if not isinstance(available, Capacity):
            available = Capacity([available])
        slots = max(self.fitting(available.running), self.fitting(available.largest))
        if not slots:
            raise UserError(self._why_none_fits(available))
        return slots

    def _why_none_fits(self, available: Capacity) -> str:
        for kind, per_worker in (("CPU", self.cpus), ("GPU", self.gpus)):
            needed, total = per_worker * self.workers, available.total(kind)
            if needed > total:
                limit = " at the autoscaler's limit" if available.largest else ""
                remedy = "add nodes" if available.cluster else "set RAY_ADDRESS to a larger cluster"
                return (
                    f"workers={self.workers} with {kind.lower()}s={per_worker:g} each needs {needed:g} {kind}s, "
                    f"and there are {total:g}{limit}. Lower one of them, or {remedy}."
                )
        usable = [node for node in (*available.running, *available.largest) if node.get("GPU") or not self.gpus]
        most_cores = max(node.get("CPU", 0) for node in usable)
        return (
            f"workers={self.workers} with cpus={self.cpus} each do not fit. A worker's cores are on one node, and the "
            f"largest{' with a GPU' if self.gpus else ''} has {most_cores:g}."
        )


def plan(workers: int, cpus: int | None, gpus: float | None, available: Capacity, alone: bool) -> Resources:
    """Return the resources of a job, with defaults for what is None. Raise `UserError` if they can never fit.

    By default a worker gets one core, and a GPU if there are any. A job that has this machine `alone` gets
    all of its cores.
    """
    gpus_are_default = gpus is None
    shares = gpus_are_default and workers == 1 and available.total("GPU") > 0 and not available.exclusive
    if gpus is None:
        gpus = min(1, available.total("GPU"))
    if gpus > 1 or (workers > 1 and 0 < gpus < 1):
        raise UserError(f"gpus={gpus:g} is for each worker: use workers=N for N GPUs, or a fraction with one worker.")
    default_cpus = 1
    if alone and not available.cluster:
        default_cpus = max(1, int(available.total("CPU")) // workers)
    restarts = CLUSTER_RESTARTS if available.cluster else RESTARTS
    bars_driver = bool(gpus) and available.exclusive and not (alone and workers == 1)
    resources = Resources(workers, cpus or default_cpus, gpus, restarts, shares, gpus_are_default, bars_driver)
    resources.slots(available)  # raises if they can never fit
    return resources


def available() -> Capacity:
    """Return the CPUs and GPUs that jobs can have. A cluster is checked first; without one this starts no Ray."""
    if not on_cluster():
        machine = {"CPU": cores(), "GPU": devices.count()}
        return Capacity([machine], bf16=devices.have_bf16(), exclusive=gpu_listing.any_is_exclusive())
    from cohlab.platform.execution import nodes

    with ray_session():
        nodes.check_cluster()
        running, largest = nodes.running(), nodes.largest()
        # The declared nodes decide, so that a job's key does not depend on which of them are running.
        bf16 = devices.named_for_bf16(largest or running)
        if not bf16 and not largest:  # the name of an RTX card does not tell its generation
            answers = nodes.ask_gpu_nodes(gpu_listing.all_have_bf16)
            bf16 = bool(answers) and all(answers)
        exclusive = any(nodes.ask_gpu_nodes(gpu_listing.any_is_exclusive))
        return Capacity(running, largest, cluster=True, bf16=bf16, exclusive=exclusive)
