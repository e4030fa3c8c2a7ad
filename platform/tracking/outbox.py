"""Writes to MLflow wait in a folder until a thread has delivered them, so an outage or a kill loses none.

All commands of a home share the folder. Whichever holds its lock delivers the oldest write, its own or not,
so what a killed command left arrives before anything that follows it.
"""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from threading import Event, Thread
from time import monotonic, sleep, time, time_ns
from uuid import uuid4

from filelock import FileLock, Timeout

from cohlab.platform.store.credentials import scrubbed
from cohlab.platform.store.damage import Flaw
from cohlab.platform.store.storage import atomically, read_json, write_json
from cohlab.platform.store.usage import use
from cohlab.platform.tracking.delivery import Delivery
from cohlab.platform.tracking.writes import Batch, Refused, Write, batches

GATHER_SECONDS = 10  # between deliveries that nobody waits for; a batch costs little more than one write
RETRY_SECONDS = 2
WARN_AFTER = 2  # failures; one may be only a connection that had been closed
STALE_DRAFT_SECONDS = 86400

logger = logging.getLogger("cohlab")


class Outbox:
    """Each write is a folder, named by its time, with `write.json` and perhaps `files/`."""

    def __init__(self, folder: Path, delivery: Delivery) -> None:
        use(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._delivery, self._name = folder, delivery, uuid4().hex
        self.failure: str | None = None  # of the last attempt
        self._failures = 0  # in a row
        self._last = max(self._waiting(), default="0")
        self._wake, self._closed = Event(), Event()
        self._thread = Thread(target=self._work, name="outbox", daemon=True)

    def put(self, write: Write, fill: Callable[[Path], object] | None = None) -> None:
        """`fill` puts the write's artifacts into the folder that it is given."""
        name = f"{max(time_ns(), int(self._last.partition('-')[0]) + 1):020}-{os.getpid()}"
        with atomically(self.folder / name) as draft:
            write_json(draft / "write.json", asdict(write))
            if fill:
                (draft / "files").mkdir()
                fill(draft / "files")
        self._last = name
        if self._thread.ident is None:
            self._thread.start()

    def flush(self, patience: float) -> bool:
        """Wait for all writes so far. False if `patience` seconds pass in which none is delivered."""
        oldest, since = None, monotonic()
        while (first := min(self._waiting(), default=None)) and first <= self._last:
            if first != oldest:
                oldest, since = first, monotonic()
            elif monotonic() - since > patience:
                return False
            self._wake.set()
            sleep(0.02)
        return True

    def close(self) -> None:
        self._closed.set()
        self._wake.set()

    def _waiting(self) -> list[str]:
        return [name for name in os.listdir(self.folder) if name[0].isdigit()]

    def _work(self) -> None:
        for draft in self.folder.glob(".draft-*"):  # of killed commands
            with suppress(OSError):
                if time() - draft.stat().st_mtime > STALE_DRAFT_SECONDS:
                    shutil.rmtree(draft)
        while not self._closed.is_set():
            self._wake.clear()
            try:
                with FileLock(self.folder / "lock", timeout=0.2):
                    self._deliver_all()
            except Timeout:
                continue
            except Exception as error:
                self.failure, self._failures = scrubbed(str(error)).strip()[:300] or repr(error), self._failures + 1
                if self._failures == WARN_AFTER:
                    logger.warning("MLflow is not taking writes. They are kept, and work goes on.")
                self._closed.wait(RETRY_SECONDS)
            else:
                self._wake.wait(GATHER_SECONDS)

    def _deliver_all(self) -> None:
        # A listing may miss a write that appears meanwhile and yet show a later one; the next cannot miss it.
        newest = max(self._waiting(), default="")
        if newest:
            self._take_turn()
        for batch in batches(self._read(sorted(each for each in self._waiting() if each <= newest))):
            if self._closed.is_set():
                return
            self._deliver(batch)
            if self._failures >= WARN_AFTER:
                logger.info("MLflow is taking writes again.")
            self.failure, self._failures = None, 0

    def _take_turn(self) -> None:
        """What this command remembers of its runs holds only while no other has delivered."""
        turn = self.folder / f"turn-{self._name}"
        if not turn.exists():
            self._delivery.forget()
            for other in self.folder.glob("turn-*"):
                other.unlink()
            turn.touch()

    def _read(self, names: list[str]) -> Iterator[tuple[Write, Path]]:
        for entry in (self.folder / name for name in names):
            try:
                yield Write(**read_json(entry / "write.json")), entry
            except (FileNotFoundError, ValueError, TypeError) as error:
                flaw = Flaw(entry / "write.json", missing=isinstance(error, FileNotFoundError))
                logger.warning(
                    f"{flaw}, so MLflow does not get this write. Repeat the command that made it if a run lacks it."
                )
                _remove(entry)

    def _deliver(self, batch: Batch) -> None:
        try:
            self._delivery(batch.writes, batch.entries[0] / "files")
        except Refused as error:
            if len(batch.writes) > 1:  # only the write at fault is dropped
                for write, entry in zip(batch.writes, batch.entries, strict=True):
                    self._deliver(Batch([write], [entry]))
                return
            logger.warning(f"MLflow refused a write, which is dropped: {error}")
        for entry in batch.entries:
            _remove(entry)


def _remove(entry: Path) -> None:
    shutil.rmtree(entry.rename(entry.with_name(f".draft-removed-{entry.name}")))  # a kill leaves no half of it
