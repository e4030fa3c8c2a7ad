"""The `train` command."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from cohlab.platform.config.command_settings import TrainCommandSettings
from cohlab.platform.config.progress import Update
from cohlab.platform.config.requests import Request
from cohlab.platform.reports import summaries
from cohlab.platform.reports.results import Result
from cohlab.platform.reports.tables import Block
from cohlab.platform.runtime.final_model import FinalModel, train_final_model
from cohlab.platform.runtime.runtime import Runtime, make_job
from cohlab.platform.tracking.repeats import repeat_key
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.trained.exported_config import ExportedConfig
from cohlab.platform.training.ensembles import EnsembleJob
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch


@dataclass(frozen=True, kw_only=True, repr=False)
class TrainResult(Result):
    """What `train` returns. Its frame has a row for each metric."""

    run: str
    params: dict[str, Any]
    dev: dict[str, float]
    test: dict[str, float]
    test_report: dict[str, Any]
    warnings: list[str]


def train(request: Request[TrainCommandSettings]) -> TrainResult:
    """Train one configuration, and score it on dev and test."""
    exported = ExportedConfig.read(request.settings.config) if request.settings.config else None
    if exported:  # config= repeats an exported model's training
        request = exported.fill_in(request)

    with Runtime.open(request, single_job=request.settings.ensemble == 1) as runtime:
        settings = runtime.settings
        job = make_job(settings.model, runtime.model_config(), runtime.data, settings)
        version_warnings = exported.check(job.corpus, runtime.data.settings) if exported else []
        if settings.ensemble > 1:
            job = EnsembleJob.of(job, settings.ensemble)
        tracker = runtime.tracker
        also_logged = [job.key, runtime.data.settings]  # with folds, `job` gives the dev scores but not the model

        def open_run(final_job: Job) -> Run:
            return tracker.open_job(final_job, repeat_key(final_job, also_logged))

        with runtime.progress("epoch") as update:
            model = train_final_model(
                job, runtime.resources, runtime.data.settings, open_run, partial(_show_epoch, update)
            )
        model.run.set_alias(repeat_key(model.job, also_logged))
        return _result(model, settings.folds, version_warnings)


def _show_epoch(update: Update, job: Job, epoch: Epoch) -> None:
    loss = "" if epoch.loss is None else f"loss {epoch.loss:.4f}, "
    held_out = "folds" if job.folds else "dev"
    update(epoch.number, job.epochs, f"{loss}{held_out} {job.metric} {epoch.score:.3f}")


def _result(model: FinalModel, folds: int | None, version_warnings: list[str]) -> TrainResult:
    blocks: list[Block] = [
        summaries.scores("test", model.test, model.dev, f"{folds} folds" if folds else "dev"),
        *(f"Warning: {warning}" for warning in model.warnings),
        f"Run: {model.run.id}",
        f"Open the results: cohlab ui run={model.run.id}",
    ]
    keys: dict[str, Any] = model.json_keys() | {"warnings": model.warnings + version_warnings}
    return TrainResult(**keys, blocks=blocks, records=summaries.score_records("test", model.test, model.dev))
