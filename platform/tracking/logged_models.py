"""MLflow's "logged models": the entries of its Models column and tab, which "Register model" takes.

A listed run gets one for the model that it made. MLflow chooses where a logged model's files lie, so it holds a copy
of that run's `model` folder. A registered version therefore stays as it is, whatever becomes of the run.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput, Run

from cohlab.platform.reports.formats import markdown_text
from cohlab.platform.store.damage import flaws
from cohlab.platform.store.relocation import local_path
from cohlab.platform.tracking.page_links import page_of
from cohlab.platform.tracking.paging import all_pages
from cohlab.platform.tracking.run_files import MODEL_FOLDER
from cohlab.platform.training.inventory import MODEL_FILES

MODEL_TAGS = ("winner", "best_run", "cohlab.model")  # each can change which model is a run's best
LINKED = "cohlab.linked"  # on a listed run: the run whose model the list shows
BEST_RUN = "cohlab.run"  # the same, on the logged model
WITHOUT_FILES = "mlflow.model.isExternal"  # the release a8044ac logged its models so
DESCRIPTION = "mlflow.note.content"


def link_best_model(client: MlflowClient, run: Run) -> None:
    """Give a listed run a logged model with the files of its best model, if it made one."""
    tags, run_id, experiment = run.data.tags, run.info.run_id, run.info.experiment_id
    best_id = tags.get("winner") or tags.get("best_run")
    if not best_id and "cohlab.model" in tags:
        best_id = run_id
    if not best_id or "mlflow.parentRunId" in tags or tags.get(LINKED) == best_id:
        return
    if tags.get("kind") == "comparison":  # its models are listed with the runs that made them
        return
    best = _find(client, experiment, best_id)
    with _model_folder(client, best) as folder:
        if not best or not folder:
            return
        logged = client.search_logged_models([experiment], f"source_run_id = '{run_id}'")
        by_best_run = {model.tags[BEST_RUN]: model for model in logged if BEST_RUN in model.tags}
        model = by_best_run.pop(best_id, None)
        if not model:
            model_tags = {BEST_RUN: best_id, DESCRIPTION: _description(best)}
            model = client.create_logged_model(experiment, _name(best), run_id, model_tags, best.data.params)
        _fill(client, model, folder)

    for beaten in by_best_run.values():  # a study that went on has found a better one
        if not _user_has_touched(client, beaten):
            client.delete_logged_model(beaten.model_id)
    outputs = run.outputs.model_outputs if run.outputs else ()
    if model.model_id not in {output.model_id for output in outputs}:
        client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
    client.set_tag(run_id, LINKED, best_id)


def mend_models_without_files(client: MlflowClient, experiment: str) -> None:
    """Give the files to each model that a release logged without them, and so to its registered versions.

    One that never had any, such as an ablation's, is taken off the list. If the user has registered it or written
    on it, it stays, and is marked as failed.
    """
    for model in all_pages(client.search_logged_models, [experiment]):
        if not {BEST_RUN, WITHOUT_FILES} <= model.tags.keys():
            continue
        with _model_folder(client, _find(client, experiment, model.tags[BEST_RUN])) as folder:
            if folder:
                _fill(client, model, folder)
            elif not _user_has_touched(client, model):
                client.delete_logged_model(model.model_id)
            elif model.status != "FAILED" and not client.list_logged_model_artifacts(model.model_id):
                client.finalize_logged_model(model.model_id, "FAILED")


def scores_in_words(run: Run) -> str:
    """Return a run's objective on test and on dev, as far as it has them."""
    metric, metrics = run.data.params.get("metric"), run.data.metrics
    splits = [split for split in ("test", "dev") if f"{split}_{metric}" in metrics]
    return ", ".join(f"{split} {metric} {metrics[f'{split}_{metric}']:.3f}" for split in splits)


def _find(client: MlflowClient, experiment: str, run_id: str) -> Run | None:
    """Return None if the user has deleted the run."""
    matches = client.search_runs([experiment], f"run_id = '{run_id}'")
    return matches[0] if matches else None


@contextmanager
def _model_folder(client: MlflowClient, run: Run | None) -> Iterator[Path | None]:
    """Give the run's `model` folder, or None if it has no whole one. A download lasts until the block ends."""
    if not run or "cohlab.model" not in run.data.tags or not client.list_artifacts(run.info.run_id, "model"):
        yield None
        return
    with TemporaryDirectory() as scratch:
        artifacts = local_path(run.info.artifact_uri)
        if not artifacts:
            artifacts = Path(client.download_artifacts(run.info.run_id, "model", scratch)).parent
        yield None if flaws(artifacts / MODEL_FOLDER, MODEL_FILES) else artifacts / "model"


def _fill(client: MlflowClient, model: LoggedModel, folder: Path) -> None:
    """Copy the files into a logged model, and only then call it ready."""
    client.log_model_artifacts(model.model_id, str(folder))
    client.finalize_logged_model(model.model_id, "READY")
    if WITHOUT_FILES in model.tags:
        client.delete_logged_model_tag(model.model_id, WITHOUT_FILES)


def _user_has_touched(client: MlflowClient, model: LoggedModel) -> bool:
    """Return whether the user has registered the model, tagged it, changed its description, or given it files."""
    if any(key != BEST_RUN and not key.startswith("mlflow.") for key in model.tags):
        return True
    if WITHOUT_FILES in model.tags and client.list_logged_model_artifacts(model.model_id):
        return True
    best = _find(client, model.experiment_id, model.tags[BEST_RUN])
    if not best or model.tags.get(DESCRIPTION) != _description(best):  # without the run there is no telling
        return True
    return any(model.model_id in (version.source or "") for version in client.search_model_versions())


def _name(best: Run) -> str:
    name, params = best.info.run_name, best.data.params
    if "mlflow.parentRunId" in best.data.tags:
        name += f", {params.get('model')} on {params.get('corpus')}"
    return re.sub(r"""[/:.%"']""", " ", name).strip()[:250]  # MLflow refuses these in a model's name


def _description(best: Run) -> str:
    run_id = best.info.run_id
    page = page_of(best.info.experiment_id, run_id)
    result = markdown_text(best.data.tags.get("result") or scores_in_words(best))
    text = f"{result}\n\n[Its run]({page})"
    if "cohlab.model" in best.data.tags:
        text += f", [its files]({page}/artifacts/model)\n\n`cohlab order run={run_id} input=FILE`"
    return text
