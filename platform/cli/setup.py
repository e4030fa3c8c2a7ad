"""What the training commands do before any work: check the request, then get the corpus."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.registry import checked_name, model_type
from cohlab.platform.cli.arguments import Arguments
from cohlab.platform.cli.bases import base_job
from cohlab.platform.cli.needs import corpus_for
from cohlab.platform.corpus.prepare import prepare
from cohlab.platform.corpus.reading.names import PUBLISHED
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.store import Corpus
from cohlab.platform.runtime.credentials import without_credentials
from cohlab.platform.search.card import written_space
from cohlab.platform.search.settings import SearchSettings
from cohlab.platform.search.space import Space
from cohlab.platform.training import execution
from cohlab.platform.training.job import Job
from cohlab.platform.training.resources import Resources, plan
from cohlab.platform.training.settings import TrainSettings

FEW_DEV_DOCUMENTS = 20

logger = logging.getLogger("cohlab")


def model_values(name: str, arguments: Arguments) -> dict[str, Any]:
    """The preset's values under those that were typed. `epochs=` means nothing to a model that has none."""
    values = arguments.preset | arguments.model
    if "epochs" not in model_type(name).config_type.options():
        values.pop("epochs", None)
    return values


def space_for(name: str, arguments: Arguments) -> Space:
    """The model's space or the user's. A field that a preset or the user sets is fixed, or swept as typed."""
    settings: SearchSettings = arguments.settings
    written, defaults = written_space(name, settings.space), model_type(name).config_type()
    space = Space.build(defaults, objective(name, settings), written, model_values(name, arguments))
    if model_type(name).builds_on(defaults) and "base" in space.dimensions:
        raise UserError("model.base takes one value in a search; `ablate` can compare several.")
    if settings.sampler == "grid":
        space.check_grid()
    return space


def resources_for(settings: TrainSettings, alone: bool) -> Resources:
    return plan(settings.workers, settings.cpus, settings.gpus, execution.available(), alone)


def objective(name: str, settings: TrainSettings) -> str:
    return settings.metric or model_type(name).metric


@dataclass(frozen=True)
class Data:
    corpus: Corpus
    settings: dict[str, Any]  # good from any working directory, and free of credentials

    @classmethod
    def prepared(cls, arguments: Arguments) -> "Data":
        config = DataConfig(**arguments.data)
        corpus = prepare(config).corpus
        counts = corpus.manifest["documents"]
        logger.info(
            f"{corpus.name}: {counts['train']:,} train, {counts['dev']:,} dev, {counts['test']:,} test documents"
        )
        return cls(corpus, config.values() | {key: _portable(getattr(config, key)) for key in ("source", "vectors")})

    def job(self, name: str, config: Config, settings: TrainSettings) -> Job:
        kind = model_type(name)
        corpus = corpus_for(kind, config, self.corpus)
        job = Job(
            checked_name(name),
            config,
            corpus.path,
            objective(name, settings),
            settings.seed,
            settings.folds,
            settings.workers,
            base=base_job(kind.builds_on(config), corpus, settings.seed),
        )
        job.check()
        return job

    def warn_of_small_dev(self, settings: TrainSettings) -> None:
        if (count := self.corpus.manifest["documents"]["dev"]) < FEW_DEV_DOCUMENTS and not settings.folds:
            logger.warning(f"{count} dev documents are too few to choose by; folds=3 cross-validates on train.")


def _portable(location: str | None) -> str | None:
    if location is None:
        return None
    if "://" in location:
        return without_credentials(location)
    path = Path(location).expanduser()
    is_path = {"/", "*"} & set(location) or (path.exists() and location not in ("lee", *PUBLISHED))
    return str(path.absolute()) if is_path else location
