"""Carry out writes in MLflow. Any write may come twice, or repeat an earlier driver's, and adds nothing then.

MLflow shows a run's end minus its start as its duration, so the end is set to the start plus the time of the work.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import isnan, nan
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from cohlab.platform.store.storage import digest
from cohlab.platform.tracking import drivers, front_page
from cohlab.platform.tracking.writes import TAG_LENGTH, Address, Refused, Write

# MLflow has no status for a pruned run; the tag `state` tells it from an interrupted one.
STATUSES = {"complete": "FINISHED", "pruned": "KILLED", "interrupted": "KILLED", "failed": "FAILED"}
FINAL_ERRORS = ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST")
WORKED = "cohlab.worked"  # milliseconds, before the run was last opened


@dataclass
class _Held:
    """What MLflow holds of a run, so that a write need not ask."""

    id: str
    start: int
    status: str
    tags: dict[str, str]
    metrics: dict[str, float] = field(default_factory=dict)  # the latest of each
    epoch_seconds: float = 0


class Delivery:
    def __init__(self, client: MlflowClient, experiment: str) -> None:
        self.client, self.experiment = client, experiment
        self._ids: dict[str, str] = {}  # by key
        self._held: dict[str, _Held] = {}  # by id, until the run ends
        self._made: set[str] = set()  # the ids of runs all of whose children are in `_ids`

    def forget(self) -> None:
        """MLflow may hold what this object has not seen: another process has delivered, or an answer was lost."""
        self._held.clear()
        self._made.clear()

    def __call__(self, writes: Sequence[Write], files: Path) -> None:
        """`writes` are those of a `Batch`, and `files` the artifacts of the first."""
        try:
            if writes[0].run is None:
                self._end_orphans()
            else:
                self._apply(writes[0].run, writes, files)
        except Exception as error:
            self.forget()
            if isinstance(error, MlflowException) and error.error_code in FINAL_ERRORS:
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

    def _hold(self, run: Run) -> _Held:
        info, metrics = run.info, dict(run.data.metrics)
        epochs = self.client.get_metric_history(info.run_id, "epoch_seconds") if "epoch_seconds" in metrics else []
        seconds = sum(each.value for each in epochs)
        self._held[info.run_id] = _Held(info.run_id, info.start_time, info.status, {**run.data.tags}, metrics, seconds)
        return self._held[info.run_id]

    def _apply(self, address: Address, writes: Sequence[Write], files: Path) -> None:
        first, last = writes[0], writes[-1]
        each_tags = [{key: value[:TAG_LENGTH] for key, value in each.tags.items()} for each in writes]
        each_tags[0] |= {key: self.id_of(other) for key, other in first.links.items()}
        if first.opens is not None:
            self._open(address, first, each_tags.pop(0))
        run_id = self.id_of(address)
        held = self._held.get(run_id) or self._hold(self.client.get_run(run_id))
        if first.withdraws:
            self._withdraw(held, first)
        if files.exists():
            self.client.log_artifacts(run_id, str(files))
        why = each_tags.pop().get("reason") if last.ends else None
        ends = None if last.ends == "interrupted" and held.status != "RUNNING" else last.ends
        tags = {key: value for each in each_tags for key, value in each.items()}
        tags |= self._ending_tags(held, ends, why) if ends else {}
        metrics = [point for each in writes for point in _fresh(held, each)]
        self._log(held, tags, metrics, [Param(*pair) for each in writes for pair in each.params.items()])
        if tags.keys() & front_page.MODEL_TAGS:
            with suppress(MlflowException):  # a server may not have logged models; `cohlab ui` tries again
                front_page.link_best_model(self.client, self.client.get_run(run_id))
        if ends:
            self._end(held, ends, last.milliseconds)

    def _log(
        self, held: _Held, tags: dict[str, str], metrics: Sequence[Metric] = (), params: Sequence[Param] = ()
    ) -> None:
        if tags or metrics or params:
            self.client.log_batch(held.id, metrics, params, [RunTag(*each) for each in tags.items()])
            held.tags |= tags

    def _withdraw(self, held: _Held, write: Write) -> None:
        """MLflow cannot delete a metric, so its latest value becomes NaN."""
        for key in held.tags.keys() & write.withdraws:
            self.client.delete_tag(held.id, key)
            del held.tags[key]
        voided = {key: nan for key in write.withdraws if not isnan(held.metrics.get(key, nan))}
        self._log(held, {}, [Metric(key, nan, write.milliseconds, 0) for key in voided])
        held.metrics |= voided
        for name in {each.path for each in self.client.list_artifacts(held.id)}.intersection(write.withdraws):
            place = self.client.get_run(held.id).info.artifact_uri
            try:
                get_artifact_repository(place, self.client.tracking_uri).delete_artifacts(name)
            except Exception:  # each store refuses in its own way, and the writes behind this one must not wait
                logging.getLogger("cohlab").warning(f"{name} of the run {held.id} is out of date, and was not deleted.")

    def _open(self, address: Address, write: Write, tags: dict[str, str]) -> None:
        """Make the run, or open it again."""
        key, above, milliseconds = self._key(address), address[:-1], write.milliseconds
        tags = tags | {"state": "running", "cohlab.opened": str(milliseconds / 1000)}
        is_new = above and self.id_of(above) in self._made and key not in self._ids
        if is_new or (found := self._find(key)) is None:
            start = write.starts or milliseconds
            made = self.client.create_run(self.experiment, start, tags | {"cohlab.key": key}, write.opens).info.run_id
            self._ids[key], self._held[made] = made, _Held(made, start, "RUNNING", tags)
            self._made.add(made)
            return
        held = self._hold(found)
        if held.status == "FINISHED" and tags["kind"] == "run":
            return  # more may be added, such as a winner's test scores, but it stays complete
        if tags["kind"] != "run" and drivers.opened_at(held.tags) < milliseconds:
            tags[WORKED] = str(self._worked_before(found, held))
        self._log(held, {key: value for key, value in tags.items() if not key.startswith("version.")})
        self.client.update_run(held.id, "RUNNING")
        held.status = "RUNNING"

    def _worked_before(self, run: Run, held: _Held) -> int:
        if held.status == "RUNNING":  # its driver was killed on another host
            return self._worked(held, drivers.last_sign_of_life(self.client, run))
        return _duration(run)

    def _worked(self, held: _Held, until: int) -> int:
        """In milliseconds: a job's epochs, a variant's jobs, or the time that commands have spent on the run."""
        if held.tags["kind"] == "run":
            return round(1000 * held.epoch_seconds)
        if held.tags["kind"] == "variant":
            jobs = self.client.search_runs([self.experiment], f"tags.`mlflow.parentRunId` = '{held.id}'")
            return sum(map(_duration, jobs))
        return int(held.tags.get(WORKED, 0)) + max(0, until - drivers.opened_at(held.tags))

    def _ending_tags(self, held: _Held, state: str, why: str | None) -> dict[str, str]:
        if not why and "reason" in held.tags:  # of an interruption that it has outlived
            self.client.delete_tag(held.id, "reason")
        return {"state": state} | ({"reason": why} if why else {})

    def _end(self, held: _Held, state: str, milliseconds: int) -> None:
        self.client.set_terminated(held.id, STATUSES[state], held.start + self._worked(held, milliseconds))
        del self._held[held.id]

    def _end_orphans(self) -> None:
        for run in drivers.orphans(self.client, self.experiment):
            held = self._hold(run)
            self._log(held, {"state": "interrupted", "reason": "its driver was killed"})
            self._end(held, "interrupted", drivers.last_sign_of_life(self.client, run))


def _fresh(held: _Held, write: Write) -> list[Metric]:
    """The points that the run does not have yet, which count as held from now on."""
    points = [
        Metric(key, value, write.milliseconds, step)
        for key, value, step in write.metrics
        if (step > held.metrics.get("epoch", 0) if step else value != held.metrics.get(key))
    ]
    held.metrics |= {each.key: each.value for each in points}
    held.epoch_seconds += sum(each.value for each in points if each.key == "epoch_seconds")
    return points


def _duration(run: Run) -> int:
    return int((run.info.end_time or run.info.start_time) - run.info.start_time)
