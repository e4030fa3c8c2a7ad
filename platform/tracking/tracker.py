"""Write runs to MLflow. The driver is the only writer, and it writes in batches."""

import os
import shutil
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import time
from typing import TYPE_CHECKING, Any

import psutil
from mlflow.entities import Metric, Param, RunTag

from cohlab.platform.runtime.storage import digest
from cohlab.platform.tracking.client import connect
from cohlab.platform.tracking.provenance import versions
from cohlab.platform.training import runs
from cohlab.platform.training.execution import Outcome, reason
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TAG_LENGTH = 5000  # what every MLflow store keeps
# MLflow has no status for a pruned run; the tag `state` tells it from an interrupted one.
STATUSES = {"complete": "FINISHED", "pruned": "KILLED", "interrupted": "KILLED", "failed": "FAILED"}


class Tracker:
    def __init__(self) -> None:
        self.client, self.experiment = connect()
        self.running: dict[str, Run] = {}
        self._close_orphans()

    @classmethod
    @contextmanager
    def session(cls) -> Iterator["Tracker"]:
        """However the block ends, no run that it opened stays RUNNING."""
        tracker = cls()
        state, why = "interrupted", None
        try:
            yield tracker
        except Exception as error:
            state, why = "failed", reason(error)
            raise
        finally:
            for run in list(tracker.running.values()):
                run.end(state, why)

    def _close_orphans(self) -> None:
        """End the runs of drivers on this machine that were killed."""
        query = f"attributes.status = 'RUNNING' and tags.`cohlab.host` = '{_host()}'"
        for found in self.client.search_runs([self.experiment], query):
            if not psutil.pid_exists(int(found.data.tags["cohlab.pid"])):
                Run(self, found.info.run_id).end("interrupted", "its driver was killed")

    def open(self, name: str, kind: str, parent: "Run | None" = None, key: str | None = None) -> "Run":
        """A new run; or, if one was opened with this `key` before, that one again."""
        tags = {"cohlab.host": _host(), "cohlab.pid": str(os.getpid()), "state": "running", "kind": kind}
        found = key and self.client.search_runs([self.experiment], f"tags.`cohlab.key` = '{digest(key)}'")
        if found:
            run = Run(self, found[0].info.run_id, int(found[0].data.metrics.get("epoch", 0)))
            self.client.update_run(run.id, "RUNNING")
            run.set_tags(tags)
        else:
            tags |= {"cohlab.key": digest(key)} if key else {}
            tags |= {"mlflow.parentRunId": parent.id} if parent else {}
            tags |= {f"version.{package}": number for package, number in versions().items()}
            run = Run(self, self.client.create_run(self.experiment, tags=tags, run_name=name[:250]).info.run_id)
        self.running[run.id] = run
        return run

    def open_job(self, job: Job) -> "Run":
        """A new run for a job that stands alone."""
        run = self.open(f"{job.model} on {job.corpus.name}, seed {job.seed}", kind="run")
        run.log_job(job)
        return run


def _host() -> str:
    return digest(socket.gethostname())


class Run:
    def __init__(self, tracker: Tracker, run_id: str, epochs_logged: int = 0) -> None:
        self.tracker, self.client, self.id = tracker, tracker.client, run_id
        self._epochs_logged = epochs_logged

    def child(self, name: str, job: Job, kind: str = "run") -> "Run":
        """The run of `job` under this one; the same name and job give the same run."""
        key = digest([self.id, name, job.key, job.config.values()])
        run = self.tracker.open(name, kind, parent=self, key=key)
        run.log_job(job)
        return run

    def log_job(self, job: Job) -> None:
        shared = {name: job.identity[name] for name in ("model", "metric", "seed", "folds", "workers")}
        self.log_params(shared | {"corpus": job.corpus.name} | job.config.values())
        self.set_tags(
            {
                "cohlab.job": job.key,
                "corpus_fingerprint": job.corpus.fingerprint,
                "code": job.identity["code"],
            }
        )

    def log_params(self, values: Mapping[str, Any]) -> None:
        self.client.log_batch(self.id, params=[Param(key, str(value)) for key, value in values.items()])

    def set_tags(self, tags: Mapping[str, str]) -> None:
        self.client.log_batch(self.id, tags=[RunTag(key, value[:TAG_LENGTH]) for key, value in tags.items()])

    def log_metrics(self, values: Mapping[str, float], prefix: str = "") -> None:
        self._log([(prefix + key, value, 0) for key, value in values.items()])

    def log_epochs(self, epochs: Sequence[Epoch], metric: str) -> None:
        """The curves. Epochs that the run already has are passed over."""
        points = []
        for each in epochs:
            if each.number > self._epochs_logged:
                values = {"epoch": each.number, "train_loss": each.loss, f"epoch_dev_{metric}": each.score}
                values |= {"epoch_seconds": each.seconds, "best_epoch": each.best_number}
                points += [(key, value, each.number) for key, value in values.items() if value is not None]
                self._epochs_logged = each.number
        self._log(points)

    def _log(self, points: Sequence[tuple[str, float, int]]) -> None:
        now = int(time() * 1000)
        if points:
            self.client.log_batch(self.id, [Metric(key, value, now, step) for key, value, step in points])

    def log_outcome(self, outcome: Outcome, part: runs.Part) -> None:
        """Log a job that ran elsewhere, and end the run."""
        self.log_epochs(outcome.history, outcome.job.metric)
        if outcome.error is None:
            self.log_metrics(runs.results(outcome.job, part).metrics(), "test_" if part == "test" else "dev_")
        self.end("failed" if outcome.error else "complete", outcome.error)

    def log_report(self, summary: dict[str, Any], split: str) -> None:
        """`summary` is what `evaluation.report.report` returns."""
        from cohlab.platform.tracking.report_plots import length_figures

        self.log_metrics(summary["metrics"], f"{split}_")
        self.log_metrics(summary["weighted"] or {}, f"{split}_weighted_")
        self.log_dict(summary, f"{split}/report.json")
        for name, figure in length_figures(summary["by_length"], split):
            self.log_figure(figure, f"{split}/{name}")

    def log_dict(self, content: dict[str, Any], name: str) -> None:
        self.client.log_dict(self.id, content, name)

    def log_file(self, path: Path, name: str) -> None:
        with TemporaryDirectory() as scratch:
            renamed = shutil.copyfile(path, Path(scratch, Path(name).name))
            self.client.log_artifact(self.id, str(renamed), os.path.dirname(name) or None)

    def log_figure(self, figure: "Figure", name: str) -> None:
        self.client.log_figure(self.id, figure, name, save_kwargs={"dpi": 110})

    def log_model(self, job: Job) -> None:
        from cohlab.platform.tracking.saved_models import log_model

        self.log_dict(job.identity | {"config": job.config.values(), "versions": versions()}, "config.json")
        log_model(self.client, self.id, job)

    def point_to(self, winner: "Run") -> None:
        """Let this run's id stand for `winner`'s model."""
        self.set_tags({"winner": winner.id})

    def end(self, state: str, why: str | None = None) -> None:
        self.set_tags({"state": state} | ({"reason": why} if why else {}))
        self.client.set_terminated(self.id, STATUSES[state])
        self.tracker.running.pop(self.id, None)
