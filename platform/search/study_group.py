"""Run several studies at once, so that no core idles between them. `tune` has a group of one."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Self

from cohlab.platform.config.progress import Progress, Update, no_progress
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import keeping_ray, ray_session
from cohlab.platform.search.logged_jobs import run_and_log
from cohlab.platform.search.search import Search
from cohlab.platform.search.study import Study
from cohlab.platform.store.storage import home, naming_a_full_disk
from cohlab.platform.tracking.tracker import Run, Tracker


class StudyGroup:
    """Takes studies as far as their winners. Each gets the trials and the winner that it would get alone.

    A study that cannot have a winner gets a `failure`, and the others go on. A failure of the storage is raised.
    """

    def __init__(self, studies: list[Study], resources: Resources, progress: Progress) -> None:
        self.studies = studies
        self._resources = resources
        self._progress = progress

    @classmethod
    @contextmanager
    def open(
        cls,
        searches: Sequence[Search],
        resources: Resources,
        tracker: Tracker,
        progress: Progress = no_progress,
        under: Run | None = None,
    ) -> Iterator[Self]:
        """Open a study for each search, as `Study.open` does. Their names must differ."""
        resources = resources.for_jobs(search.template for search in searches)
        with keeping_ray(), naming_a_full_disk(home()), ExitStack() as stack:
            studies = [
                stack.enter_context(Study.open(search, resources, tracker, progress, under)) for search in searches
            ]
            yield cls(studies, resources, progress)

    def run_trials(self) -> None:
        """Run all the studies' trials in one Ray Tune run, until each has used its budget or met a stopping rule."""
        for study in self.studies:
            study.prepare_trials()
        if unfinished := [study for study in self.studies if study.history.remaining]:
            with ray_session():
                for study in unfinished:
                    study.train_base()
                self._run_remaining_trials(_not_failed(unfinished))
        for study in self.studies:
            study.end_trials()

    def select_winners(self) -> None:
        """Run all the studies' finalists in one batch of jobs, and store each study's winner."""
        jobs = [job for study in _not_failed(self.studies) for job in study.choose_finalists()]
        errors = {}
        if jobs:
            with self._progress("finalists' job") as update:
                errors = run_and_log(jobs, self._resources, "dev", update)
        for study in _not_failed(self.studies):
            study.select_winner(errors)

    def only_study(self) -> Study:
        """Return the study of a group of one, or raise its failure."""
        (study,) = self.studies
        if study.failure:
            raise study.failure
        return study

    def _run_remaining_trials(self, studies: Sequence[Study]) -> None:
        from cohlab.platform.search import tuner  # Ray Tune loads only if there are trials to run

        with self._progress("trial") as update:
            joint_progress = _JointProgress(studies, update)
            running = [study.running_trials(partial(joint_progress.update, study)) for study in studies]
            tuner.run_trials(running, self._resources)
        for study, trials in zip(studies, running, strict=True):
            study.stop_reason = trials.stop_reason


def _not_failed(studies: Sequence[Study]) -> list[Study]:
    return [study for study in studies if not study.failure]


class _JointProgress:
    """Shows the trials of several studies as one count, with the details of the study that reported last."""

    def __init__(self, studies: Sequence[Study], update: Update) -> None:
        self._update = update
        self._done = {study: len(study.trials) for study in studies}
        self._totals: dict[Study, int | None] = {}
        for study in studies:
            settings = study.search.settings
            self._totals[study] = None if settings.is_open_ended else len(study.trials) + study.history.remaining

    def update(self, study: Study, done: int, total: int | None, detail: str) -> None:
        """Take one study's progress, and show that of all."""
        self._done[study], self._totals[study] = done, total
        known_totals = [total for total in self._totals.values() if total is not None]
        joint_total = sum(known_totals) if len(known_totals) == len(self._totals) else None
        if len(self._done) > 1:
            detail = f"{study.name}: {detail}"
        self._update(sum(self._done.values()), joint_total, detail)
