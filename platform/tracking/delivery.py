"""Carry out a write in MLflow. Any write may come twice, or repeat an earlier driver's, and adds nothing then."""

import socket
from dataclasses import dataclass, field
from pathlib import Path
from time import time
from typing import Any

import psutil
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from cohlab.platform.store.storage import digest

TAG_LENGTH = 5000  # what every MLflow store keeps
# MLflow has no status for a pruned run; the tag `state` tells it from an interrupted one.
STATUSES = {"complete": "FINISHED", "pruned": "KILLED", "interrupted": "KILLED", "failed": "FAILED"}
FINAL_ERRORS = ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST")

# Names a run before MLflow has given it an id: a key, then what tells each child from its siblings.
Address = list[Any]


class Refused(Exception):
    """Trying again cannot help, as when the run has been deleted."""


@dataclass(frozen=True)
class Write:
    run: Address | None  # None: end the runs that killed drivers left open
    opens: str | None = None  # the run's name
    links: dict[str, Address] = field(default_factory=dict)  # tags that hold another run's id
    tags: dict[str, str] = field(default_factory=dict)
    params: dict[str, str] = field(default_factory=dict)
    metrics: list[tuple[str, float, int]] = field(default_factory=list)  # key, value, and epoch or 0
    ends: str | None = None  # one of STATUSES
    milliseconds: int = field(default_factory=lambda: int(time() * 1000))


def driver_tags() -> dict[str, str]:
    return {"cohlab.host": digest(socket.gethostname()), "cohlab.pid": str(psutil.Process().pid)}


def _driver_lives(run: Run) -> bool:
    try:
        process = psutil.Process(int(run.data.tags["cohlab.pid"]))
        # One that started after the run was opened has only inherited the number.
        opened = float(run.data.tags.get("cohlab.opened", "inf"))
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < opened + 2
    except psutil.NoSuchProcess:
        return False


class Delivery:
    def __init__(self, client: MlflowClient, experiment: str) -> None:
        self.client, self.experiment = client, experiment
        self._ids: dict[str, str] = {}  # by key

    def __call__(self, write: Write, files: Path) -> None:
        try:
            if write.run is None:
                self._end_orphans()
            else:
                self._apply(write.run, write, files)
        except MlflowException as error:
            if error.error_code in FINAL_ERRORS:
                raise Refused(error.message) from error
            raise

    def id_of(self, address: Address) -> str:
        key = self._key(address)
        if key not in self._ids and not self._find(key):
            raise Refused("its run has been deleted.")
        return self._ids[key]

    def _key(self, address: Address) -> str:
        *above, own = address
        return digest(digest([self.id_of(above), *own]) if above else own)

    def _find(self, key: str) -> Run | None:
        for found in self.client.search_runs([self.experiment], f"tags.`cohlab.key` = '{key}'"):
            self._ids[key] = found.info.run_id
            return found
        return None

    def _apply(self, address: Address, write: Write, files: Path) -> None:
        tags = {key: value[:TAG_LENGTH] for key, value in write.tags.items()}
        tags |= {key: self.id_of(other) for key, other in write.links.items()}
        if write.opens is not None:
            tags = self._open(self._key(address), write.opens, tags, write.milliseconds)
        run_id = self.id_of(address)
        if files.exists():
            self.client.log_artifacts(run_id, str(files))
        self.client.log_batch(
            run_id,
            [Metric(key, value, write.milliseconds, step) for key, value, step in self._fresh(run_id, write)],
            [Param(*each) for each in write.params.items()],
            [] if write.ends else [RunTag(*each) for each in tags.items()],
        )
        if write.ends:
            self._end(self.client.get_run(run_id), write.ends, tags.get("reason"), write.milliseconds)

    def _open(self, key: str, name: str, tags: dict[str, str], milliseconds: int) -> dict[str, str]:
        """Make the run, or open it again. Returns the tags that are still to be set."""
        running = {"state": "running", "cohlab.opened": str(milliseconds / 1000)}
        if (found := self._find(key)) is None:
            made = self.client.create_run(self.experiment, milliseconds, tags | running | {"cohlab.key": key}, name)
            self._ids[key] = made.info.run_id
            return {}
        if found.info.status == "FINISHED" and tags["kind"] == "run":
            return {}  # more may be added, such as a winner's test scores, but it stays complete
        self.client.update_run(found.info.run_id, "RUNNING")
        return {key: value for key, value in tags.items() if not key.startswith("version.")} | running

    def _fresh(self, run_id: str, write: Write) -> list[tuple[str, float, int]]:
        """The points that the run does not have yet."""
        held = self.client.get_run(run_id).data.metrics if write.metrics else {}
        return [
            (key, value, step)
            for key, value, step in write.metrics
            if (step > held.get("epoch", 0) if step else value != held.get(key))
        ]

    def _end(self, run: Run, state: str, why: str | None, milliseconds: int | None = None) -> None:
        if state == "interrupted" and run.info.status != "RUNNING":
            return
        run_id = run.info.run_id
        if not why and "reason" in run.data.tags:  # of an interruption that it has outlived
            self.client.delete_tag(run_id, "reason")
        self.client.log_batch(run_id, tags=[RunTag("state", state), *([RunTag("reason", why)] if why else [])])
        self.client.set_terminated(run_id, STATUSES[state], milliseconds)

    def _end_orphans(self) -> None:
        query = f"attributes.status = 'RUNNING' and tags.`cohlab.host` = '{driver_tags()['cohlab.host']}'"
        for found in self.client.search_runs([self.experiment], query):
            if not _driver_lives(found):
                self._end(found, "interrupted", "its driver was killed")
