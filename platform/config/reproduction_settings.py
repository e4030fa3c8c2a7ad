"""The keys of `reproduce`."""

from dataclasses import dataclass
from typing import Literal

from cohlab.models.config import Config, option
from cohlab.platform.config.search_settings import WITHIN
from cohlab.platform.config.training_settings import GPUS
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.stats.scales import DEFAULT_WITHIN


@dataclass(frozen=True, kw_only=True)
class ReproductionSettings(Config):
    """The keys of `reproduce`, except for `data.*`."""

    paper: Literal["dcm", "context"] = option("dcm", "Table 2 of the deep coherence model, or I of Context is Key")
    size: Literal["small", "paper"] = option("small", "within an hour on two cores, or the paper's own settings")
    rows: str | None = option(None, "only these rows, as dcm,dcm_nosim")
    seeds: int | None = option(None, "seeds of each row; by default as many as in the paper", low=1, high=1000)
    within: float = option(DEFAULT_WITHIN, WITHIN, low=0, high=2)
    stripped: bool = option(False, "first remove the sentences that give position away: disclaimers and wire slugs")
    out: str | None = option(None, "a folder for the tables, as in `experiment`; by default they go to MLflow alone")
    dry_run: bool = option(False, "list the jobs and forecast the time; train nothing")
    workers: int = option(1, "Ray Train workers for each model", low=1)
    cpus: int | None = option(None, "cores for each worker; by default one", low=1)
    gpus: float | None = option(None, GPUS, low=0)


@dataclass(frozen=True, kw_only=True)
class ReproductionData(DataConfig):
    """The `data.*` keys of `reproduce`, whose default corpora depend on the paper."""

    source: str | None = option(  # type: ignore[assignment]
        None, "a corpus name, file, folder, glob or URL; by default the paper's own corpora"
    )
