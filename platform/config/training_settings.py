"""The keys of every command that trains."""

from dataclasses import dataclass
from typing import Literal

from cohlab.models.config import Config, option
from cohlab.platform.config.durations import parse_duration
from cohlab.platform.config.metric_names import Metric

Precision = Literal["fp32", "bf16"]
GPUS = "GPUs for each worker; by default one if the model can use it"
TRIAL_TIMEOUT = "fail a job that ends no batch for this long, as 90s or 10m; by default its peers set the limit"


@dataclass(frozen=True, kw_only=True)
class TrainSettings(Config):
    model: str = option("dcm", "the model's name")
    preset: str | None = option(None, "named settings from the model's YAML, such as paper")
    init: str | None = option(
        None, "a run or an exported folder to fine-tune, by default at a quarter of its rate for 5 epochs"
    )
    metric: Metric | None = option(
        None,
        "the objective; by default spearman with rating=, preference for pairs, and else that of the model's paper",
    )
    seed: int = option(0, "seed of the weights, the batches and the search", low=0, high=2**31)
    folds: int | None = option(None, "cross-validate on train in this many folds, in place of dev", low=2, high=20)
    workers: int = option(1, "Ray Train workers for each model", low=1)
    cpus: int | None = option(None, "cores for each worker; by default one, or all for a single job", low=1)
    gpus: float | None = option(None, GPUS, low=0)
    precision: Precision | None = option(
        None, "of the training steps; by default bf16 for a built-in model on GPUs that have it, else fp32"
    )


@dataclass(frozen=True, kw_only=True)
class WatchedSettings(TrainSettings):
    """The keys of a command with many jobs, of which one that hangs must not hold up the others."""

    trial_timeout: str | None = option(None, TRIAL_TIMEOUT)

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_duration("trial_timeout", self.trial_timeout)  # refuses a malformed one

    @property
    def timeout_seconds(self) -> float | None:
        """The limit of `trial_timeout=`, in seconds."""
        return parse_duration("trial_timeout", self.trial_timeout)
