"""What the stages need to know of the Ray cluster that they run on. `execution.preparing` supplies it."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol


class StageCapacity(NamedTuple):
    """The cores and GPUs of some nodes."""

    cores: int
    gpus: int
    placement: dict[str, Any]  # the Ray options that keep a task or an actor on those nodes


class Cluster(Protocol):
    """A local Ray, or a cluster of several nodes."""

    def session(self) -> AbstractContextManager[None]:
        """Have Ray running within the block. The other methods may be called only there."""

    def driver_capacity(self) -> StageCapacity | None:
        """Return the capacity of the driver's node if there may be other nodes, which lack its files."""

    def capacity(self, folder: Path | None, use_gpus: bool) -> StageCapacity:
        """Return the capacity of the nodes that have `folder`, or of all nodes."""
