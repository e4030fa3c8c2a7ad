"""`model.base=`: the job of the model that another builds on."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import Any

import torch

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading.registry import checked_name, model_names, model_type
from cohlab.platform.config.training_settings import Precision
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.evaluation.metrics import default_objective
from cohlab.platform.store.storage import write_bytes, write_json
from cohlab.platform.trained.predictor import Predictor
from cohlab.platform.trained.stored_code import STORED
from cohlab.platform.trained.trained_model import TrainedModel
from cohlab.platform.training.inventory import WEIGHTS, hold
from cohlab.platform.training.job import Job
from cohlab.platform.training.repair import repair

RUN_ID = re.compile("[0-9a-f]{32}")


@dataclass(frozen=True)
class LoggedJob(Job):
    """A job whose weights are copied from a trained model. That may be of other code, so its run's id is the key."""

    run: str = ""

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that the weights depend on."""
        return super().identity | {"code": None, "run": self.run}


def base_job(named: str | None, corpus: Corpus, seed: int, precision: Precision = "fp32") -> Job | None:
    """Return the job that `model.base=` names: that of a run or folder, or a model's default configuration."""
    if named is None:
        return None
    if RUN_ID.fullmatch(named) or _is_folder(named):
        return _job_of_trained_model(named, corpus)
    model_class = model_type(named)
    config = model_class.config_type()
    _check_can_be_base(named, named, config)
    metric = default_objective(model_class.metric, corpus.judgements)
    return Job(checked_name(named), config, corpus.path, metric, seed, precision=precision)


def _is_folder(named: str) -> bool:
    """A folder that happens to have a model's name is not meant."""
    return named.lower() not in model_names() and os.path.isdir(os.path.expanduser(named))


def _job_of_trained_model(named: str, corpus: Corpus) -> Job:
    """Return a job that has the model's weights as its outcome, so that it is not trained again."""
    trained = TrainedModel(named)
    logged = trained.job_record
    if logged["corpus"] != corpus.fingerprint:
        raise UserError(f"model.base={named} was trained on another corpus. Give the data.* keys of that run.")
    if trained.is_ensemble:
        raise UserError(f"model.base={named} is an ensemble. Name the run of one seed.")
    predictor = _load_predictor(trained, named)
    config = predictor.model.config
    _check_can_be_base(named, predictor.name, config)

    job = LoggedJob(predictor.name, config, corpus.path, logged["metric"], logged["seed"], run=trained.run_id)
    hold(job.folder)
    repair(job)
    if not (job.folder / WEIGHTS).exists():
        weights = BytesIO()
        torch.save([predictor.model.state_dict()], weights)
        write_json(job.folder / "job.json", job.identity)
        write_bytes(job.folder / WEIGHTS, weights.getvalue())
    return job


def _load_predictor(trained: TrainedModel, named: str) -> Predictor:
    """model= names the model that is being trained, so a variable says whether to trust the code of its base."""
    try:
        return trained.load_predictor(os.environ.get("COHLAB_MODEL_FILE"))
    except UserError as error:
        advice = str(error).replace(f"add model={STORED}", f"set the variable COHLAB_MODEL_FILE={STORED}")
        raise UserError(f"model.base={named}: {advice}") from error


def _check_can_be_base(named: str, model: str, config: Config) -> None:
    model_class = model_type(model, config)
    if model_class.builds_on(config):
        raise UserError(f"model.base={named} builds on another model itself. Name that one.")
    if "parses" in model_class.reads(config):
        raise UserError(f"model.base={named} reads parses, which a base model cannot.")
