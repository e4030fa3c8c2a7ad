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
from cohlab.platform.tracking.writes import TAG_LENGTH

MODEL_TAGS = ("winner", "best_run", "cohlab.model")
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
    found = client.get_experiment(experiment)
    view = json.dumps({"name": "cohlab results", "createdAt": found.creation_time or 0, "state": json.dumps(STATE)})
    if found.tags.get(key := f"mlflow.sharedViewState.{VIEW}") != view:
        client.set_experiment_tag(experiment, key, view)


def fill_in(client: MlflowClient, experiment: str) -> None:
    """Give the runs of earlier releases what the view shows."""
    for run in reversed(list(_top_level(client, experiment))):  # the list shows only the models logged last
        link_best_model(client, run)
        if "result" not in run.data.tags and run.info.status == "FINISHED" and (line := _result(client, run)):
            client.set_tag(run.info.run_id, "result", line[:TAG_LENGTH])


def _top_level(client: MlflowClient, experiment: str) -> Iterator[Run]:
    yield from (page := client.search_runs([experiment], TOP_LEVEL))
    while page.token:
        yield from (page := client.search_runs([experiment], TOP_LEVEL, page_token=page.token))


def link_best_model(client: MlflowClient, run: Run) -> None:
    """The logged model describes the best model and leads to its run, where the files stay."""
    tags, own = run.data.tags, run.info.run_id
    best_id = tags.get("winner") or tags.get("best_run") or ("cohlab.model" in tags and own)
    if not best_id or "mlflow.parentRunId" in tags or tags.get(LINKED) == best_id:
        return
    experiment = run.info.experiment_id
    if not (best := next(iter(client.search_runs([experiment], f"run_id = '{best_id}'")), None)):
        return  # the user has deleted it
    earlier = client.search_logged_models([experiment], f"source_run_id = '{own}'")
    ours = {each.tags[BEST_RUN]: each for each in earlier if BEST_RUN in each.tags}
    for beaten in ours.keys() - {best_id}:  # a study that went on has found a better one
        client.delete_logged_model(ours[beaten].model_id)
    marks = {BEST_RUN: best_id, "mlflow.model.isExternal": "true", "mlflow.note.content": _description(best)}
    model = ours.get(best_id) or client.create_logged_model(experiment, _name(best), own, marks, best.data.params)
    client.finalize_logged_model(model.model_id, "READY")
    if model.model_id not in {each.model_id for each in (run.outputs.model_outputs if run.outputs else ())}:
        client.log_outputs(own, [LoggedModelOutput(model.model_id, 0)])
    client.set_tag(own, LINKED, best_id)


def _name(best: Run) -> str:
    name, params = best.info.run_name, best.data.params
    if "mlflow.parentRunId" in best.data.tags:
        name += f", {params.get('model')} on {params.get('corpus')}"
    return re.sub(r"""[/:.%"']""", " ", name).strip()[:250]  # MLflow refuses these in a model's name


def _description(best: Run) -> str:
    run_id, has_files = best.info.run_id, "cohlab.model" in best.data.tags
    page = f"#/experiments/{best.info.experiment_id}/runs/{run_id}"
    links = [f"[Its run]({page})", *([f"[its files]({page}/artifacts/model)"] if has_files else [])]
    use = [f"`cohlab order run={run_id} input=FILE`"] if has_files else []
    return "\n\n".join([markdown_text(best.data.tags.get("result") or _scores(best)), ", ".join(links), *use])


def _result(client: MlflowClient, run: Run) -> str:
    """From what the first release logged."""
    tags, metrics = run.data.tags, run.data.metrics
    if tags.get("kind") == "ablation":
        query = f"tags.`mlflow.parentRunId` = '{run.info.run_id}' and tags.kind = 'variant'"
        variants = client.search_runs([run.info.experiment_id], query, order_by=["start_time"])
        verdicts = {each.info.run_name: each.data.tags.get("verdict") for each in variants}
        told = "; ".join(f"{name} {verdict}" for name, verdict in verdicts.items() if verdict not in (None, "baseline"))
        return f"{tags.get('split')} {tags.get('metric')} against the baseline: {told}"
    if tags.get("kind") == "reproduction":
        return against_the_paper(metrics)
    trials = sum(value for key, value in metrics.items() if key.startswith("trials_"))
    return _scores(run) + (f"; best of {trials:.0f} trials" if trials else "")


def _scores(run: Run) -> str:
    metric, metrics = run.data.params.get("metric"), run.data.metrics
    splits = (each for each in ("test", "dev") if f"{each}_{metric}" in metrics)
    return ", ".join(f"{split} {metric} {metrics[f'{split}_{metric}']:.3f}" for split in splits)


def against_the_paper(metrics: Mapping[str, float]) -> str:
    """The result of a reproduction, from the metrics of its run."""
    scores = [key.removesuffix("ours") for key in metrics if key.endswith("_ours")]
    gaps = [metrics[f"{each}difference"] for each in scores if f"{each}difference" in metrics]
    told = f"{len(scores)} score{'s' * (len(scores) != 1)}"
    return told + (f"; ours minus published from {min(gaps):+.3f} to {max(gaps):+.3f}" if gaps else "")
