"""Where results are tracked: `MLFLOW_TRACKING_URI`, or a SQLite file in the home folder."""

import logging
import os
from urllib.parse import quote

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from cohlab.models.errors import UserError
from cohlab.platform.runtime.storage import home

EXPERIMENT = "cohlab"


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{quote(str(home() / 'mlflow.db'))}"


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def connect() -> tuple[MlflowClient, str]:
    """A client, and the id of cohlab's experiment."""
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # the default waits minutes for a wrong address
    uri = tracking_uri()
    home().mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(home() / "mlflow.lock"):  # two first commands must not both create the tables
            client = MlflowClient(uri)
            if (found := client.get_experiment_by_name(EXPERIMENT)) is None:
                artifacts = None if is_server(uri) else (home() / "artifacts").as_uri()
                kind = {"mlflow.experimentKind": "custom_model_development"}
                return client, client.create_experiment(EXPERIMENT, artifacts, kind)
            if found.lifecycle_stage == "deleted":
                client.restore_experiment(found.experiment_id)
            return client, found.experiment_id
    except MlflowException as error:
        if not os.environ.get("MLFLOW_TRACKING_URI"):
            raise
        # The cause is left out, since it repeats the address with any password in it.
        raise UserError("MLflow cannot be reached or used at the address in MLFLOW_TRACKING_URI.") from error


def find_run(client: MlflowClient, run_id: str) -> Run:
    try:
        return client.get_run(run_id)
    except MlflowException as error:
        where = "at MLFLOW_TRACKING_URI" if os.environ.get("MLFLOW_TRACKING_URI") else f"in {home()}"
        raise UserError(f"There is no run '{run_id}' {where}. `train` and `tune` print their run's id.") from error
