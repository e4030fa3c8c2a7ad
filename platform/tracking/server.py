"""Serve the MLflow UI on loopback, in this process."""

import json
import logging
import os
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import uvicorn
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from cohlab.platform.store.credentials import scrubbed, without_credentials
from cohlab.platform.store.relocation import ARTIFACTS
from cohlab.platform.store.storage import home
from cohlab.platform.tracking import front_page, page_links
from cohlab.platform.tracking.client import connect, find_run, tracking_uri

MODE = "machine_learning"  # or the UI opens in its mode for language-model traces
# The browser keeps the mode and a list's columns, and never sends the part of an address that names the page.
SCRIPT = """<script>
for (const [key, value] of Object.entries(%s)) if (!localStorage.getItem(key)) localStorage.setItem(key, value);
if (!location.hash) location.replace(%s);
</script>"""


def user_interface(listener: socket.socket | None, run_id: str | None) -> tuple[str, Callable[[], object]]:
    """Return the address of the results, and a function that serves them until it is interrupted.

    Without a `listener` the address is that of the tracking server, which has a UI of its own.
    """
    client, experiment = connect()
    run = find_run(client, run_id) if run_id else None
    front = _front_page(client, experiment)
    page = front
    if run:
        report = run.data.tags.get("cohlab.opens")
        artifact = f"/artifacts/{report}" if report else ""
        page = f"{page_links.page_of(run.info.experiment_id, run.info.run_id)}{artifact}?workflowType={MODE}"
    if listener is None:
        return f"{without_credentials(tracking_uri()).rstrip('/')}/{page}", lambda: None
    config = uvicorn.Config(_application(experiment, front), log_level="error", timeout_graceful_shutdown=3)
    host, port = listener.getsockname()
    return f"http://{host}:{port}/{page}", lambda: uvicorn.Server(config).run([listener])


def _front_page(client: MlflowClient, experiment: str) -> str:
    """Set up the list of results, and return the part of an address that opens it."""
    query = {"searchFilter": front_page.TOP_LEVEL}
    try:
        front_page.save_view(client, experiment)
        query = {"viewStateShareKey": front_page.VIEW}
        front_page.fill_in(client, experiment)
    except (MlflowException, OSError) as error:  # as for a user who may only read
        cause = scrubbed(str(error)).strip()[:200]
        logging.getLogger("cohlab").warning(f"The list may lack results and models, since MLflow refused: {cause}")
    return f"#/experiments/{experiment}/runs?{urlencode(query | {'workflowType': MODE})}"


def _application(experiment: str, front: str) -> Any:
    """Return MLflow's web application, with our scripts added to its first page."""
    # Job execution needs more processes, for features that are not used.
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    from mlflow.server import app
    from mlflow.server.constants import ARTIFACT_ROOT_ENV_VAR, BACKEND_STORE_URI_ENV_VAR
    from mlflow.server.fastapi_app import create_fastapi_app

    os.environ[BACKEND_STORE_URI_ENV_VAR] = tracking_uri()
    os.environ[ARTIFACT_ROOT_ENV_VAR] = str(home() / ARTIFACTS)
    for name in ("mlflow", app.name):  # it logs as errors requests that the UI makes and recovers from
        logging.getLogger(name).setLevel(logging.CRITICAL)
    list_key = f"MLflowLocalStorage-1.1-ExperimentPage-{json.dumps([experiment])}-ReactComponentState"
    local_storage = {
        "mlflow.workflowType_v1": json.dumps(MODE),
        "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": "true",  # or a chat panel takes a quarter of the window
        list_key: json.dumps(front_page.STATE),
    }
    script = SCRIPT % (json.dumps(local_storage), json.dumps(front)) + page_links.RECEIVING_SCRIPT
    index = Path(str(app.static_folder), "index.html").read_text("utf-8").replace("<head>", f"<head>{script}")
    app.view_functions["serve"] = lambda: index
    return create_fastapi_app(app)
