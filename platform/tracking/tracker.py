"""Write runs to MLflow. The driver is the only writer, and work never waits for a write.

MLflow is slow to import, so it loads with the first `Tracker`.
"""

import logging
import os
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
from cohlab.platform.tracking.page_links import REPORT
from cohlab.platform.tracking.provenance import training_versions
from cohlab.platform.tracking.writes import ALIAS, OVERVIEW, TAG_LENGTH, Address, Refused, Write
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch
from cohlab.platform.training.outcomes import Outcome, reason

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["TAG_LENGTH", "Run", "Tracker", "has_own_decoding", "metric_name"]

PARTING_SECONDS = 10  # how long a command that fails or is interrupted waits for MLflow
NAME_LENGTH = 250  # of a run
EPOCHS_PER_WRITE = 100  # MLflow takes 1,000 points at a time, and a write must arrive whole or not at all
KEPT = "The writes are kept, and the next train, tune or ablate delivers them."


class Tracker:
    """Opens runs in MLflow. Writes go through `Run`, and arrive before the session ends. `client` is for reading."""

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
        """Yield a tracker. However the block ends, no run that it opened stays RUNNING."""
        tracker = cls()
        with closing(tracker.outbox):
            tracker.outbox.put(Write(None))  # ends the runs that killed drivers left open
            try:
                yield tracker
            except BaseException as error:
                if isinstance(error, Exception):
                    tracker._end_all("failed", reason(error))
                else:
                    tracker._end_all("interrupted", None)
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
        """Open a new run, or again the one that was opened with this `key`."""
        return self._open([key or uuid4().hex], name, kind, parent)

    def open_job(self, job: Job, alias: str | None = None) -> "Run":
        """Open a new run for a job that stands alone, or again the run that has this `alias`."""
        seeds = f"ensemble of {len(job.identity['members'])}" if "members" in job.identity else f"seed {job.seed}"
        return self._open([alias or uuid4().hex], f"{job.model} on {job.corpus.name}, {seeds}", "run", None, job)

    def _open(self, address: Address, name: str, kind: str, parent: "Run | None", job: Job | None = None) -> "Run":
        from cohlab.platform.tracking.drivers import driver_tags

        run = Run(self, address, job)
        self.running[digest(address)] = run
        tags = driver_tags() | {"kind": kind} | _version_tags(training_versions(job) if job else versions())
        params, job_tags = _params_and_tags(job) if job else ({}, {})
        links = {"mlflow.parentRunId": parent.address} if parent else {}
        write = Write(address, name[:NAME_LENGTH], links, tags | job_tags, _texts(params))
        if job and parent and kind == "run":  # it may be logged after its work, and would then end in the future
            worked = round(1000 * sum(epoch.seconds for epoch in outcomes.history(job)))
            write = replace(write, starts=write.milliseconds - worked)
        self.outbox.put(write)
        return run


def _params_and_tags(job: Job) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the parameters and the tags that describe a job in MLflow."""
    params = {name: job.identity[name] for name in ("model", "metric", "seed", "folds", "workers")}
    tags = {"cohlab.job": job.key, "corpus_fingerprint": job.corpus.fingerprint, "code": job.identity["code"]}
    if lineage := job.corpus.lineage:
        params["init"] = lineage["run"]
    if members := job.identity.get("members"):
        params["ensemble"] = len(members)
    if pins := [*job.revisions.values(), *downloaded(job.corpus.featurizer)]:
        tags["pretrained"] = " ".join(pins)
    if job.corpus.warnings:
        tags["warnings"] = "\n".join(job.corpus.warnings)
    return params | {"corpus": job.corpus.name, "precision": job.precision} | job.config.values(), tags


def has_own_decoding(job: Job) -> bool:
    """Return whether the job decodes otherwise than its epochs were scored, which is always with the defaults."""
    return job.config != job.config.with_default_decoding()


def _version_tags(packages: Mapping[str, str]) -> dict[str, str]:
    return {f"version.{package}": version for package, version in packages.items()}


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in values.items()}


def metric_name(part: outcomes.Part, metric: str) -> str:
    """Return the name under which a metric of this part of the corpus is logged."""
    return f"dev_{metric}_epoch_picked_on_other_half" if part == "crossed" else f"{part}_{metric}"


class Run:
    """An entry in MLflow. Its methods put writes in the outbox, and return at once."""

    def __init__(self, tracker: Tracker, address: Address, job: Job | None = None) -> None:
        self.tracker = tracker
        self.client = tracker.client
        self.address = address
        self.job = job

    @cached_property
    def id(self) -> str:
        """The run's id. This waits for MLflow, which assigns it, so read it when the work is done."""
        from mlflow.exceptions import MlflowException

        self.tracker.flush()
        try:
            return self.tracker.delivery.id_of(self.address)
        except (Refused, MlflowException) as error:
            raise RunFailed("MLflow no longer gives the run. Repeat the command; nothing is trained again.") from error

    def child(self, name: str, job: Job, kind: str = "run") -> "Run":
        """Open the run of `job` under this one. The same name and job give the same run."""
        return self.tracker._open([*self.address, [name, job.key, job.config.key_values()]], name, kind, self, job)

    def _write(self, **content: Any) -> None:
        self.tracker.outbox.put(Write(self.address, **content))

    def log_params(self, values: Mapping[str, Any]) -> None:
        """Log parameters, which MLflow never lets change."""
        self._write(params=_texts(values))

    def set_tags(self, tags: Mapping[str, str]) -> None:
        """Set or replace tags."""
        self._write(tags=dict(tags))

    def log_metrics(self, values: Mapping[str, float], prefix: str = "") -> None:
        """Log values that belong to no epoch, each under `prefix` and its name."""
        if values:
            self._write(metrics=[(prefix + key, float(value), 0) for key, value in values.items()])

    def withdraw(self, *names: str) -> None:
        """Take back the tags, metrics and files of these names, if an earlier command left them on the run."""
        if names:
            self._write(withdraws=list(names))

    def log_epochs(self, epochs: Sequence[Epoch], metric: str) -> None:
        """Log the learning curves. Epochs that the run already has are passed over."""
        curve_name = f"epoch_dev_{metric}"
        if self.job and has_own_decoding(self.job):
            curve_name += "_with_default_decoding"
        for start in range(0, len(epochs), EPOCHS_PER_WRITE):
            points = []
            for epoch in epochs[start : start + EPOCHS_PER_WRITE]:
                values = {
                    "epoch": epoch.number,
                    "train_loss": epoch.loss,
                    curve_name: epoch.score,
                    "epoch_seconds": epoch.seconds,
                    "best_epoch": epoch.best_number,
                }
                points += [(key, float(value), epoch.number) for key, value in values.items() if value is not None]
            self._write(metrics=points)

    def log_outcome(self, outcome: Outcome, part: outcomes.Part) -> None:
        """Log a job that ran elsewhere, and end the run."""
        self.log_epochs(outcome.history, outcome.job.metric)
        if outcome.error is None:
            scores = outcomes.results(outcome.job, part).metrics()
            self.log_metrics({metric_name(part, name): value for name, value in scores.items()})
        self.end("failed" if outcome.error else "complete", outcome.error)

    def log_report(self, summary: dict[str, Any], split: str) -> None:
        """Log a split's metrics, report and plots. `summary` is what `evaluation.report.report` returns."""
        from cohlab.platform.reports.length_plots import length_figures

        self.log_metrics(summary["metrics"], f"{split}_")
        self.log_metrics(summary["weighted"] or {}, f"{split}_weighted_")
        if self.job:
            metric, count = self.job.metric, summary["documents"]
            score = summary["metrics"][metric]
            low, high = summary["intervals"][metric]
            self.set_tags({"result": f"{split} {metric} {score:.3f} [{low:.3f}, {high:.3f}] on {count:,} documents"})
        self.log_dict(summary, f"{split}/report.json")
        for name, figure in length_figures(summary["by_length"], split):
            self.log_figure(figure, f"{split}/{name}")

    def _artifact(self, name: str, make: Callable[[Path], object], **content: Any) -> None:
        """Log the file or folder that `make` writes. `content` holds more fields of the same `Write`."""

        def fill(folder: Path) -> None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            make(folder / name)

        self.tracker.outbox.put(Write(self.address, **content), fill)

    def log_dict(self, content: dict[str, Any], name: str) -> None:
        """Log a JSON file."""
        self._artifact(name, lambda target: write_json(target, content))

    def log_text(self, text: str, name: str) -> None:
        """Log a text file."""
        self._artifact(name, lambda target: target.write_bytes(text.encode()))

    def log_parquet(self, table: pa.Table, name: str) -> None:
        """Log a table as a Parquet file."""
        self._artifact(name, lambda target: pq.write_table(table, target))

    def log_pages(self, files: Mapping[str, bytes], overview: str) -> None:
        """Log a report's files by name, and the Markdown of the Overview. Both may hold the links of `page_links`."""

        def write_files(folder: Path) -> None:
            for name, content in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)

        self._artifact("", write_files, tags={OVERVIEW: overview, "cohlab.opens": REPORT}, has_pages=True)

    def log_figure(self, figure: "Figure", name: str) -> None:
        """Log a figure, in the format that its name ends in."""
        self._artifact(name, lambda target: figure.savefig(target, dpi=110))

    def log_model(self, job: Job, save_predictor: Callable[[Job, Path], None]) -> None:
        """Log a trained job's settings and its model, whose files `save_predictor` writes."""
        from cohlab.platform.tracking.saved_models import save_model

        as_given = {"model": job.model, "config": job.config.values(), "lineage": job.corpus.lineage}
        self.log_dict(job.identity | as_given | {"versions": training_versions(job)}, "config.json")
        self._artifact("model", lambda target: save_model(job, target, save_predictor), tags={"cohlab.model": "model"})

    def point_to(self, winner: "Run") -> None:
        """Let this run's id stand for `winner`'s model."""
        self._write(links={"winner": winner.address})

    def set_alias(self, alias: str | None) -> None:
        """Have `Tracker.open_job` give this complete run for `alias`, which was not known when the run opened."""
        if alias:
            self.set_tags({ALIAS: digest(alias)})

    def name_best(self, best: "Run") -> None:
        """Name the run that did best. If it holds a model, the list of results shows that."""
        self._write(links={"best_run": best.address})

    def end(self, state: str, why: str | None = None) -> None:
        """End the run in a state of `delivery.STATUSES`. `why` is shown in its tag `reason`."""
        if self.job and state == "complete" and outcomes.versions(self.job):  # it may have been trained since it opened
            self.set_tags(_version_tags(training_versions(self.job)))
        self._write(ends=state, tags={"reason": why} if why else {})
        self.tracker.running.pop(digest(self.address), None)
