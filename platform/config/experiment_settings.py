"""The keys of `experiment`, and those at the top of its file."""

from dataclasses import dataclass
from typing import Literal

from cohlab.models.config import Config, option
from cohlab.models.errors import UserError
from cohlab.platform.config.durations import parse_duration
from cohlab.platform.config.search_settings import DEFAULT_TRIALS, WITHIN
from cohlab.platform.config.training_settings import GPUS, TRIAL_TIMEOUT
from cohlab.platform.stats.scales import DEFAULT_WITHIN


@dataclass(frozen=True, kw_only=True)
class ExperimentSettings(Config):
    """The keys of the command. They say where and on what the experiment runs; all the rest is in its file."""

    file: str | None = option(None, "the experiment's YAML file: its corpora, systems and metrics")
    out: str | None = option(None, "the folder for its tables; by default the file's name with -results")
    dry_run: bool = option(False, "list the jobs and forecast the time; train nothing")
    cpus: int | None = option(None, "cores for each worker; by default one", low=1)
    gpus: float | None = option(None, GPUS, low=0)
    trial_timeout: str | None = option(None, TRIAL_TIMEOUT)

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_duration("trial_timeout", self.trial_timeout)  # refuses a malformed one
        if not self.file:
            raise UserError("file= is needed: a YAML file of corpora and systems, as in docs/experiment.md.")


@dataclass(frozen=True, kw_only=True)
class Protocol(Config):
    """The single values at the top of an experiment's file. They hold for every system alike."""

    title: str | None = option(None, "of the page and the PDF")
    trials: int = option(DEFAULT_TRIALS, "for each system on each corpus; 0 tunes nothing", low=0, high=1_000_000)
    seeds: int = option(5, "trainings of each winner that are scored on test", low=1, high=1000)
    seed: int = option(0, "the first seed", low=0, high=2**30)
    baseline: str | None = option(None, "the system that the others are tested against; by default the first")
    within: float = option(DEFAULT_WITHIN, WITHIN, low=0, high=2)
    sampler: Literal["tpe", "random", "grid"] = option("tpe", "how trials are chosen")
    finalists: int = option(3, "best trials that are compared again on more seeds; 1 skips that", low=1, high=100)
    lag: int | None = option(None, "a trial learns from all earlier trials but this many", low=0)
    workers: int = option(1, "Ray Train workers for each model", low=1)
