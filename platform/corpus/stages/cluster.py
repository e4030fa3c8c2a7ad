"""What the stages need of the Ray that they run on. `execution.preparing` supplies it."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol


class Room(NamedTuple):
    cores: int
    gpus: int
    options: dict[str, Any]  # that keep a task or an actor to these


class Cluster(Protocol):
    def session(self) -> AbstractContextManager[None]:
        """Have Ray running within the block. The other methods are called there."""

    def driver_only(self) -> Room | None:
        """The driver's node, if there may be others, which lack its files."""

    def room(self, folder: Path | None, gpus: bool) -> Room:
        """The nodes that have `folder`. GPUs are counted only if they are wanted."""
