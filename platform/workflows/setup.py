"""What the training commands do before any work: check the request, then get the corpus."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading.registry import checked_name, model_type, plugin_of
from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.corpus.reading.names import PUBLISHED
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.execution.gpus import require_cuda
from cohlab.platform.execution.preparing import prepare, with_parses
from cohlab.platform.execution.resources import Resources, available, plan
from cohlab.platform.search.finalists import TINY_DEV
from cohlab.platform.search.grammar import single_values
from cohlab.platform.store.credentials import without_credentials
from cohlab.platform.store.storage import IN_HOME
from cohlab.platform.training.job import Job
from cohlab.platform.training.settings import Precision, TrainSettings
from cohlab.platform.workflows.bases import base_job
from cohlab.platform.workflows.requests import Request

if TYPE_CHECKING:
    from cohlab.platform.workflows.starting import Start

logger = logging.getLogger("cohlab")


def model_values(name: str, request: Request[Any]) -> dict[str, Any]:
    """`epochs=` means nothing to a model that has none."""
    values = dict(request.model)
    if "epochs" not in model_type(name).config_type.options():
        values.pop("epochs", None)
    return values


def started(request: Request[Any]) -> tuple[Request[Any], "Start | None"]:
    """What `init=` names, and the request with its model."""
    if not request.settings.init:
        return request, None
    from cohlab.platform.workflows.starting import Start

    settings = request.settings
    start = Start(settings.init, settings.model if "model" in request.given else None)
    return replace(request, settings=replace(settings, model=start.saved.name)), start


def config_for(request: Request[Any], start: "Start | None" = None) -> Config:
    name, defaults = request.settings.model, start.config.values() if start else {}
    config = model_type(name).config_type.from_values(defaults | single_values(model_values(name, request)), "model.")
    if start:
        start.check(config.values())
    elif getattr(config, "epochs", None) == 0:
        raise UserError(
            "epochs=0 would leave the model untrained. It is only for init=, whose model it keeps as it is."
        )
    return config


def resources_for(settings: TrainSettings, alone: bool) -> Resources:
    resources = plan(settings.workers, settings.cpus, settings.gpus, capacity := available(), alone)
    if resources.gpus and not capacity.cluster:
        require_cuda()  # before the corpus is prepared
    return resources


def precision_for(name: str, settings: TrainSettings) -> Precision:
    """A user's model may not have been written for autocast, so it gets that only when asked."""
    if settings.precision:
        return settings.precision
    return "bf16" if settings.gpus != 0 and not plugin_of(name) and available().bf16 else "fp32"


def objective(name: str, settings: TrainSettings) -> str:
    return settings.metric or model_type(name).metric


@dataclass(frozen=True)
class TrainingData:
    corpus: Corpus
    settings: dict[str, Any]  # good from any working directory, and free of credentials

    @classmethod
    def prepared(cls, values: dict[str, Any], start: "Start | None" = None) -> "TrainingData":
        config = DataConfig(**start.reading(values) if start else values)
        corpus = prepare(replace(config, sentence_vectors=None) if start else config).corpus
        corpus = start.adapt(corpus) if start else corpus  # which adds any sentence vectors
        counts = corpus.manifest["documents"]
        logger.info(
            f"{corpus.name}: {counts['train']:,} train, {counts['dev']:,} dev, {counts['test']:,} test documents"
        )
        for each in corpus.warnings:
            logger.warning(each)
        return cls(corpus, recorded_settings(config))

    def job(self, name: str, config: Config, settings: TrainSettings) -> Job:
        kind, precision = model_type(name), precision_for(name, settings)
        corpus = with_parses(self.corpus) if "parses" in kind.reads(config) else self.corpus
        job = Job(
            checked_name(name),
            config,
            corpus.path,
            objective(name, settings),
            settings.seed,
            settings.folds or None,
            settings.workers,
            base=base_job(kind.builds_on(config), corpus, settings.seed, precision),
            precision=precision,
        )
        job.check()
        return job

    def warn_of_small_dev(self, settings: TrainSettings) -> None:
        if (count := self.corpus.manifest["documents"]["dev"]) < TINY_DEV and not settings.folds:
            logger.warning(f"{count} dev documents are too few to choose by; folds=3 cross-validates on train.")


def recorded_settings(config: DataConfig) -> dict[str, Any]:
    """Return the `data.*` values as they are stored: good from any working directory, and free of credentials."""
    return config.values() | {key: _portable(getattr(config, key)) for key in ("source", "vectors")}


def _portable(location: str | None) -> str | None:
    if location is None or location.startswith(IN_HOME):
        return location
    if "://" in location:
        return without_credentials(location)
    path = Path(location).expanduser()
    is_path = {"/", "*"} & set(location) or (path.exists() and location not in ("lee", *PUBLISHED))
    return str(path.absolute()) if is_path else location
