"""Gather what a paper's appendix says of a study: its corpus, ranges, trials, compute, hardware and versions."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from cohlab.models.errors import UserError
from cohlab.platform.config.grammar import Choice, format_value
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.execution.hardware import hardware
from cohlab.platform.reports.appendix import Appendix, CorpusSize, Tuning
from cohlab.platform.search.keys import changed_values
from cohlab.platform.search.sampler import RANDOM_TRIALS
from cohlab.platform.search.space import Dimension
from cohlab.platform.search.study import Study
from cohlab.platform.search.trials import is_exhaustive
from cohlab.platform.store.damage import Damaged
from cohlab.platform.tracking.provenance import training_versions
from cohlab.platform.training import costs, outcomes
from cohlab.platform.training.job import Job

SECONDS_PER_HOUR = 3600


def study_appendix(study: Study, later_jobs: Sequence[Job], seeds: int) -> Appendix:
    """Return the appendix of one study. `tuning_of_study` explains the arguments."""
    tuning = tuning_of_study(study, later_jobs, seeds)
    corpus = study.winner.corpus
    return Appendix([corpus_size(corpus, corpus.name)], [tuning], hardware(), versions_of([study.winner, *later_jobs]))


def tuning_of_study(study: Study, later_jobs: Sequence[Job], seeds: int) -> Tuning:
    """Describe a study that has a winner. `seeds` is the number behind its reported score.

    The hours count its trials and finalists, and the `later_jobs`, which were trained once the winner was chosen.
    The first of those was tested. After a cross-validation its epochs are those that the folds chose.
    """
    search, trials = study.search, study.trials
    jobs = [*search_jobs(study), *later_jobs]
    tested = later_jobs[0].config.values()
    return replace(
        tuning_without_search(study.winner, jobs, seeds),
        ranges={field: _range(dimension) for field, dimension in search.space.dimensions.items()},
        chosen=changed_values(later_jobs[0].config) | {field: tested[field] for field in study.ranked[0].params},
        scores=[search.goal.score(trial) for trial in trials if trial.state == "complete"],
        pruned_scores=[trial.pruned_score for trial in trials if trial.pruned_score is not None],
        failed=study.history.counts()["failed"],
        sampler=_sampler(study),
    )


def tuning_without_search(job: Job, trained_jobs: Sequence[Job], seeds: int) -> Tuning:
    """Describe a job whose settings were taken as given. The hours are those of the epochs of `trained_jobs`."""
    core_hours, gpu_hours = training_hours(trained_jobs)
    held_out = "folds" if job.folds else "dev"
    return Tuning(
        system=model_name(job),
        corpus=job.corpus.name,
        model=model_name(job),
        objective=f"{held_out} {job.metric}",
        chosen=changed_values(job.config),
        seeds=seeds,
        parameters=round(costs.measure(job, "parameters", torch.device("cpu"))),
        core_hours=core_hours,
        gpu_hours=gpu_hours,
    )


def model_name(job: Job) -> str:
    """Return the name of a job's model, without the folder of a user's file."""
    return Path(job.model).name


def corpus_size(corpus: Corpus, name: str) -> CorpusSize:
    """Return a corpus's numbers of documents, sentences and words."""
    manifest = corpus.manifest
    if corpus.trains_on_other_texts:  # whose sentences are not this corpus's
        return CorpusSize(f"{name} (train: {manifest['train_from']})", dict(manifest["documents"]))
    return CorpusSize(name, dict(manifest["documents"]), manifest.get("sentences"), manifest.get("vocabulary"))


def versions_of(jobs: Iterable[Job]) -> dict[str, str]:
    """Return the version of each package that trained the jobs. Where they differ, all are given."""
    seen: dict[str, list[str]] = {}
    for job in jobs:
        for package, version in training_versions(job).items():
            seen.setdefault(package, []).append(version)
    return {package: ", ".join(dict.fromkeys(versions)) for package, versions in seen.items()}


def search_jobs(study: Study) -> list[Job]:
    """Return the jobs of a study's trials and finalists."""
    search = study.search
    jobs = []
    for trial in study.trials:
        with suppress(UserError):  # the model refused the trial's values, so it had no job
            jobs.append(search.trial_job(trial.params))
    for finalist in search.finalists(search.goal.ranked(study.trials)).values():
        jobs += search.finalist_jobs(finalist)
    return jobs


def training_hours(jobs: Sequence[Job]) -> tuple[float | None, float | None]:
    """Return the core hours and GPU hours of the jobs' epochs and their bases', by what each epoch had when it ran.

    A training that several jobs share counts once. The hours are None if an epoch did not record what it had.
    """
    bases = [job.base for job in jobs if job.base]
    core_hours = gpu_hours = 0.0
    for job in {job.key: job for job in [*jobs, *bases]}.values():
        with suppress(Damaged):  # the record of a beaten trial is not worth failing a finished study for
            for epoch in outcomes.history(job):
                if epoch.cores is None or epoch.gpus is None:
                    return None, None
                core_hours += epoch.cores * epoch.seconds / SECONDS_PER_HOUR
                gpu_hours += epoch.gpus * epoch.seconds / SECONDS_PER_HOUR
    return core_hours, gpu_hours


def _sampler(study: Study) -> str:
    """Return how the trials were really chosen. TPE draws at random until it has enough results to go by."""
    search = study.search
    if is_exhaustive(search.space, search.settings):
        return "grid"
    if study.trials[-1].number < RANDOM_TRIALS + study.lag:
        return "random"
    return search.settings.sampler


def _range(dimension: Dimension) -> str:
    """Describe a searched field's values in words, such as "0.001 to 0.1, log scale, if encoder is cnn"."""
    sweep = dimension.sweep
    if isinstance(sweep, Choice):
        words = [format_value(value) for value in sweep.values]
    else:
        words = [f"{sweep.low:g} to {sweep.high:g}"]
        if sweep.log:
            words.append("log scale")
    for field, values in dimension.when.items():
        if field != "metric":
            words.append(f"if {field} is {' or '.join(map(format_value, values))}")
    return ", ".join(words)
