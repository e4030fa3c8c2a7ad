"""Find the job of the model that another builds on."""

import re

from cohlab.models.errors import UserError
from cohlab.models.registry import checked_name, model_type
from cohlab.platform.corpus.store import Corpus
from cohlab.platform.training.job import Job

RUN_ID = re.compile("[0-9a-f]{32}")


def base_job(named: str | None, corpus: Corpus, seed: int) -> Job | None:
    """A model's name stands for its default configuration. A job that has been trained is not trained again."""
    if named is None:
        return None
    job = _of_run(named, corpus) if RUN_ID.fullmatch(named) else _of_model(named, corpus, seed)
    kind = model_type(job.model)
    if kind.builds_on(job.config):
        raise UserError(f"model.base={named} builds on another model itself. Name that one.")
    if "parses" in kind.reads(job.config):
        raise UserError(f"model.base={named} reads parses, which a base model cannot.")
    return job


def _of_model(name: str, corpus: Corpus, seed: int) -> Job:
    kind = model_type(name)
    return Job(checked_name(name), kind.config_type(), corpus.path, kind.metric, seed)


def _of_run(run_id: str, corpus: Corpus) -> Job:
    from cohlab.platform.tracking.configs import logged_config

    logged = logged_config(run_id)
    if logged["corpus"] != corpus.fingerprint:
        raise UserError(f"model.base={run_id} was trained on another corpus. Give the data.* keys of that run.")
    config = model_type(logged["model"]).config_type.from_values(logged["config"], "model.")
    return Job(logged["model"], config, corpus.path, logged["metric"], logged["seed"], workers=logged["workers"])
