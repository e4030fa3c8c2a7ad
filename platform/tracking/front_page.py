"""The list that the UI opens on: the runs that have no parent, newest first, each with its result and best model.

MLflow takes a list's filter and order from the address, but its columns only from a saved view, which is a tag of
the experiment. Its Models column shows the "logged models" whose source is that run, so each listed run gets one.
"""

import json
import re
from collections.abc import Iterator, Mapping

from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, Run

from cohlab.platform.reports.formats import markdown_text
from cohlab.platform.store.migrations.runs import result_tag
from cohlab.platform.tracking.writes import TAG_LENGTH

MODEL_TAGS = ("winner", "best_run", "cohlab.model")  # each can change which model is a run's best
LINKED = "cohlab.linked"  # the run whose model the list shows
BEST_RUN = "cohlab.run"  # the same, on the logged model
VIEW = "cohlab"
TOP_LEVEL = "tags.`mlflow.parentRunId` IS NULL"
COLUMNS = {  # with their widths
    "attributes.`Run Name`": 230,
    "runDateAndNestInfo": 150,
    "duration": 80,
    "attributes.`Models`": 150,
    "tags.`kind`": 100,
    "tags.`result`": 900,
}
STATE = {
    "searchFilter": TOP_LEVEL,
    "orderByKey": "attributes.start_time",
    "orderByAsc": False,
    "selectedColumns": list(COLUMNS),
    "columnOrder": list(COLUMNS),
    "columnWidths": COLUMNS,
}


def save_view(client: MlflowClient, experiment: str) -> None:
    """Save the list's filter, order and columns with the experiment, unless they are saved already."""
    stored = client.get_experiment(experiment)
    key = f"mlflow.sharedViewState.{VIEW}"
    view = json.dumps({"name": "cohlab results", "createdAt": stored.creation_time or 0, "state": json.dumps(STATE)})
    if stored.tags.get(key) != view:
        client.set_experiment_tag(experiment, key, view)


def fill_in(client: MlflowClient, experiment: str) -> None:
    """Give each listed run its best model and its result, if it lacks them."""
    for run in reversed(list(_top_level(client, experiment))):  # the list shows only the models logged last
        link_best_model(client, run)
        if "result" not in run.data.tags and run.info.status == "FINISHED" and (result := _result(client, run)):
            client.set_tag(run.info.run_id, "result", result[:TAG_LENGTH])


def _top_level(client: MlflowClient, experiment: str) -> Iterator[Run]:
    page = client.search_runs([experiment], TOP_LEVEL)
    yield from page
    while page.token:
        page = client.search_runs([experiment], TOP_LEVEL, page_token=page.token)
        yield from page


def _result(client: MlflowClient, run: Run) -> str:
    tags, verdicts = run.data.tags, {}
    if tags.get("kind") == "reproduction":
        return against_the_paper(run.data.metrics)
    if tags.get("kind") == "ablation":
        query = f"tags.`mlflow.parentRunId` = '{run.info.run_id}' and tags.kind = 'variant'"
        variants = client.search_runs([run.info.experiment_id], query, order_by=["start_time"])
        verdicts = {variant.info.run_name: variant.data.tags.get("verdict") for variant in variants}
    return result_tag(tags, run.data.metrics, _scores(run), verdicts)


def link_best_model(client: MlflowClient, run: Run) -> None:
    """Give a listed run a logged model, which describes its best model and links to the run that has the files."""
    tags, run_id, experiment = run.data.tags, run.info.run_id, run.info.experiment_id
    best_id = tags.get("winner") or tags.get("best_run")
    if not best_id and "cohlab.model" in tags:
        best_id = run_id
    if not best_id or "mlflow.parentRunId" in tags or tags.get(LINKED) == best_id:
        return
    matches = client.search_runs([experiment], f"run_id = '{best_id}'")
    if not matches:  # the user has deleted it
        return
    best = matches[0]

    logged = client.search_logged_models([experiment], f"source_run_id = '{run_id}'")
    by_best_run = {model.tags[BEST_RUN]: model for model in logged if BEST_RUN in model.tags}
    for beaten in by_best_run.keys() - {best_id}:  # a study that went on has found a better one
        client.delete_logged_model(by_best_run[beaten].model_id)
    model = by_best_run.get(best_id)
    if not model:
        model_tags = {BEST_RUN: best_id, "mlflow.model.isExternal": "true", "mlflow.note.content": _description(best)}
        model = client.create_logged_model(experiment, _name(best), run_id, model_tags, best.data.params)
    client.finalize_logged_model(model.model_id, "READY")
    outputs = run.outputs.model_outputs if run.outputs else ()
    if model.model_id not in {output.model_id for output in outputs}:
        client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
    client.set_tag(run_id, LINKED, best_id)


def _name(best: Run) -> str:
    name, params = best.info.run_name, best.data.params
    if "mlflow.parentRunId" in best.data.tags:
        name += f", {params.get('model')} on {params.get('corpus')}"
    return re.sub(r"""[/:.%"']""", " ", name).strip()[:250]  # MLflow refuses these in a model's name


def _description(best: Run) -> str:
    run_id = best.info.run_id
    page = f"#/experiments/{best.info.experiment_id}/runs/{run_id}"
    result = markdown_text(best.data.tags.get("result") or _scores(best))
    text = f"{result}\n\n[Its run]({page})"
    if "cohlab.model" in best.data.tags:
        text += f", [its files]({page}/artifacts/model)\n\n`cohlab order run={run_id} input=FILE`"
    return text


def _scores(run: Run) -> str:
    metric, metrics = run.data.params.get("metric"), run.data.metrics
    splits = [split for split in ("test", "dev") if f"{split}_{metric}" in metrics]
    return ", ".join(f"{split} {metric} {metrics[f'{split}_{metric}']:.3f}" for split in splits)


def against_the_paper(metrics: Mapping[str, float]) -> str:
    """Return the result of a reproduction in words, from the metrics of its run."""
    prefixes = [key.removesuffix("ours") for key in metrics if key.endswith("_ours")]
    gaps = [metrics[f"{prefix}difference"] for prefix in prefixes if f"{prefix}difference" in metrics]
    count = "1 score" if len(prefixes) == 1 else f"{len(prefixes)} scores"
    return f"{count}; ours minus published from {min(gaps):+.3f} to {max(gaps):+.3f}" if gaps else count
