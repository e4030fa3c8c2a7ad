"""Find the job of the model that another builds on."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import TYPE_CHECKING, Any

import torch

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading.registry import checked_name, model_names, model_type
from cohlab.platform.config.training_settings import Precision
from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.store.storage import write_bytes, write_json
from cohlab.platform.training.inventory import WEIGHTS, hold
from cohlab.platform.training.job import Job
from cohlab.platform.training.repair import repair
from cohlab.platform.training.stored_code import STORED

if TYPE_CHECKING:
    from cohlab.platform.tracking.saved_models import ModelRun
    from cohlab.platform.training.predictor import Predictor

RUN_ID = re.compile("[0-9a-f]{32}")


@dataclass(frozen=True)
class LoggedJob(Job):
    """Its weights are copied from an MLflow run, which may be of other code, so the run's id is its key."""

    run: str = ""

    @cached_property
    def identity(self) -> dict[str, Any]:
        return super().identity | {"code": None, "run": self.run}


def base_job(named: str | None, corpus: Corpus, seed: int, precision: Precision = "fp32") -> Job | None:
    """A model's name stands for its default configuration. A job that has been trained is not trained again."""
    if named is None:
        return None
    if RUN_ID.fullmatch(named) or _is_folder(named):
        return _of_run(named, corpus)
    kind = model_type(named)
    _check(named, named, kind.config_type())
    return Job(checked_name(named), kind.config_type(), corpus.path, kind.metric, seed, precision=precision)


def _is_folder(named: str) -> bool:
    """A folder that happens to have a model's name is not meant."""
    return named.lower() not in model_names() and os.path.isdir(os.path.expanduser(named))


def _of_run(run_id: str, corpus: Corpus) -> Job:
    from cohlab.platform.trained.exported import open_run

    run = open_run(run_id)
    logged = run.config()
    if logged["corpus"] != corpus.fingerprint:
        raise UserError(f"model.base={run_id} was trained on another corpus. Give the data.* keys of that run.")
    if "members" in logged or "ensemble" in logged:
        raise UserError(f"model.base={run_id} is an ensemble. Name the run of one seed.")
    saved = _opened(run, run_id)
    _check(run_id, saved.name, saved.model.config)
    job = LoggedJob(saved.name, saved.model.config, corpus.path, logged["metric"], logged["seed"], run=run.id)
    hold(job.folder)
    repair(job)
    if not (job.folder / WEIGHTS).exists():
        torch.save([saved.model.cpu().state_dict()], weights := BytesIO())
        write_json(job.folder / "job.json", job.identity)
        write_bytes(job.folder / WEIGHTS, weights.getvalue())
    return job


def _opened(run: "ModelRun", named: str) -> "Predictor":
    """model= names the model that is trained, so a variable says whether to trust the code of its base."""
    try:
        return run.predictor(model_file=os.environ.get("COHLAB_MODEL_FILE"))
    except UserError as error:
        advice = str(error).replace(f"add model={STORED}", f"set the variable COHLAB_MODEL_FILE={STORED}")
        raise UserError(f"model.base={named}: {advice}") from error


def _check(named: str, model: str, config: Config) -> None:
    if model_type(model, config).builds_on(config):
        raise UserError(f"model.base={named} builds on another model itself. Name that one.")
    if "parses" in model_type(model, config).reads(config):
        raise UserError(f"model.base={named} reads parses, which a base model cannot.")
