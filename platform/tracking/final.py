"""Take a chosen configuration to its end: trained, scored on test, and logged as a usable model."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cohlab.platform.evaluation.report import report
from cohlab.platform.evaluation.scoring import Diverged
from cohlab.platform.runtime.failure import RunFailed, is_out_of_memory
from cohlab.platform.runtime.storage import copy_from
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training import execution, runs
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch
from cohlab.platform.training.resources import Resources


@dataclass(frozen=True)
class Final:
    run: Run
    job: Job
    dev: dict[str, float]  # on the held-out folds, after a cross-validation
    test: dict[str, Any]  # see evaluation.report


def finalize(
    job: Job,
    resources: Resources,
    data: dict[str, Any],
    open_run: Callable[[Job], Run],
    watch: Callable[[Job, Epoch], None] = lambda job, epoch: None,
) -> Final:
    """`data` holds the `data.*` settings, kept so that `evaluate` can find the corpus again."""
    try:
        return _finalize(job, resources, data, open_run, watch)
    except Diverged as error:
        raise RunFailed(f"Training diverged: {error}. Try a lower model.learning_rate.") from error
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise RunFailed("Training ran out of memory. Try a lower model.batch_size, or a smaller model.") from error


def _finalize(
    job: Job,
    resources: Resources,
    data: dict[str, Any],
    open_run: Callable[[Job], Run],
    watch: Callable[[Job, Epoch], None],
) -> Final:
    chosen = job
    if job.folds:
        with closing(execution.follow(job, resources, ["dev"], weights=False)) as epochs:
            for epoch in epochs:
                watch(job, epoch)
        job = job.on_all_of_train(runs.history(job)[-1].best_number)
    run = open_run(job)
    with closing(execution.follow(job, resources, ["test"] if chosen.folds else ["dev", "test"])) as epochs:
        for epoch in epochs:
            run.log_epochs([epoch], job.metric)
            watch(job, epoch)
    dev, test = runs.results(chosen, "dev").metrics(), report(runs.results(job, "test"))
    run.log_metrics(dev, "dev_")
    run.log_report(test, "test")
    with TemporaryDirectory() as scratch:
        copy_from(runs.results_path(job, "test"), copy := Path(scratch, "documents.parquet"))
        run.log_file(copy, "test/documents.parquet")
    run.log_dict(data, "data.json")
    run.log_model(job)
    run.end("complete")
    return Final(run, job, dev, test)
