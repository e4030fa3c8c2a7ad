"""The set-up that every command that trains begins with."""

from collections.abc import Iterator, Mapping, Set
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading.registry import checked_name, model_names, model_type, plugin_of
from cohlab.platform.config.grammar import single_values
from cohlab.platform.config.requests import Request
from cohlab.platform.config.training_settings import Precision, TrainSettings
from cohlab.platform.corpus.judgements import judgement_kind
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.reading import locate
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.evaluation.metrics import default_objective
from cohlab.platform.execution.gpus import require_cuda
from cohlab.platform.execution.preparing import with_parses
from cohlab.platform.execution.resources import Resources, available, plan
from cohlab.platform.execution.session import keeping_ray
from cohlab.platform.runtime.training_data import TrainingData
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.trained.base_model import base_job
from cohlab.platform.trained.starting_model import StartingModel
from cohlab.platform.training.job import Job

Settings = TypeVar("Settings", bound=TrainSettings)
Other = TypeVar("Other", bound=TrainSettings)


class Runtime(Generic[Settings]):
    """A training command's model, corpus and resources, with Ray, MLflow and the progress display.

    The costly parts start when they are first used. So a mistake in the keys shows before a corpus is prepared, a dry
    run writes nothing to MLflow, and Ray does not start if all of the work is already stored.
    """

    def __init__(self, request: Request[Settings], single_job: bool, cleanup: ExitStack) -> None:
        self.starting_model: StartingModel | None = None  # the model that init= names
        if request.settings.init:
            typed_model = request.settings.model if "model" in request.given else None
            self.starting_model = StartingModel(request.settings.init, typed_model)
            request = replace(request, settings=replace(request.settings, model=self.starting_model.name))
        self.request = request
        self.settings = request.settings
        self.progress = request.progress
        self._cleanup = cleanup
        self._corpora: dict[DataConfig, TrainingData] = {}
        self.resources = plan_resources(self.settings, single_job)

    @classmethod
    @contextmanager
    def open(cls, request: Request[Settings], single_job: bool = False) -> Iterator[Self]:
        """Set a command up. When the block ends, so do its open MLflow runs and any Ray that it started.

        A `single_job` gets all of this machine's cores by default. Jobs that run side by side get one each.
        """
        with keeping_ray(), ExitStack() as cleanup:
            yield cls(request, single_job, cleanup)

    def for_request(self, request: Request[Other]) -> "Runtime[Other]":
        """Return a runtime for another model or corpus in the same command. Use this one's tracker for both."""
        runtime = Runtime(request, single_job=False, cleanup=self._cleanup)
        if not self.starting_model and not runtime.starting_model:  # fine-tuning rewrites a corpus
            runtime._corpora = self._corpora
        return runtime

    @cached_property
    def tracker(self) -> Tracker:
        """The connection to MLflow. Use it before training, so that a wrong address costs no work."""
        return self._cleanup.enter_context(Tracker.session())

    @property
    def data(self) -> TrainingData:
        """The corpus that the command's `data.*` keys describe."""
        return self.prepare(self.request.data)

    def data_config(self, values: Mapping[str, Any]) -> DataConfig:
        """Return these `data.*` values as settings. With init=, that model's own are the defaults."""
        if self.starting_model:
            return DataConfig(**self.starting_model.reading(dict(values)))
        return DataConfig(**values)

    def prepare(self, values: Mapping[str, Any]) -> TrainingData:
        """Return the corpus that these `data.*` values describe, and prepare it if it is not stored."""
        config = self.data_config(values)
        if config not in self._corpora:
            self._corpora[config] = TrainingData.prepare(config, self.starting_model)
        return self._corpora[config]

    def model_config(self) -> Config:
        """Return the one configuration that the `model.*` keys describe. A sweep is refused."""
        name = self.settings.model
        defaults = self.starting_model.config.values() if self.starting_model else {}
        config = model_config(name, defaults | typed_fields(name, self.request))
        if self.starting_model:
            self.starting_model.check(config.values())
        elif getattr(config, "epochs", None) == 0:
            raise UserError("epochs=0 would leave the model untrained. Use it only with init=, to keep that model.")
        return config


def typed_fields(model: str, request: Request[Any]) -> dict[str, Any]:
    """Return the request's `model.*` values and sweeps. `epochs=` is dropped for a model that has no epochs."""
    fields = dict(request.model)
    if "epochs" not in model_type(model).config_type.options():
        fields.pop("epochs", None)
    return fields


def model_config(model: str, fields: Mapping[str, Any]) -> Config:
    """Return the model's configuration with these fields, which must be single values."""
    return model_type(model).config_type.from_values(single_values(dict(fields)), "model.")


def unused_fields(model: str, data: DataConfig) -> Set[str]:
    """Return the model's fields that have no effect on this data, since it learns from people's judgements there."""
    fields = model_type(model).true_order_fields
    if fields and not data.train and judgement_kind(locate(data.source, reading=data), data.rating):
        return fields
    return frozenset()


def objective(model: str, settings: TrainSettings, corpus: Corpus | None) -> str:
    """Return the metric that was typed, or else that of the corpus's judgements, or else that of the model's paper."""
    return settings.metric or default_objective(model_type(model).metric, corpus.judgements if corpus else None)


def make_job(model: str, config: Config, data: TrainingData, settings: TrainSettings) -> Job:
    """Return the job that trains this configuration on `data`. Raise a `UserError` if it cannot run."""
    model_class = model_type(model)
    precision = choose_precision(model, settings)
    corpus = with_parses(data.corpus) if "parses" in model_class.reads(config) else data.corpus
    job = Job(
        model=checked_name(model),
        config=config,
        corpus_path=corpus.path,
        metric=objective(model, settings, corpus),
        seed=settings.seed,
        folds=settings.folds or None,
        workers=settings.workers,
        base=base_job(model_class.builds_on(config), corpus, settings.seed, precision),
        precision=precision,
    )
    job.check()
    return job


def choose_precision(model: str, settings: TrainSettings) -> Precision:
    """Choose bf16 on GPUs that have it, except for a user's model, which may not be written for autocast."""
    if settings.precision:
        return settings.precision
    if settings.gpus != 0 and not plugin_of(model) and available().bf16:
        return "bf16"
    return "fp32"


def plan_resources(settings: TrainSettings, single_job: bool) -> Resources:
    """Return the workers, cores and GPUs of each job. Raise a `UserError` if this machine or cluster lacks them."""
    capacity = available()
    resources = plan(settings.workers, settings.cpus, settings.gpus, capacity, single_job)
    forgoes_gpu = settings.gpus is None and settings.model in model_names() and not model_type(settings.model).uses_gpu
    if resources.gpus and not capacity.cluster and not forgoes_gpu:
        require_cuda()  # fail before the corpus is prepared
    return resources
