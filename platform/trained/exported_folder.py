"""The files that an exported folder has beside the saved model: config.yaml, the model card and a user's code."""

import os
import shutil
from pathlib import Path
from typing import Any

from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.platform.config.yaml_files import dump_yaml, read_yaml
from cohlab.platform.corpus.description import describe_corpus
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.reports.model_card import model_card
from cohlab.platform.store.storage import check_format, read_json, write_json
from cohlab.platform.trained.model_description import DESCRIPTION, read_description
from cohlab.platform.trained.predictor import Predictor
from cohlab.platform.trained.stored_code import main_file, store_running_code

FORMAT = 1
CONFIG = "config.yaml"
SECTIONS = ("params", "data", "corpus", "versions", "test")  # the entries of config.yaml that are mappings

_SAMPLE_TEXT = ["A fire began on Monday.", "It is now out."]


def read_config(path: Path) -> dict[str, Any]:
    """Read a config.yaml, which a user may have edited. A section that it lacks is empty."""
    if not os.path.exists(path):
        raise UserError(f"Cannot read {path}: No such file or directory. `cohlab export` writes such a file.")
    config = read_yaml(path, typed=True)
    if not isinstance(config, dict) or not isinstance(config.get("model"), str):
        raise UserError(f"{path} names no model, so it is not the {CONFIG} that `cohlab export` writes.")
    check_format(str(path), config.get("format", FORMAT), FORMAT)
    for name in SECTIONS:
        config.setdefault(name, {})
        if not isinstance(config[name], dict):
            raise UserError(f"'{name}' in {path} must map names to values.")
    return config


def job_record(config: dict[str, Any]) -> dict[str, Any]:
    """Return what a config.yaml says of the job that trained its model, under the keys that a run logs."""
    return {
        "model": config["model"],
        "config": config["params"],
        "corpus": config["corpus"].get("fingerprint"),
        "metric": config.get("metric"),
        "seed": config.get("seed", 0),
        "lineage": config.get("lineage"),
    }


def complete_code(folder: Path, predictor: Predictor, is_other_code: bool) -> None:
    """Make sure that the saved model in `folder` holds the code that `predictor` runs, and the files that it opens.

    A model may have been saved without them, and `model=` may name other code than it was saved with.
    """
    if not plugins.is_file(predictor.name):
        return
    code = read_description(folder).get("code")
    if code and code["files"] is not None and not is_other_code:
        return
    predictor.score([_SAMPLE_TEXT])  # some files are opened only when the model is used
    predictor.order([_SAMPLE_TEXT])
    shutil.rmtree(folder / "code", ignore_errors=True)
    code_entries = store_running_code(predictor.name, predictor.model, folder)
    write_json(folder / DESCRIPTION, read_json(folder / DESCRIPTION) | {"model": predictor.name} | code_entries)


def write_config_and_card(
    folder: Path,
    run_id: str,
    job: dict[str, Any],
    data: dict[str, Any],
    corpus: Corpus | None,
    test_report: dict[str, Any],
    warnings: list[str],
) -> None:
    """Write config.yaml and README.md for the saved model in `folder`. `job` and `data` are as its run logged them."""
    description = read_description(folder)
    model = description["model"]
    config: dict[str, Any] = {
        "format": FORMAT,
        "model": main_file(description["code"]).as_posix() if plugins.is_file(model) else model,
        "metric": job["metric"],
        "seed": job["seed"],
        "workers": job["workers"],
        "precision": job.get("precision", "fp32"),
    }
    if "members" in description:
        config["ensemble"] = description["members"]
    if job["lineage"]:
        config["init"] = job["lineage"]["init"]
        config["lineage"] = job["lineage"]

    # Hugging Face models are named with their revisions, so that `train config=` loads the same ones.
    revisions = description.get("revisions", {})
    config["params"] = {field: revisions.get(value, value) for field, value in job["config"].items()}
    config["data"] = dict(data)
    if data.get("sentence_vectors"):
        config["data"]["sentence_vectors"] = description["featurizer"]["sentence_vectors"]

    if corpus:
        config["corpus"] = {"name": corpus.name, "fingerprint": job["corpus"]} | describe_corpus(corpus)
    else:
        config["corpus"] = {"name": data["source"], "fingerprint": job["corpus"]}
    config["run"] = run_id
    config["test"] = {name: test_report[name] for name in ("documents", "metrics", "intervals")}
    config["warnings"] = warnings
    config["versions"] = job["versions"]

    (folder / CONFIG).write_text(dump_yaml(config), "utf-8")
    (folder / "README.md").write_text(model_card(config, description), "utf-8")
