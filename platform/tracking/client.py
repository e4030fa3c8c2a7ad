"""Where results are tracked: `MLFLOW_TRACKING_URI`, or a SQLite file in the home folder."""

import logging
import os
from pathlib import Path
from urllib.parse import quote, urlsplit

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from cohlab.models.errors import UserError
from cohlab.platform.store.storage import atomically, digest, home

EXPERIMENT = "cohlab"


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or _sqlite(home() / "mlflow.db")


def _sqlite(path: Path) -> str:
    return f"sqlite:///{quote(str(path))}"


def outbox_folder() -> Path:
    """Of the writes that this MLflow has yet to get. A new password keeps the folder."""
    address = urlsplit(os.environ.get("MLFLOW_TRACKING_URI", ""))
    return home() / "outbox" / digest([address.netloc.rpartition("@")[2], address.path.rstrip("/")])


def patience() -> float:
    """The seconds that a command whose work is done waits for an MLflow that takes no writes."""
    given = os.environ.get("COHLAB_MLFLOW_WAIT") or ("600" if os.environ.get("MLFLOW_TRACKING_URI") else "60")
    if not given.isdecimal() or not int(given):
        raise UserError(f"COHLAB_MLFLOW_WAIT must be a whole number of seconds above 0; got '{given}'.")
    return int(given)


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def connect() -> tuple[MlflowClient, str]:
    """A client, and the id of cohlab's experiment."""
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)  # it prints tracebacks of what it raises
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # the default waits minutes for a wrong address
    uri = tracking_uri()
    home().mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(home() / "mlflow.lock"):  # two first commands must not both create the tables
            if not os.environ.get("MLFLOW_TRACKING_URI"):
                _create_database(home() / "mlflow.db")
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


def _create_database(path: Path) -> None:
    """MLflow makes its tables in many steps, and cannot open a database that a kill left between two."""
    if not path.exists():
        for left in path.parent.glob(f".draft-*-{path.name}*"):
            left.unlink()
        with atomically(path) as draft:
            MlflowClient(_sqlite(draft)).search_experiments()


def find_run(client: MlflowClient, run_id: str) -> Run:
    try:
        return client.get_run(run_id)
    except MlflowException as error:
        where = "at MLFLOW_TRACKING_URI" if os.environ.get("MLFLOW_TRACKING_URI") else f"in {home()}"
        raise UserError(f"There is no run '{run_id}' {where}. `train` and `tune` print their run's id.") from error
