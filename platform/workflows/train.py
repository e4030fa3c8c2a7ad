"""The `train` command."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from cohlab.platform.execution.progress import Update
from cohlab.platform.reports.summaries import score_records
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.training.ensembles import EnsembleJob
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch
from cohlab.platform.workflows import setup
from cohlab.platform.workflows.finishing import finalize
from cohlab.platform.workflows.repeating import Recorded
from cohlab.platform.workflows.requests import Request
from cohlab.platform.workflows.results import Result
from cohlab.platform.workflows.settings import RepeatSettings


@dataclass(frozen=True, kw_only=True, repr=False)
class TrainResult(Result):
    """The rows are the metrics."""

    run: str
    params: dict[str, Any]
    dev: dict[str, float]
    test: dict[str, float]
    test_report: dict[str, Any]
    warnings: list[str]


def train(request: Request[RepeatSettings]) -> TrainResult:
    recorded = Recorded.read(request.settings.config) if request.settings.config else None
    request = recorded.under(request) if recorded else request
    request, start = setup.started(request)
    settings, config = request.settings, setup.config_for(request, start)
    resources = setup.resources_for(settings, alone=settings.ensemble == 1)
    data = setup.TrainingData.prepared(request.data, start)
    job = data.job(settings.model, config, settings)
    warnings = recorded.check(job.corpus, data.settings) if recorded else []
    with Tracker.session() as tracker, request.progress("epoch") as update:
        if settings.ensemble > 1:
            job = EnsembleJob.of(job, settings.ensemble)
        tested = finalize(job, resources, data.settings, tracker.open_job, partial(_show_epoch, update))
    records = score_records("test", tested.test, tested.dev)
    keys = tested.keys() | {"warnings": tested.keys()["warnings"] + warnings}
    return TrainResult(**keys, blocks=tested.blocks(settings.folds, tested.run), records=records)


def _show_epoch(update: Update, job: Job, epoch: Epoch) -> None:
    loss = "" if epoch.loss is None else f"loss {epoch.loss:.4f}, "
    update(epoch.number, job.epochs, f"{loss}{'folds' if job.folds else 'dev'} {job.metric} {epoch.score:.3f}")
