"""Writes to MLflow wait in a folder until a thread has delivered them, so an outage or a kill loses none.

All commands of a home share the folder. Whichever holds its lock delivers the oldest write, its own or not,
so what a killed command left arrives before anything that follows it.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from threading import Event, Thread
from time import monotonic, sleep, time_ns
from uuid import uuid4

from filelock import FileLock, Timeout

from cohlab.platform.store.credentials import scrubbed
from cohlab.platform.store.damage import Flaw
from cohlab.platform.store.storage import atomically, read_json, remove_atomically, sweep_drafts, write_json
from cohlab.platform.store.usage import use
from cohlab.platform.tracking.delivery import Delivery
from cohlab.platform.tracking.writes import Batch, Refused, Write, batches

GATHER_SECONDS = 10  # between deliveries that nobody waits for; a batch costs little more than one write
RETRY_SECONDS = 2
WARN_AFTER = 2  # failures; one may be only a connection that had been closed
STALE_DRAFT_SECONDS = 86400

logger = logging.getLogger("cohlab")


class Outbox:
    """The writes that wait. Each is a folder, named by its time, with `write.json` and perhaps `files/`."""

    def __init__(self, folder: Path, delivery: Delivery) -> None:
        use(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.failure: str | None = None  # of the last attempt
        self._delivery = delivery
        self._name = uuid4().hex
        self._failures = 0  # in a row
        self._newest = max(self._waiting(), default="0")  # the last write that `flush` waits for
        self._wake, self._closed = Event(), Event()
        self._thread = Thread(target=self._keep_delivering, name="outbox", daemon=True)

    def put(self, write: Write, fill: Callable[[Path], object] | None = None) -> None:
        """Store a write for delivery. `fill` puts its artifacts into the folder that it is given."""
        newest_time = int(self._newest.partition("-")[0])
        name = f"{max(time_ns(), newest_time + 1):020}-{os.getpid()}"  # in order, even if the clock is set back
        with atomically(self.folder / name) as draft:
            write_json(draft / "write.json", asdict(write))
            if fill:
                (draft / "files").mkdir()
                fill(draft / "files")
        self._newest = name
        if self._thread.ident is None:
            self._thread.start()

    def flush(self, patience: float) -> bool:
        """Wait for all writes so far. Returns False if `patience` seconds pass in which none is delivered."""
        waited_for, since = None, monotonic()
        while (oldest := min(self._waiting(), default=None)) and oldest <= self._newest:
            if oldest != waited_for:
                waited_for, since = oldest, monotonic()
            elif monotonic() - since > patience:
                return False
            self._wake.set()
            sleep(0.02)
        return True

    def close(self) -> None:
        """Stop delivering. What still waits is left for the next command."""
        self._closed.set()
        self._wake.set()

    def _waiting(self) -> list[str]:
        return [name for name in os.listdir(self.folder) if name[0].isdigit()]

    def _keep_delivering(self) -> None:
        with suppress(OSError):
            sweep_drafts(self.folder, idle_seconds=STALE_DRAFT_SECONDS)
        while not self._closed.is_set():
            self._wake.clear()
            try:
                with FileLock(self.folder / "lock", timeout=0.2):
                    self._deliver_all()
            except Timeout:  # another command is delivering
                continue
            except Exception as error:
                self._note_failure(error)
                self._closed.wait(RETRY_SECONDS)
            else:
                self._wake.wait(GATHER_SECONDS)

    def _note_failure(self, error: Exception) -> None:
        self.failure = scrubbed(str(error)).strip()[:300] or repr(error)
        self._failures += 1
        if self._failures == WARN_AFTER:
            logger.warning("MLflow is not taking writes. They are kept, and work goes on.")

    def _deliver_all(self) -> None:
        # A listing may miss a write that appears meanwhile and yet show a later one; the next cannot miss it.
        newest = max(self._waiting(), default="")
        if newest:
            self._take_turn()
        names = sorted(name for name in self._waiting() if name <= newest)
        for batch in batches(self._read(names)):
            if self._closed.is_set():
                return
            self._deliver(batch)
            if self._failures >= WARN_AFTER:
                logger.info("MLflow is taking writes again.")
            self.failure, self._failures = None, 0

    def _take_turn(self) -> None:
        """Note that this command delivers. If another has done so since, forget what MLflow was known to hold."""
        turn = self.folder / f"turn-{self._name}"
        if not turn.exists():
            self._delivery.forget()
            for other in self.folder.glob("turn-*"):
                other.unlink()
            turn.touch()

    def _read(self, names: list[str]) -> Iterator[tuple[Write, Path]]:
        """Yield these writes, each with its folder. A damaged one is dropped."""
        for name in names:
            entry = self.folder / name
            try:
                yield Write(**read_json(entry / "write.json")), entry
            except (FileNotFoundError, ValueError, TypeError) as error:
                flaw = Flaw(entry / "write.json", missing=isinstance(error, FileNotFoundError))
                logger.warning(
                    f"{flaw}, so MLflow does not get this write. Repeat the command that made it if a run lacks it."
                )
                remove_atomically(entry)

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
            remove_atomically(entry)
