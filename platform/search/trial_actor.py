"""The Ray Tune actor. It is reused from trial to trial, and calls the training loop directly."""

import os
from itertools import islice
from typing import Any

from ray import tune

from cohlab.platform.execution import gpus
from cohlab.platform.execution.measuring import measure_cost
from cohlab.platform.execution.worker import run_job
from cohlab.platform.store.failure import StorageFailed, naming_a_broken_disk
from cohlab.platform.training import costs, outcomes
from cohlab.platform.training.loop import Epoch


class TrialActor(tune.Trainable):
    """Trains a trial's job, an epoch in each step. A step's result has some of these keys:

    - `epochs`: those that have ended since the last step.
    - `gpu_share`: the largest share of a GPU's memory that the trial has held.
    - `scores`: in the last step, the dev metrics and any `cost`. They are pairs, since Tune would flatten a dict.
    - `error`, and whether the trial `lacked_memory`: in place of the scores.
    - `storage_error`: no fault of the trial's, so it stops the search.
    """

    gpu_is_unusable = False  # after a CUDA error, every later use of the GPU in this process fails

    def __init__(self, *arguments: Any, **named: Any) -> None:
        os.environ["RAY_CHDIR_TO_TRIAL_DIR"] = "0"
        super().__init__(*arguments, **named)

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory | None:
        """Return what Tune is to reserve for a trial."""
        resources = config.get("resources")
        if not resources:
            return None
        if resources.workers > 1:  # Ray Train reserves the workers
            return tune.PlacementGroupFactory([{"memory": 1 << 20}])
        return tune.PlacementGroupFactory([{"CPU": resources.cpus, "GPU": resources.gpus}])

    def setup(self, config: dict[str, Any]) -> None:
        """Take up a trial. Nothing is trained before the first step."""
        self.job = config["job"]
        self.resources = config["resources"]
        self.cost = config["cost"]
        self.needs_weights = costs.needs_weights(self.cost)
        self.epochs = run_job(self.job, self.resources, weights=self.needs_weights)

    def step(self) -> dict[str, Any]:
        """Train one more epoch. If that ends the training, or it is stored, score the trial as well."""
        if self.gpu_is_unusable:
            os._exit(1)  # Tune restarts this trial in a new process; after a death in `reset_config` it would not
        epochs: list[Epoch] = []
        try:
            with naming_a_broken_disk():
                epochs += islice(self.epochs, 1)
                if epochs and outcomes.must_train(self.job, ["dev"], self.needs_weights):
                    return {"epochs": epochs, "gpu_share": gpus.peak_share()}
                epochs += self.epochs
                scores = outcomes.results(self.job, "dev", self.resources.device).metrics()
                if self.cost:
                    scores["cost"] = measure_cost(self.job, self.cost, self.resources)
        except StorageFailed as error:
            return {"epochs": epochs, "storage_error": str(error), "done": True}
        except Exception as error:  # reported rather than raised, so that the actor lives on
            self.gpu_is_unusable = gpus.spoils_the_process(error)
            failure = {"error": outcomes.reason(error), "lacked_memory": gpus.lacked_memory(error)}
            return {"epochs": epochs, **failure, "done": True}
        return {"epochs": epochs, "scores": tuple(scores.items()), "gpu_share": gpus.peak_share(), "done": True}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Go on to another trial in this process."""
        self.cleanup()
        self.setup(new_config)
        return True

    def cleanup(self) -> None:
        """Free the job's lock, its Ray Train workers if it has any, and its GPU memory."""
        self.epochs.close()
        if not self.gpu_is_unusable:
            gpus.release()
