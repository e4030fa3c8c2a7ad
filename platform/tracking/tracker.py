"""Write runs to MLflow. The driver is the only writer, and work never waits for a write.

MLflow loads with the first `Tracker`, so that a command can set Ray going before it.
"""

import logging
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from cohlab.platform.corpus.vectors.encoders import downloaded
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.store.storage import digest, write_json
from cohlab.platform.store.versions import versions
from cohlab.platform.tracking.provenance import training_versions
from cohlab.platform.tracking.writes import TAG_LENGTH, Address, Refused, Write
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch
from cohlab.platform.training.outcomes import Outcome, reason

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["TAG_LENGTH", "Run", "Tracker", "metric_name"]

PARTING_SECONDS = 10  # how long a command that fails or is interrupted waits for MLflow
KEPT = "The writes are kept, and the next train, tune or ablate delivers them."


class Tracker:
    """`client` is for reading. Writes go through `Run`, and have arrived when the session ends."""

    def __init__(self) -> None:
        from cohlab.platform.tracking.client import connect, outbox_folder, patience
        from cohlab.platform.tracking.delivery import Delivery
        from cohlab.platform.tracking.outbox import Outbox

        self.patience = patience()
        self.client, self.experiment = connect()
        # The outbox tries again, and looks first. MLflow's own retries make a second run if an answer is lost.
        os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
        self.delivery = Delivery(self.client, self.experiment)
        self.outbox = Outbox(outbox_folder(), self.delivery)
        self.running: dict[str, Run] = {}

    @classmethod
    @contextmanager
    def session(cls) -> Iterator["Tracker"]:
        """However the block ends, no run that it opened stays RUNNING."""
        tracker = cls()
        with closing(tracker.outbox):
            tracker.outbox.put(Write(None))
            try:
                yield tracker
            except BaseException as error:
                tracker._end_all(
                    *(("failed", reason(error)) if isinstance(error, Exception) else ("interrupted", None))
                )
                if not tracker.outbox.flush(min(PARTING_SECONDS, tracker.patience)):
                    logging.getLogger("cohlab").warning(f"MLflow does not have everything yet. {KEPT}")
                raise
            tracker._end_all("interrupted", None)
            tracker.flush()

    def _end_all(self, state: str, why: str | None) -> None:
        for run in reversed(list(self.running.values())):
            run.end(state, why)

    def flush(self) -> None:
        """Wait until MLflow has every write so far."""
        if self.outbox.flush(min(PARTING_SECONDS, self.patience)):
            return
        logging.getLogger("cohlab").info(f"The work is done. Waiting up to {self.patience:g} s for MLflow.")
        if not self.outbox.flush(self.patience):
            raise RunFailed(
                f"MLflow took no write for {self.patience:g} s ({self.outbox.failure or 'no answer'}). {KEPT} "
                "Repeat this command to see its result; nothing is trained again."
            )

    def open(self, name: str, kind: str, parent: "Run | None" = None, key: str | None = None) -> "Run":
        """A new run; or, if one was opened with this `key` before, that one again."""
        return self._open([key or uuid4().hex], name, kind, parent)

    def open_job(self, job: Job) -> "Run":
        """A new run for a job that stands alone."""
        seeds = f"ensemble of {len(job.identity['members'])}" if "members" in job.identity else f"seed {job.seed}"
        return self._open([uuid4().hex], f"{job.model} on {job.corpus.name}, {seeds}", "run", None, job)

    def _open(self, address: Address, name: str, kind: str, parent: "Run | None", job: Job | None = None) -> "Run":
        from cohlab.platform.tracking.drivers import driver_tags

        run = self.running[digest(address)] = Run(self, address, job)
        tags = driver_tags() | {"kind": kind} | _version_tags(training_versions(job) if job else versions())
        params, job_tags = _described(job) if job else ({}, {})
        links = {"mlflow.parentRunId": parent.address} if parent else {}
        write = Write(address, name[:250], links, tags | job_tags, _texts(params))
        if job and parent and kind == "run":  # it may be logged after its work, and would then end in the future
            done = round(1000 * sum(each.seconds for each in outcomes.history(job)))
            write = replace(write, starts=write.milliseconds - done)
        self.outbox.put(write)
        return run


def _described(job: Job) -> tuple[dict[str, Any], dict[str, str]]:
    """Its parameters and tags."""
    shared = {name: job.identity[name] for name in ("model", "metric", "seed", "folds", "workers")}
    tags = {"cohlab.job": job.key, "corpus_fingerprint": job.corpus.fingerprint, "code": job.identity["code"]}
    if lineage := job.corpus.lineage:
        shared["init"] = lineage["run"]
    if members := job.identity.get("members"):
        shared["ensemble"] = len(members)
    if pins := [*job.revisions.values(), *downloaded(job.corpus.featurizer)]:
        tags["pretrained"] = " ".join(pins)
    if job.corpus.warnings:
        tags["warnings"] = "\n".join(job.corpus.warnings)
    return shared | {"corpus": job.corpus.name, "precision": job.precision} | job.config.values(), tags


def _version_tags(packages: Mapping[str, str]) -> dict[str, str]:
    return {f"version.{package}": version for package, version in packages.items()}


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in values.items()}


def metric_name(part: outcomes.Part, metric: str) -> str:
    return f"dev_{metric}_epoch_picked_on_other_half" if part == "crossed" else f"{part}_{metric}"


class Run:
    def __init__(self, tracker: Tracker, address: Address, job: Job | None = None) -> None:
        self.tracker, self.client, self.address, self.job = tracker, tracker.client, address, job

    @cached_property
    def id(self) -> str:
        """MLflow gives it, so this waits for MLflow: read it when the work is done."""
        from mlflow.exceptions import MlflowException

        self.tracker.flush()
        try:
            return self.tracker.delivery.id_of(self.address)
        except (Refused, MlflowException) as error:
            raise RunFailed("MLflow no longer gives the run. Repeat the command; nothing is trained again.") from error

    def child(self, name: str, job: Job, kind: str = "run") -> "Run":
        """The run of `job` under this one; the same name and job give the same run."""
        return self.tracker._open([*self.address, [name, job.key, job.config.key_values()]], name, kind, self, job)

    def _write(self, **content: Any) -> None:
        self.tracker.outbox.put(Write(self.address, **content))

    def log_params(self, values: Mapping[str, Any]) -> None:
        self._write(params=_texts(values))

    def set_tags(self, tags: Mapping[str, str]) -> None:
        self._write(tags=dict(tags))

    def log_metrics(self, values: Mapping[str, float], prefix: str = "") -> None:
        if values:
            self._write(metrics=[(prefix + key, float(value), 0) for key, value in values.items()])

    def withdraw(self, *names: str) -> None:
        """Take back the tags, metrics and files of these names, if an earlier command left them on the run."""
        if names:
            self._write(withdraws=list(names))

    def log_epochs(self, epochs: Sequence[Epoch], metric: str) -> None:
        """The curves. Epochs that the run already has are passed over."""
        # MLflow takes 1,000 points at a time, and a write must arrive whole or not at all.
        for start in range(0, len(epochs), 100):
            points = []
            for each in epochs[start : start + 100]:
                values = {"epoch": each.number, "train_loss": each.loss, f"epoch_dev_{metric}": each.score}
                values |= {"epoch_seconds": each.seconds, "best_epoch": each.best_number}
                points += [(key, float(value), each.number) for key, value in values.items() if value is not None]
            self._write(metrics=points)

    def log_outcome(self, outcome: Outcome, part: outcomes.Part) -> None:
        """Log a job that ran elsewhere, and end the run."""
        self.log_epochs(outcome.history, outcome.job.metric)
        if outcome.error is None:
            scores = outcomes.results(outcome.job, part).metrics()
            self.log_metrics({metric_name(part, name): value for name, value in scores.items()})
        self.end("failed" if outcome.error else "complete", outcome.error)

    def log_report(self, summary: dict[str, Any], split: str) -> None:
        """`summary` is what `evaluation.report.report` returns."""
        from cohlab.platform.reports.length_plots import length_figures

        self.log_metrics(summary["metrics"], f"{split}_")
        self.log_metrics(summary["weighted"] or {}, f"{split}_weighted_")
        if self.job:
            metric, count = self.job.metric, summary["documents"]
            score, (low, high) = summary["metrics"][metric], summary["intervals"][metric]
            self.set_tags({"result": f"{split} {metric} {score:.3f} [{low:.3f}, {high:.3f}] on {count:,} documents"})
        self.log_dict(summary, f"{split}/report.json")
        for name, figure in length_figures(summary["by_length"], split):
            self.log_figure(figure, f"{split}/{name}")

    def _artifact(self, name: str, make: Callable[[Path], object], **content: Any) -> None:
        def fill(folder: Path) -> None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            make(folder / name)

        self.tracker.outbox.put(Write(self.address, **content), fill)

    def log_dict(self, content: dict[str, Any], name: str) -> None:
        self._artifact(name, lambda target: write_json(target, content))

    def log_parquet(self, table: pa.Table, name: str) -> None:
        self._artifact(name, lambda target: pq.write_table(table, target))

    def log_folder(self, path: Path) -> None:
        """Its content, at the top of the run's artifacts."""
        self._artifact("", lambda target: shutil.copytree(path, target, dirs_exist_ok=True))

    def log_figure(self, figure: "Figure", name: str) -> None:
        self._artifact(name, lambda target: figure.savefig(target, dpi=110))

    def log_model(self, job: Job, save_predictor: Callable[[Job, Path], None]) -> None:
        from cohlab.platform.tracking.saved_models import save_model

        as_given = {"model": job.model, "config": job.config.values(), "lineage": job.corpus.lineage}
        self.log_dict(job.identity | as_given | {"versions": training_versions(job)}, "config.json")
        self._artifact("model", lambda target: save_model(job, target, save_predictor), tags={"cohlab.model": "model"})

    def point_to(self, winner: "Run") -> None:
        """Let this run's id stand for `winner`'s model."""
        self._write(links={"winner": winner.address})

    def name_best(self, best: "Run") -> None:
        """For the list of results to link to."""
        self._write(links={"best_run": best.address})

    def end(self, state: str, why: str | None = None) -> None:
        if self.job and state == "complete" and outcomes.versions(self.job):  # it may have been trained since it opened
            self.set_tags(_version_tags(training_versions(self.job)))
        self._write(ends=state, tags={"reason": why} if why else {})
        self.tracker.running.pop(digest(self.address), None)
