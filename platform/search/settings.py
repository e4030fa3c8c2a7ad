"""The keys of a search."""

import re
import sys
from dataclasses import dataclass
from typing import Literal

from cohlab.models.config import option
from cohlab.models.errors import UserError
from cohlab.platform.training.settings import TrainSettings

DEFAULT_TRIALS = 24
UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


@dataclass(frozen=True, kw_only=True)
class SearchSettings(TrainSettings):
    study: str | None = option(None, "a name; the same name resumes or extends the study")
    trials: int | None = option(None, "trials in all; 24 unless time is given", low=1, high=1_000_000)
    time: str | None = option(None, "stop the search after this long, as 90s, 10m or 2h")
    space: str | None = option(None, "a YAML file to search in place of the model's own, or none")
    sampler: Literal["tpe", "random", "grid"] = option("tpe", "how trials are chosen")
    pruner: Literal["median", "asha", "none"] = option("median", "how bad trials are stopped early")
    grace: int = option(3, "epochs before a trial can be pruned", low=1)
    finalists: int = option(1, "best trials that run on more seeds before the winner is picked", low=1, high=100)
    seeds: int = option(3, "seeds for each finalist, when there are several", low=2, high=100)
    keep: int = option(3, "best trials whose weights are kept; every trial's results are", low=1)
    dry_run: bool = option(False, "list the runs and forecast the time; train nothing")

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.seconds

    @property
    def seconds(self) -> float | None:
        if self.time is None:
            return None
        match = re.fullmatch(r"(\d+\.?\d*) *([a-z]*)", self.time.strip().lower())
        if not match or match[2] not in UNITS or not float(match[1]):
            raise UserError(f"time must be a duration such as 90s, 10m or 2h; got '{self.time}'.")
        return float(match[1]) * UNITS[match[2]]

    @property
    def trial_budget(self) -> int:
        return self.trials or (sys.maxsize if self.time else DEFAULT_TRIALS)
