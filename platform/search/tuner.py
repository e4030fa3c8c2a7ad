"""Run the trials of one or more studies with Ray Tune.

Tune's own OptunaSearch, ASHA and MLflow callback each keep state that a restart loses or repeats. The adapters here
keep none: Tune places the trials, and leaves every decision to each study's `RunningTrials`.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from cohlab.platform.execution import placement
from cohlab.platform.execution.gpu_sharing import Sharing
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.retries import gave_up
from cohlab.platform.search.running_trials import RunningTrials
from cohlab.platform.search.trial_actor import TrialActor
from cohlab.platform.store.failure import StorageFailed

TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Ctrl-C ends the command; the study resumes from its record
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner even at verbose=0
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",  # the study tells of a trial that fails
}


def run_trials(studies: Sequence[RunningTrials], resources: Resources) -> None:
    """Run trials until none of the studies has more. Ray must be running."""
    placement.slots(resources)  # refuses what can never fit, and tells of a wait
    if any(study.search.goal.cost in ("order_ms", "train_seconds") for study in studies):
        resources = replace(resources, shares=False)  # a neighbour on the GPU would add to these costs
    gpu_sharing = Sharing(resources, placement.capacity(), sum(study.history.remaining for study in studies))
    while any(study.has_more for study in studies):  # again if a trial is to be retried after the last one started
        _run_tune(studies, gpu_sharing)


def _run_tune(studies: Sequence[RunningTrials], gpu_sharing: Sharing) -> None:
    resources = gpu_sharing.densest
    searcher = _Searcher(studies, gpu_sharing)
    scheduler = _Scheduler(searcher.study_of)
    most_at_once = searcher.most_at_once(resources)
    with (
        patch.dict(os.environ, TUNE_ENVIRONMENT, TUNE_MAX_PENDING_TRIALS_PG=str(most_at_once)),
        TemporaryDirectory(prefix="cohlab-tune-") as scratch,
        scheduler.ending_actors_on_interrupt(),
        _unwrapping_errors(),
    ):
        tune.run(
            TrialActor,
            search_alg=searcher,
            scheduler=scheduler,
            callbacks=[_Callback(searcher, scheduler, gpu_sharing)],
            num_samples=-1,
            max_concurrent_trials=most_at_once,
            reuse_actors=True,
            max_failures=resources.restarts,
            raise_on_failed_trial=False,
            storage_path=scratch,
            trial_dirname_creator=lambda trial: trial.trial_id,
            verbose=0,
            progress_reporter=tune.CLIReporter(),  # silent; in a notebook the default would clear the cell's output
        )


@contextmanager
def _unwrapping_errors() -> Iterator[None]:
    """Raise an adapter's own error, which Tune replaces by the text of its traceback."""
    try:
        yield
    except tune.TuneError as error:
        cause: BaseException = error
        while isinstance(cause, tune.TuneError) and cause.__context__:
            cause = cause.__context__
        raise cause from cause.__cause__


class _Searcher(Searcher):
    """Gives Tune the next trial's job."""

    def __init__(self, studies: Sequence[RunningTrials], gpu_sharing: Sharing) -> None:
        super().__init__()
        self.studies = studies
        self.gpu_sharing = gpu_sharing
        self.study_of: dict[str, RunningTrials] = {}  # by Tune's id of a trial
        self.live: dict[str, Resources] = {}  # what each trial that Tune has is to get

    @property
    def has_more(self) -> bool:
        """Whether any study may yet have a trial to start."""
        return any(study.has_more for study in self.studies)

    def most_at_once(self, resources: Resources) -> int:
        """Return how many trials Tune may have at a time."""
        slots = resources.slots(self.gpu_sharing.capacity)
        if resources.workers > 1:  # Tune does not know of Ray Train's workers, so it must start no more than fit
            return slots
        return slots + 1  # so that a trial is always waiting for the next free actor

    def suggest(self, trial_id: str) -> Any:
        """Return the next trial's config for `TrialActor`, or None if Tune is to ask again later."""
        resources = self.gpu_sharing.resources
        limit = self.most_at_once(resources)
        if self.gpu_sharing.is_measuring:  # before the first measure, the spare trial would wait for a whole GPU
            limit -= 1
        if len(self.live) >= limit:
            return None
        # The studies advance together, so that the last one does not run alone with its lag as the limit.
        for study in sorted(self.studies, key=lambda study: (study.actor_count, -study.history.remaining)):
            if job := study.start(trial_id):
                self.study_of[trial_id] = study
                self.live[trial_id] = resources
                return {"job": job, "resources": study.within_time(trial_id, resources), "cost": study.search.goal.cost}
        return None if self.has_more else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Make room for another trial."""
        self.live.pop(trial_id, None)

    def get_state(self) -> dict[str, Any]:
        """Return no state: the stored study has it all."""
        return {}

    def save(self, checkpoint_path: str) -> None:
        """Write the file that Tune expects, with nothing in it."""
        Path(checkpoint_path).write_bytes(b"")


class _Scheduler(FIFOScheduler):
    """Passes on each trial's epochs, and stops the trial if it is pruned."""

    def __init__(self, study_of: dict[str, RunningTrials]) -> None:
        super().__init__()
        self.study_of = study_of
        self.controller: Any = None
        self._kept: tuple[tune.PlacementGroupFactory | None, int] = (None, 0)  # the idle actors' size and number

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        """Note Tune's controller. It is private, but nothing public can keep or end its actors."""
        self.controller = tune_controller._tune_controller

    def keep_idle_actors(self, resources: Resources, count: int) -> None:
        """Have Tune keep this many idle actors of this size, in place of those that it kept before.

        It would end them whenever the next trial waits for an earlier one, and a new actor takes seconds to start.
        """
        if self.controller:
            self.controller._actor_cache.decrease_max(*self._kept)
            self._kept = TrialActor.default_resource_request({"resources": resources}), count
            self.controller._actor_cache.increase_max(*self._kept)

    @contextmanager
    def ending_actors_on_interrupt(self) -> Iterator[None]:
        """End the actors after Ctrl-C. Tune leaves them alive, and a notebook's next search would wait for cores."""
        try:
            yield
        except KeyboardInterrupt:
            if self.controller:
                self.controller._actor_manager.cleanup()
            raise

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        """Return whether the trial goes on after these epochs."""
        if self.study_of[trial.trial_id].report(trial.trial_id, result["epochs"]):
            return self.CONTINUE
        if actor := trial.temporary_state.ray_actor:
            actor.cleanup.remote()  # an idle actor would keep the job's lock from its twins
        return self.STOP


class _Callback(tune.Callback):
    """Passes on how each trial ended, and watches the cluster's nodes."""

    def __init__(self, searcher: _Searcher, scheduler: _Scheduler, gpu_sharing: Sharing) -> None:
        self.searcher = searcher
        self.scheduler = scheduler
        self.gpu_sharing = gpu_sharing
        self.node_watch = placement.NodeWatch(gpu_sharing.resources)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        """Look at the nodes, and at which idle actors are worth keeping, once in each round of Tune's loop."""
        self.node_watch.look()
        searcher, resources = self.searcher, self.gpu_sharing.resources
        # An idle actor must not hold the part of a GPU that a trial of another size waits for.
        are_needed = searcher.has_more and all(size == resources for size in searcher.live.values())
        self.scheduler.keep_idle_actors(resources, searcher.most_at_once(resources) if are_needed else 0)

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: Any, **info: Any) -> None:
        """End a trial at its last result.

        `on_trial_complete` would not do: Tune counts an error there, such as a full disk's, as a death of the trial.
        """
        if "storage_error" in result:  # the trial stays open, for when the study goes on
            raise StorageFailed(result["storage_error"])
        self.gpu_sharing.measured(result.get("gpu_share"))
        study = self.searcher.study_of[trial.trial_id]
        if result.get("lacked_memory") and self.gpu_sharing.ran_out(trial.config["resources"]):
            study.retry(trial.trial_id)
        elif "cut_short" in result:
            study.cut_short(trial.trial_id, result["cut_short"])
        elif result["done"]:
            study.end(trial.trial_id, result["epochs"], dict(result.get("scores", ())), result.get("error"))

    def on_trial_recover(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        """Give a trial its try back if its actor had grown, and only made way for a fresh one."""
        if "exit_actor" in _last_failure(trial):
            trial.run_metadata.num_failures -= 1

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        """Fail a trial whose process has died too often, with the last entry of Tune's log of its failures."""
        study = self.searcher.study_of[trial.trial_id]
        if trial.should_recover():  # it was given an idle actor that had died, and then Tune does not restart it
            study.retry(trial.trial_id)
            return
        last_entry = _last_failure(trial)
        last_failure = " ".join(last_entry.splitlines()[1:])  # its first line holds only a count and a time
        study.end(trial.trial_id, [], {}, str(gave_up(trial.max_failures, last_failure)))


def _last_failure(trial: Trial) -> str:
    """Return the last entry of Tune's log of the trial's failures."""
    log = Path(trial.error_file).read_text(encoding="utf-8") if trial.error_file else ""
    return log.rpartition("Failure # ")[2]
