"""The keys of a search."""

import sys
from dataclasses import dataclass
from typing import Literal

from cohlab.models.config import option
from cohlab.models.errors import UserError
from cohlab.platform.config.durations import parse_duration
from cohlab.platform.config.training_settings import WatchedSettings
from cohlab.platform.stats.scales import DEFAULT_WITHIN

DEFAULT_TRIALS = 24
WITHIN = "a difference that is surely smaller than this is negligible"


@dataclass(frozen=True, kw_only=True)
class SearchSettings(WatchedSettings):
    study: str | None = option(None, "a name; the same name resumes or extends the study")
    trials: int | None = option(None, "trials in all; 24 unless time or plateau is given", low=1, high=1_000_000)
    time: str | None = option(None, "stop the search after this long, as 90s, 10m or 2h")
    space: str | None = option(None, "a YAML file to search in place of the model's own, or none")
    sampler: Literal["tpe", "random", "grid"] = option("tpe", "how trials are chosen")
    pruner: Literal["median", "asha", "none"] = option("median", "how bad trials are stopped early")
    grace: int = option(3, "epochs before a trial can be pruned", low=1)
    lag: int | None = option(
        None, "a trial learns from all earlier trials but this many; by default 4, or more on a large machine", low=0
    )
    folds: int | None = option(
        None, "choose by this many folds of train, or by dev if 0; 3 if dev is tiny", low=0, high=20
    )
    finalists: int | None = option(
        None,
        "best trials that are compared with the default configuration on more seeds; by default 3, and 1 skips that",
        low=1,
        high=100,
    )
    seeds: int = option(3, "trainings of each finalist, and of each side of the gain", low=2, high=100)
    gain: bool = option(True, "score the winner on fresh seeds, and compare it with the model's default on test")
    within: float = option(DEFAULT_WITHIN, WITHIN, low=0, high=2)
    cost: Literal["order_ms", "parameters", "train_seconds"] | None = option(None, "what to trade against the score")
    max_cost: float | None = option(None, "the most that the winner may cost", low=0)
    plateau: int | None = option(None, "stop after this many trials without a gain", low=1, high=1_000_000)
    target: float | None = option(None, "stop once a trial reaches this score", low=-1, high=1)
    start_from: str | None = option(None, "a study whose best settings are tried first")
    keep: int = option(3, "best trials whose weights are kept; every trial's results are", low=1)
    dry_run: bool = option(False, "list the jobs and forecast the time; train nothing")

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_duration("time", self.time)  # refuses a malformed time=
        if self.folds == 1:
            raise UserError("folds must be at least 2, or 0 to choose by dev; got 1.")
        if self.max_cost is not None and not self.cost:
            raise UserError("max_cost= needs cost=order_ms, cost=parameters or cost=train_seconds.")

    @property
    def seconds(self) -> float | None:
        """The limit of `time=`, in seconds."""
        return parse_duration("time", self.time)

    @property
    def is_open_ended(self) -> bool:
        """Whether `time=` or `plateau=` may end the search, so that its number of trials is not known."""
        return bool(self.time or self.plateau)

    @property
    def trial_budget(self) -> int:
        """The most trials that the study may have. `time=` or `plateau=` alone set no such limit."""
        return self.trials or (sys.maxsize if self.is_open_ended else DEFAULT_TRIALS)
