"""The list that the UI opens on: the runs that have no parent, newest first, each with its result and best model.

MLflow takes a list's filter and order from the address, but its columns only from a saved view, which is a tag of
the experiment. Its Models column shows the "logged models" whose source is that run.
"""

import json
from collections.abc import Mapping

from mlflow import MlflowClient
from mlflow.entities import Run

from cohlab.platform.store.migrations.runs import result_tag
from cohlab.platform.tracking.logged_models import link_best_model, mend_models_without_files, scores_in_words
from cohlab.platform.tracking.paging import all_pages
from cohlab.platform.tracking.writes import TAG_LENGTH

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
    mend_models_without_files(client, experiment)
    listed_runs = all_pages(client.search_runs, [experiment], TOP_LEVEL)
    for run in reversed(listed_runs):  # the list shows only the models logged last
        link_best_model(client, run)
        if "result" not in run.data.tags and run.info.status == "FINISHED" and (result := _result(client, run)):
            client.set_tag(run.info.run_id, "result", result[:TAG_LENGTH])


def _result(client: MlflowClient, run: Run) -> str:
    tags, verdicts = run.data.tags, {}
    if tags.get("kind") == "reproduction":
        return against_the_paper(run.data.metrics)
    if tags.get("kind") == "ablation":
        query = f"tags.`mlflow.parentRunId` = '{run.info.run_id}' and tags.kind = 'variant'"
        variants = client.search_runs([run.info.experiment_id], query, order_by=["start_time"])
        verdicts = {variant.info.run_name: variant.data.tags.get("verdict") for variant in variants}
    return result_tag(tags, run.data.metrics, scores_in_words(run), verdicts)


def against_the_paper(metrics: Mapping[str, float]) -> str:
    """Return the result of a reproduction in words, from the metrics of its run."""
    prefixes = [key.removesuffix("ours") for key in metrics if key.endswith("_ours")]
    gaps = [metrics[f"{prefix}difference"] for prefix in prefixes if f"{prefix}difference" in metrics]
    count = "1 score" if len(prefixes) == 1 else f"{len(prefixes)} scores"
    return f"{count}; ours minus published from {min(gaps):+.3f} to {max(gaps):+.3f}" if gaps else count
