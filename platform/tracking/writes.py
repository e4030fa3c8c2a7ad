"""A write to MLflow as it waits in the outbox, and which writes can travel together."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from time import time
from typing import Any

TAG_LENGTH = 5000  # what every MLflow store keeps
OVERVIEW = "mlflow.note.content"  # the tag whose Markdown MLflow shows on a run's first page
ALIAS = "cohlab.alias"  # the tag with the hash of a second address, of a run that has no parent
POINTS_AT_ONCE = 500  # MLflow takes 1,000 points, parameters and tags at a time, and a batch must arrive whole

# Names a run before MLflow has given it an id: a key, then what tells each child from its siblings.
Address = list[Any]


class Refused(Exception):
    """MLflow refused a write, and trying again cannot help, as when the run has been deleted."""


@dataclass(frozen=True)
class Write:
    """One change to a run. It is stored as JSON, so a new field needs a default."""

    run: Address | None  # None: end the runs that killed drivers left open
    opens: str | None = None  # the run's name
    links: dict[str, Address] = field(default_factory=dict)  # tags that hold another run's id
    tags: dict[str, str] = field(default_factory=dict)
    params: dict[str, str] = field(default_factory=dict)
    metrics: list[tuple[str, float, int]] = field(default_factory=list)  # key, value, and epoch or 0
    withdraws: list[str] = field(default_factory=list)  # the tags, metrics and files that no longer hold
    has_pages: bool = False  # it brings a report and an Overview, whose links are to be filled in
    starts: int | None = None  # of a run whose work began before it was opened, in milliseconds
    ends: str | None = None  # one of delivery.STATUSES
    milliseconds: int = field(default_factory=lambda: int(time() * 1000))


@dataclass
class Batch:
    """Writes to one run that are delivered together, in their order.

    Only the first may open the run, link, withdraw or bring files, and only the last may end it.
    """

    writes: list[Write]
    entries: list[Path]  # the folder of each in the outbox

    def takes(self, write: Write) -> bool:
        """Return whether `write`, which is to the same run, can join the batch."""
        points = sum(len(member.metrics) for member in (*self.writes, write))
        must_be_first = write.opens is not None or write.links or write.withdraws
        return not self.writes[-1].ends and not must_be_first and points <= POINTS_AT_ONCE


def batches(waiting: Iterable[tuple[Write, Path]]) -> list[Batch]:
    """Group the writes, each given with its folder in the outbox, into batches.

    A write may overtake those to other runs, but none to a run below its own, and no search for orphans.
    """
    grouped: list[Batch] = []
    joinable: dict[str, Batch] = {}  # by address
    for write, entry in waiting:
        batch = joinable.get(repr(write.run))
        if batch and batch.takes(write) and not (entry / "files").exists():
            batch.writes.append(write)
            batch.entries.append(entry)
        else:
            batch = Batch([write], [entry])
            grouped.append(batch)
        if write.run is None:
            joinable.clear()
            continue
        for depth in range(1, len(write.run)):
            joinable.pop(repr(write.run[:depth]), None)
        joinable[repr(write.run)] = batch
    return grouped
