"""Drive `Trials` with Ray Tune.

Tune's own OptunaSearch, ASHA and MLflow callback each keep state that a restart loses or repeats.
These adapters keep none: Tune places the trials, and every decision is the stored study's.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.execution import class_cache
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from cohlab.platform.execution import placing
from cohlab.platform.execution.gpu_sharing import Sharing
from cohlab.platform.execution.machine import on_cluster
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.retries import gave_up
from cohlab.platform.search.trainable import TrialActor
from cohlab.platform.search.trials import Trials
from cohlab.platform.store.failure import StorageFailed

TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Ctrl-C ends the command; the study resumes from its record
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner even at verbose=0
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
}


class _Searcher(Searcher):
    def __init__(self, trials: Trials, sharing: Sharing) -> None:
        super().__init__()
        self.trials, self.sharing = trials, sharing
        self.live: set[str] = set()

    def at_once(self, resources: Resources) -> int:
        """One more than fits, so that a trial is always waiting for the next free actor.

        Tune does not know of Ray Train's workers, so with those it must start no more than fit.
        """
        return resources.slots(self.sharing.capacity) + (resources.workers == 1)

    def suggest(self, trial_id: str) -> Any:
        resources = self.sharing.resources
        # Before the first measure, the spare trial would be left waiting for a whole GPU.
        if len(self.live) >= self.at_once(resources) - self.sharing.is_measuring:
            return None
        if (job := self.trials.create(trial_id)) is None:
            return Searcher.FINISHED
        self.live.add(trial_id)
        return {"job": job, "resources": resources, "cost": self.trials.study.goal.cost}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.live.discard(trial_id)

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        with open(checkpoint_path, "wb"):
            pass


class _Scheduler(FIFOScheduler):
    def __init__(self, trials: Trials) -> None:
        super().__init__()
        self.trials = trials
        self.actors: Any = None

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self.actors = tune_controller._tune_controller._actor_manager

    @contextmanager
    def freeing_cores(self) -> Iterator[None]:
        """After Ctrl-C Tune leaves its actors alive, and a notebook's next search would wait for their cores."""
        try:
            yield
        except KeyboardInterrupt:
            if self.actors:
                self.actors.cleanup()
            raise

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        return self.CONTINUE if self.trials.progress(trial.trial_id, result["epochs"]) else self.STOP


class _Endings(tune.Callback):
    def __init__(self, trials: Trials, sharing: Sharing) -> None:
        self.trials, self.sharing, self.node_watch = trials, sharing, placing.NodeWatch(sharing.resources)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self.node_watch.look()

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: Any, **info: Any) -> None:
        """Not `on_trial_complete`: Tune counts an error there, such as a full disk's, as a death of the trial."""
        if "halt" in result:  # the trial stays open, for the resumed study
            raise StorageFailed(result["halt"])
        self.sharing.measured(result.get("share"))
        if result.get("lacked_memory") and self.sharing.ran_out(trial.config["resources"]):
            self.trials.put_back.append(trial.trial_id)
        elif result["done"]:
            self.trials.end(trial.trial_id, result["epochs"], dict(result.get("outcome", ())), result.get("error"))

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        failures = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
        last = " ".join(failures.rpartition("Failure # ")[2].splitlines()[1:])
        self.trials.end(trial.trial_id, [], {}, str(gave_up(trial.max_failures, last)))


@contextmanager
def _own_errors() -> Iterator[None]:
    """Tune replaces what the adapters raise by the text of its traceback."""
    try:
        yield
    except tune.TuneError as error:
        cause: BaseException = error
        while isinstance(cause, tune.TuneError) and cause.__context__:
            cause = cause.__context__
        raise cause from cause.__cause__


def _in_idle_workers() -> AbstractContextManager[Any]:
    """Tune gives its actors variables, for which Ray starts new processes. Local workers have the driver's anyway."""
    if on_cluster():
        return nullcontext()
    return patch.object(class_cache._ActorClassCache, "get", return_value=ray.remote(TrialActor))


def run_trials(trials: Trials, resources: Resources) -> None:
    """Needs a running Ray."""
    placing.slots(resources)  # refuses what can never fit, and tells of a wait
    timed = trials.study.goal.cost in ("order_ms", "train_seconds")  # a neighbour on the GPU would add to these
    resources = replace(resources, shares=resources.shares and not timed)
    sharing = Sharing(resources, placing.capacity(), trials.study.remaining)
    _run(trials, sharing)
    while trials.put_back:  # after Tune was told that no more would come
        _run(trials, sharing)


def _run(trials: Trials, sharing: Sharing) -> None:
    searcher, resources = _Searcher(trials, sharing), sharing.densest
    at_once = searcher.at_once(resources)
    environment = patch.dict(os.environ, TUNE_ENVIRONMENT, TUNE_MAX_PENDING_TRIALS_PG=str(at_once))
    scheduler, folder = _Scheduler(trials), TemporaryDirectory(prefix="cohlab-tune-")
    with environment, _in_idle_workers(), folder as scratch, scheduler.freeing_cores(), _own_errors():
        tune.run(
            TrialActor,
            search_alg=searcher,
            scheduler=scheduler,
            callbacks=[_Endings(trials, sharing)],
            num_samples=-1,
            max_concurrent_trials=at_once,
            reuse_actors=True,
            max_failures=resources.restarts,
            raise_on_failed_trial=False,
            storage_path=scratch,
            trial_dirname_creator=lambda trial: trial.trial_id,
            verbose=0,
            progress_reporter=tune.CLIReporter(),  # silent; in a notebook the default would clear the cell's output
        )
