"""Train a chosen configuration, score it on test, and log it as a model that can be used."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median_high
from typing import Any

from cohlab.models.base import GradientConfig
from cohlab.platform.evaluation.agreement import agreement_warnings
from cohlab.platform.evaluation.report import report
from cohlab.platform.evaluation.tasks import Diverged
from cohlab.platform.execution.jobs import Watch, run_jobs
from cohlab.platform.execution.resources import Resources
from cohlab.platform.store.failure import RunFailed, is_out_of_memory
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.trained.predictor import save_predictor
from cohlab.platform.training import outcomes
from cohlab.platform.training.ensembles import EnsembleJob
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch
from cohlab.platform.training.outcomes import Outcome


@dataclass(frozen=True)
class FinalModel:
    """The model that `train` or `tune` ends with, and its scores."""

    run: Run
    job: Job
    dev: dict[str, float]  # after a cross-validation, on the held-out folds
    test: dict[str, Any]  # as `evaluation.report.report` returns it

    @property
    def warnings(self) -> list[str]:
        """The corpus's warnings, those of judged test texts, and a note if fine-tuning left the model as it was."""
        warnings = list(self.job.corpus.warnings)
        warnings += agreement_warnings(outcomes.results(self.job, "test"))
        jobs = self.job.members if isinstance(self.job, EnsembleJob) else [self.job]
        if self.job.corpus.lineage and all(_keeps_first_weights(job) for job in jobs):
            warnings.append("No epoch of fine-tuning beat the model of init= on dev, so its weights are kept.")
        return warnings

    def json_keys(self) -> dict[str, Any]:
        """Return the JSON keys that `train` and `tune` share."""
        return {
            "run": self.run.id,
            "params": self.job.config.values(),
            "dev": self.dev,
            "test": self.test["metrics"],
            "test_report": self.test,
            "warnings": self.warnings,
        }


def _keeps_first_weights(job: Job) -> bool:
    takes_no_steps = isinstance(job.config, GradientConfig) and job.config.epochs == 0
    return takes_no_steps or outcomes.history(job)[-1].best_number == 0


def _ignore_epoch(job: Job, epoch: Epoch) -> None:
    pass


def train_final_model(
    chosen: Job,
    resources: Resources,
    data_settings: dict[str, Any],
    open_run: Callable[[Job], Run],
    watch: Watch = _ignore_epoch,
    seeds: int = 1,
) -> FinalModel:
    """Train the job unless it is stored, score it on test, and log the model to the run that `open_run` gives.

    A cross-validation has no single model, so it is followed by one training on all of train (see `job_after_folds`).
    `data_settings` are logged with the model, so that `evaluate` can find its corpus again.
    """
    job = job_after_folds(chosen, resources, seeds, watch)
    run = open_run(job)
    if isinstance(job, EnsembleJob):
        _train_members(job, resources, run, watch)

    def log_epoch(job: Job, epoch: Epoch) -> None:
        run.log_epochs([epoch], job.metric)
        watch(job, epoch)

    parts: list[outcomes.Part] = ["test"] if chosen.folds else ["dev", "test"]
    (outcome,) = run_jobs([job], resources, parts, weights=True, watch=log_epoch)
    _raise_if_failed(outcome)

    dev_scores = outcomes.results(chosen, "dev").metrics()
    test_results = outcomes.results(job, "test")
    test_report = report(test_results)
    run.log_metrics(dev_scores, "dev_")
    run.log_report(test_report, "test")
    run.log_parquet(test_results.table, "test/documents.parquet")
    run.log_dict(data_settings, "data.json")
    run.log_model(job, save_predictor)
    run.end("complete")
    return FinalModel(run, job, dev_scores, test_report)


def job_after_folds(job: Job, resources: Resources, seeds: int, watch: Watch = _ignore_epoch) -> Job:
    """Run a cross-validation on `seeds` seeds, and return the job that trains on all of train for its best epochs.

    A job without folds is returned as it is.
    """
    if not job.folds:
        return job
    best_epochs = []
    for seed_job in job.seeded(seeds):
        (outcome,) = run_jobs([seed_job], resources, ["dev"], holder=None, watch=watch)
        _raise_if_failed(outcome)
        best_epochs.append(outcome.history[-1].best_number)
    return job.on_all_of_train(median_high(best_epochs))


def _train_members(ensemble: EnsembleJob, resources: Resources, run: Run, watch: Watch) -> None:
    for outcome in run_jobs(ensemble.members, resources, ["dev"], weights=True, watch=watch):
        run.child(f"seed {outcome.job.seed}", outcome.job).log_outcome(outcome, "dev")
        _raise_if_failed(outcome)
    ensemble.join()


def _raise_if_failed(outcome: Outcome) -> None:
    error = outcome.failure
    if isinstance(error, Diverged):
        raise RunFailed(f"Training diverged: {error}. Try a lower model.learning_rate.") from error
    if error and is_out_of_memory(error):
        raise RunFailed("Training ran out of memory. Try a lower model.batch_size, or a smaller model.") from error
    if error:
        raise error
