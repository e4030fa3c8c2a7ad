"""The Ray Tune actor. It is reused from trial to trial, and calls the training loop directly."""

import os
from itertools import islice
from typing import Any

from ray import tune

from cohlab.platform.execution import gpus
from cohlab.platform.execution.worker import run_job
from cohlab.platform.store.failure import StorageFailed, naming_a_broken_disk
from cohlab.platform.training import costs, outcomes
from cohlab.platform.training.loop import Epoch


class TrialActor(tune.Trainable):
    """Each step reports `epochs`; the last one adds the dev metrics and any cost as `outcome`, or an `error`.

    A `StorageFailed` is no fault of the trial's. It is reported as `halt`, which stops the search.
    Steps also tell the `share` of a GPU's memory that the trial has held, and an error whether it `lacked_memory`.
    """

    spoilt = False  # after a CUDA error, every later use of the GPU in this process fails

    def __init__(self, *arguments: Any, **named: Any) -> None:
        os.environ["RAY_CHDIR_TO_TRIAL_DIR"] = "0"
        super().__init__(*arguments, **named)

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory | None:
        if not (resources := config.get("resources")):
            return None
        if resources.workers > 1:  # Ray Train reserves the workers
            return tune.PlacementGroupFactory([{"memory": 1 << 20}])
        return tune.PlacementGroupFactory([{"CPU": resources.cpus, "GPU": resources.gpus}])

    def setup(self, config: dict[str, Any]) -> None:
        self.job, self.resources, self.cost = config["job"], config["resources"], config["cost"]
        self.weights = costs.needs_weights(self.cost)
        self.epochs = run_job(self.job, self.resources, weights=self.weights)

    def step(self) -> dict[str, Any]:
        if self.spoilt:
            os._exit(1)  # Tune restarts this trial in a new process; after a death in `reset_config` it would not
        epochs: list[Epoch] = []
        try:
            with naming_a_broken_disk():
                epochs += islice(self.epochs, 1)
                if epochs and outcomes.must_train(self.job, ["dev"], self.weights):
                    return {"epochs": epochs, "share": gpus.peak_share()}
                epochs += self.epochs
                metrics = outcomes.results(self.job, "dev", self.resources.device).metrics()
                if self.cost:
                    metrics["cost"] = costs.measure(self.job, self.cost, self.resources.device)
        except StorageFailed as error:
            return {"epochs": epochs, "halt": str(error), "done": True}
        except Exception as error:  # reported rather than raised, so that the actor lives on
            self.spoilt = gpus.spoils_the_process(error)
            why = {"error": outcomes.reason(error), "lacked_memory": gpus.lacked_memory(error)}
            return {"epochs": epochs, **why, "done": True}
        return {"epochs": epochs, "outcome": tuple(metrics.items()), "share": gpus.peak_share(), "done": True}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def cleanup(self) -> None:
        self.epochs.close()  # frees the job's lock, and its Ray Train workers if it has any
        if not self.spoilt:
            gpus.release()
