"""Run a study's trials with Ray Tune.

Tune's own OptunaSearch, ASHA and MLflow callback each keep state that a restart loses or repeats. The adapters here
keep none: Tune places the trials, and leaves every decision to `RunningTrials`.
"""

import os
from collections.abc import Iterator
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
from cohlab.platform.search.trial_actor import TrialActor
from cohlab.platform.search.trials import RunningTrials
from cohlab.platform.store.failure import StorageFailed

TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Ctrl-C ends the command; the study resumes from its record
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner even at verbose=0
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
}


def run_trials(running: RunningTrials, resources: Resources) -> None:
    """Run trials until `running` gives no more. Ray must be running."""
    placement.slots(resources)  # refuses what can never fit, and tells of a wait
    if running.search.goal.cost in ("order_ms", "train_seconds"):  # a neighbour on the GPU would add to these
        resources = replace(resources, shares=False)
    gpu_sharing = Sharing(resources, placement.capacity(), running.history.remaining)
    _run_tune(running, gpu_sharing)
    while running.to_retry:  # they lacked memory after Tune was told that no more trials would come
        _run_tune(running, gpu_sharing)


def _run_tune(running: RunningTrials, gpu_sharing: Sharing) -> None:
    resources = gpu_sharing.densest
    searcher = _Searcher(running, gpu_sharing)
    scheduler = _Scheduler(running)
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
            callbacks=[_Callback(running, gpu_sharing)],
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

    def __init__(self, running: RunningTrials, gpu_sharing: Sharing) -> None:
        super().__init__()
        self.running = running
        self.gpu_sharing = gpu_sharing
        self.live_ids: set[str] = set()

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
        if len(self.live_ids) >= limit:
            return None
        job = self.running.start(trial_id)
        if job is None:
            return Searcher.FINISHED
        self.live_ids.add(trial_id)
        return {"job": job, "resources": resources, "cost": self.running.search.goal.cost}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Make room for another trial."""
        self.live_ids.discard(trial_id)

    def get_state(self) -> dict[str, Any]:
        """Return no state: the stored study has it all."""
        return {}

    def save(self, checkpoint_path: str) -> None:
        """Write the file that Tune expects, with nothing in it."""
        Path(checkpoint_path).write_bytes(b"")


class _Scheduler(FIFOScheduler):
    """Passes on each trial's epochs, and stops the trial if it is pruned."""

    def __init__(self, running: RunningTrials) -> None:
        super().__init__()
        self.running = running
        self.actor_manager: Any = None

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        """Note Tune's manager of actors. It is private, but nothing public can end them."""
        self.actor_manager = tune_controller._tune_controller._actor_manager

    @contextmanager
    def ending_actors_on_interrupt(self) -> Iterator[None]:
        """End the actors after Ctrl-C. Tune leaves them alive, and a notebook's next search would wait for cores."""
        try:
            yield
        except KeyboardInterrupt:
            if self.actor_manager:
                self.actor_manager.cleanup()
            raise

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        """Return whether the trial goes on after these epochs."""
        goes_on = self.running.report(trial.trial_id, result["epochs"])
        return self.CONTINUE if goes_on else self.STOP


class _Callback(tune.Callback):
    """Passes on how each trial ended, and watches the cluster's nodes."""

    def __init__(self, running: RunningTrials, gpu_sharing: Sharing) -> None:
        self.running = running
        self.gpu_sharing = gpu_sharing
        self.node_watch = placement.NodeWatch(gpu_sharing.resources)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        """Look at the nodes once in each round of Tune's loop."""
        self.node_watch.look()

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: Any, **info: Any) -> None:
        """End a trial at its last result.

        `on_trial_complete` would not do: Tune counts an error there, such as a full disk's, as a death of the trial.
        """
        if "storage_error" in result:  # the trial stays open, for when the study goes on
            raise StorageFailed(result["storage_error"])
        self.gpu_sharing.measured(result.get("gpu_share"))
        if result.get("lacked_memory") and self.gpu_sharing.ran_out(trial.config["resources"]):
            self.running.to_retry.append(trial.trial_id)
        elif result["done"]:
            self.running.end(trial.trial_id, result["epochs"], dict(result.get("scores", ())), result.get("error"))

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        """Fail a trial whose process has died too often, with the last entry of Tune's log of its failures."""
        log = Path(trial.error_file).read_text(encoding="utf-8") if trial.error_file else ""
        last_entry = log.rpartition("Failure # ")[2]
        last_failure = " ".join(last_entry.splitlines()[1:])  # its first line holds only a count and a time
        self.running.end(trial.trial_id, [], {}, str(gave_up(trial.max_failures, last_failure)))
