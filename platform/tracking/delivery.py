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
from cohlab.platform.tracking import drivers, logged_models, page_links
from cohlab.platform.tracking.paging import all_pages
from cohlab.platform.tracking.writes import ALIAS, OVERVIEW, TAG_LENGTH, Address, Refused, Write

# MLflow has no status for a pruned run; the tag `state` tells it from an interrupted one.
STATUSES = {"complete": "FINISHED", "pruned": "KILLED", "interrupted": "KILLED", "failed": "FAILED"}
FINAL_ERRORS = ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST")  # trying again cannot help
WORKED = "cohlab.worked"  # the tag for the milliseconds of work before the run was last opened


@dataclass
class _KnownRun:
    """What MLflow holds of a run, remembered so that a write need not ask."""

    id: str
    start: int
    status: str
    tags: dict[str, str]
    metrics: dict[str, float] = field(default_factory=dict)  # the latest value of each
    epoch_seconds: float = 0  # of all epochs

    def new_points(self, write: Write) -> list[Metric]:
        """Return the write's points that the run does not have yet. From now on they count as logged."""
        points = []
        for key, value, epoch in write.metrics:
            is_new = epoch > self.metrics.get("epoch", 0) if epoch else value != self.metrics.get(key)
            if is_new:
                points.append(Metric(key, value, write.milliseconds, epoch))
        self.metrics |= {point.key: point.value for point in points}
        self.epoch_seconds += sum(point.value for point in points if point.key == "epoch_seconds")
        return points


class Delivery:
    """Turns writes into calls of MLflow's client. It finds a run by the hash of its address, in the tag cohlab.key."""

    def __init__(self, client: MlflowClient, experiment: str) -> None:
        self.client = client
        self.experiment = experiment
        self._ids: dict[str, str] = {}  # by key
        self._known: dict[str, _KnownRun] = {}  # by id, until the run ends
        self._created: set[str] = set()  # the ids of runs all of whose children are in `_ids`

    def forget(self) -> None:
        """Forget what MLflow holds, since it may have changed: another process has delivered, or an answer was lost."""
        self._known.clear()
        self._created.clear()

    def __call__(self, writes: Sequence[Write], files: Path) -> None:
        """Deliver the writes of a `Batch`. `files` is the folder of the first one's artifacts."""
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
        """Return MLflow's id of a run that has been opened."""
        key = self._key(address)
        if key not in self._ids and not self._find(address):
            raise Refused("its run has been deleted.")
        return self._ids[key]

    def _key(self, address: Address) -> str:
        *parent, last = address
        return digest(digest([self.id_of(parent), *last]) if parent else last)

    def _find(self, address: Address) -> Run | None:
        key = self._key(address)
        for tag in ["cohlab.key"] if address[:-1] else ["cohlab.key", ALIAS]:
            if runs := self.client.search_runs([self.experiment], f"tags.`{tag}` = '{key}'"):
                self._ids[key] = runs[0].info.run_id
                return runs[0]
        return None

    def _remember(self, run: Run) -> _KnownRun:
        info = run.info
        known = _KnownRun(info.run_id, info.start_time, info.status, dict(run.data.tags), dict(run.data.metrics))
        if "epoch_seconds" in known.metrics:
            epochs = self.client.get_metric_history(known.id, "epoch_seconds")
            known.epoch_seconds = sum(point.value for point in epochs)
        self._known[known.id] = known
        return known

    def _apply(self, address: Address, writes: Sequence[Write], files: Path) -> None:
        first, last = writes[0], writes[-1]
        tag_sets = [_shortened(write.tags) for write in writes]
        tag_sets[0] |= {key: self.id_of(linked) for key, linked in first.links.items()}
        if first.opens is not None:
            self._open(address, first, tag_sets.pop(0))
        run_id = self.id_of(address)
        run = self._known.get(run_id) or self._remember(self.client.get_run(run_id))
        if first.withdraws:
            self._withdraw(run, first)
        if files.exists():
            self.client.log_artifacts(run_id, str(files))
        if first.has_pages:
            tag_sets[0][OVERVIEW] = self._fill_in_links(run_id, first.tags[OVERVIEW], files / page_links.REPORT)

        reason = tag_sets.pop().get("reason") if last.ends else None
        ending = last.ends
        if ending == "interrupted" and run.status != "RUNNING":  # it was complete before this command opened it
            ending = None
        if ending == "failed" and ALIAS in run.tags:  # a repeat that fails takes nothing from the first result
            ending = None
        tags: dict[str, str] = {}
        for tag_set in tag_sets:
            tags |= tag_set
        if ending:
            tags |= self._ending_tags(run, ending, reason)
        metrics = [point for write in writes for point in run.new_points(write)]
        params = [Param(key, value) for write in writes for key, value in write.params.items()]
        self._log(run, tags, metrics, params)

        if tags.keys() & logged_models.MODEL_TAGS:
            with suppress(MlflowException):  # a server may not have logged models; `cohlab ui` tries again
                logged_models.link_best_model(self.client, self.client.get_run(run_id))
        if ending:
            self._end(run, ending, last.milliseconds)

    def _fill_in_links(self, run_id: str, overview: str, report: Path) -> str:
        """Log the report again if it links to other runs, now with their ids. Return the Overview with its links."""
        page = report.read_text("utf-8") if report.exists() else ""
        children = self._children_by_name(run_id) if page_links.links_to_children(overview + page) else {}
        if page_links.links_to_children(page):
            page = page_links.filled_in(page, self.experiment, run_id, children)
            page = page.replace("</html>", f"{page_links.SENDING_SCRIPT}</html>")
            self.client.log_text(run_id, page, page_links.REPORT)
        return page_links.filled_in(overview, self.experiment, run_id, children)

    def _children_by_name(self, run_id: str) -> dict[str, str]:
        """Return the ids of the runs under a run. Of several with one name, the one that was opened last counts."""
        query = f"tags.`mlflow.parentRunId` = '{run_id}'"
        children = all_pages(self.client.search_runs, [self.experiment], query)
        children.sort(key=lambda child: float(child.data.tags.get("cohlab.opened", 0)))
        return {child.info.run_name: child.info.run_id for child in children}

    def _log(
        self, run: _KnownRun, tags: dict[str, str], metrics: Sequence[Metric] = (), params: Sequence[Param] = ()
    ) -> None:
        if tags or metrics or params:
            self.client.log_batch(run.id, metrics, params, [RunTag(key, value) for key, value in tags.items()])
            run.tags |= tags

    def _withdraw(self, run: _KnownRun, write: Write) -> None:
        """Delete the tags and files that the write withdraws. MLflow cannot delete a metric, so that becomes NaN."""
        for key in run.tags.keys() & write.withdraws:
            self.client.delete_tag(run.id, key)
            del run.tags[key]
        voided = {key: nan for key in write.withdraws if not isnan(run.metrics.get(key, nan))}
        self._log(run, {}, [Metric(key, nan, write.milliseconds, 0) for key in voided])
        run.metrics |= voided
        for name in {artifact.path for artifact in self.client.list_artifacts(run.id)}.intersection(write.withdraws):
            artifact_uri = self.client.get_run(run.id).info.artifact_uri
            try:
                get_artifact_repository(artifact_uri, self.client.tracking_uri).delete_artifacts(name)
            except Exception:  # each store refuses in its own way, and the writes behind this one must not wait
                logging.getLogger("cohlab").warning(f"{name} of the run {run.id} is out of date, and was not deleted.")

    def _open(self, address: Address, write: Write, tags: dict[str, str]) -> None:
        """Create the run, or open it again."""
        key, parent = self._key(address), address[:-1]
        tags = tags | {"state": "running", "cohlab.opened": str(write.milliseconds / 1000)}
        is_surely_new = parent and self.id_of(parent) in self._created and key not in self._ids
        existing = None if is_surely_new else self._find(address)
        if existing:
            self._reopen(existing, tags, write.milliseconds)
            return
        start = write.starts or write.milliseconds
        run_id = self.client.create_run(self.experiment, start, tags | {"cohlab.key": key}, write.opens).info.run_id
        self._ids[key] = run_id
        self._known[run_id] = _KnownRun(run_id, start, "RUNNING", tags)
        self._created.add(run_id)

    def _reopen(self, existing: Run, tags: dict[str, str], now: int) -> None:
        run = self._remember(existing)
        is_of_one_job = tags["kind"] == "run"
        if is_of_one_job and run.status == "FINISHED":
            return  # more may be added, such as a winner's test scores, but it stays complete
        if not is_of_one_job and drivers.opened_at(run.tags) < now:
            if run.status == "RUNNING":  # its driver was killed on another host
                worked = self._worked(run, drivers.last_sign_of_life(self.client, existing))
            else:
                worked = _duration(existing)
            tags[WORKED] = str(worked)
        self._log(run, {key: value for key, value in tags.items() if not key.startswith("version.")})
        self.client.update_run(run.id, "RUNNING")
        run.status = "RUNNING"

    def _worked(self, run: _KnownRun, until: int) -> int:
        """Return a run's milliseconds of work: a job's epochs, a variant's jobs, or the time of its commands."""
        if run.tags["kind"] == "run":
            return round(1000 * run.epoch_seconds)
        if run.tags["kind"] == "variant":
            children = self.client.search_runs([self.experiment], f"tags.`mlflow.parentRunId` = '{run.id}'")
            return sum(map(_duration, children))
        return int(run.tags.get(WORKED, 0)) + max(0, until - drivers.opened_at(run.tags))

    def _ending_tags(self, run: _KnownRun, state: str, reason: str | None) -> dict[str, str]:
        if reason:
            return {"state": state, "reason": reason}
        if "reason" in run.tags:  # of an interruption that the run has outlived
            self.client.delete_tag(run.id, "reason")
        return {"state": state}

    def _end(self, run: _KnownRun, state: str, milliseconds: int) -> None:
        self.client.set_terminated(run.id, STATUSES[state], run.start + self._worked(run, milliseconds))
        del self._known[run.id]

    def _end_orphans(self) -> None:
        for orphan in drivers.orphans(self.client, self.experiment):
            run = self._remember(orphan)
            self._log(run, {"state": "interrupted", "reason": "its driver was killed"})
            self._end(run, "interrupted", drivers.last_sign_of_life(self.client, orphan))


def _shortened(tags: dict[str, str]) -> dict[str, str]:
    return {key: value[:TAG_LENGTH] for key, value in tags.items()}


def _duration(run: Run) -> int:
    return int((run.info.end_time or run.info.start_time) - run.info.start_time)
