"""Take a chosen configuration to its end: trained, scored on test, and logged as a usable model."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median_high
from typing import Any

from cohlab.platform.evaluation.report import report
from cohlab.platform.evaluation.scoring import Diverged
from cohlab.platform.execution.jobs import Watch, run_jobs
from cohlab.platform.execution.resources import Resources
from cohlab.platform.reports import summaries
from cohlab.platform.reports.tables import Block
from cohlab.platform.store.failure import RunFailed, is_out_of_memory
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training import outcomes
from cohlab.platform.training.ensembles import EnsembleJob
from cohlab.platform.training.inventory import USER
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch


@dataclass(frozen=True)
class TestedModel:
    run: Run
    job: Job
    dev: dict[str, float]  # on the held-out folds, after a cross-validation
    test: dict[str, Any]  # see evaluation.report

    @property
    def warnings(self) -> list[str]:
        """Those of the corpus, and whether a fine-tuning left the model as it was."""
        warnings = list(self.job.corpus.warnings)
        if self.job.corpus.lineage and self._keeps_first_weights():
            warnings.append("No epoch of fine-tuning beat the model of init= on dev, so its weights are kept.")
        return warnings

    def _keeps_first_weights(self) -> bool:
        trainings = self.job.members if isinstance(self.job, EnsembleJob) else [self.job]
        return all(job.epochs == 0 or outcomes.history(job)[-1].best_number == 0 for job in trainings)

    def keys(self) -> dict[str, Any]:
        """The JSON keys that `train` and `tune` share."""
        scores = {"dev": self.dev, "test": self.test["metrics"], "test_report": self.test}
        return {"run": self.run.id, "params": self.job.config.values(), **scores, "warnings": self.warnings}

    def blocks(self, folds: int | None, opens: Run) -> list[Block]:
        scores = summaries.scores("test", self.test, self.dev, f"{folds} folds" if folds else "dev")
        warnings = [f"Warning: {warning}" for warning in self.warnings]
        return [scores, *warnings, f"Run: {self.run.id}", f"Open the results: cohlab ui run={opens.id}"]


def finalize(
    chosen: Job,
    resources: Resources,
    data: dict[str, Any],
    open_run: Callable[[Job], Run],
    watch: Watch = lambda job, epoch: None,
    seeds: int = 1,
) -> TestedModel:
    """`data` holds the `data.*` settings, kept so that `evaluate` can find the corpus again."""
    job = after_folds(chosen, resources, seeds, watch)
    run = open_run(job)
    if isinstance(job, EnsembleJob):
        _train_members(job, resources, run, watch)

    def log(job: Job, epoch: Epoch) -> None:
        run.log_epochs([epoch], job.metric)
        watch(job, epoch)

    _succeeding(job, resources, ["test"] if chosen.folds else ["dev", "test"], True, log)
    documents = outcomes.results(job, "test")
    dev, test = outcomes.results(chosen, "dev").metrics(), report(documents)
    run.log_metrics(dev, "dev_")
    run.log_report(test, "test")
    run.log_parquet(documents.table, "test/documents.parquet")
    run.log_dict(data, "data.json")
    run.log_model(job)
    run.end("complete")
    return TestedModel(run, job, dev, test)


def _train_members(job: EnsembleJob, resources: Resources, run: Run, watch: Watch) -> None:
    for outcome in run_jobs(job.members, resources, ["dev"], weights=True, watch=watch):
        run.child(f"seed {outcome.job.seed}", outcome.job).log_outcome(outcome, "dev")
        _history(outcome)
    job.join()


def after_folds(job: Job, resources: Resources, seeds: int, watch: Watch = lambda job, epoch: None) -> Job:
    """The job itself; or for a cross-validation, one on all of train for as many epochs as its `seeds` found best."""
    if not job.folds:
        return job
    return job.on_all_of_train(
        median_high(_succeeding(each, resources, ["dev"], False, watch)[-1].best_number for each in job.seeded(seeds))
    )


def _succeeding(job: Job, resources: Resources, parts: list[outcomes.Part], weights: bool, watch: Watch) -> list[Epoch]:
    (outcome,) = run_jobs([job], resources, parts, weights=weights, holder=USER if weights else None, watch=watch)
    return _history(outcome)


def _history(outcome: outcomes.Outcome) -> list[Epoch]:
    if (error := outcome.failure) is None:
        return outcome.history
    if isinstance(error, Diverged):
        raise RunFailed(f"Training diverged: {error}. Try a lower model.learning_rate.") from error
    if is_out_of_memory(error):
        raise RunFailed("Training ran out of memory. Try a lower model.batch_size, or a smaller model.") from error
    raise error
