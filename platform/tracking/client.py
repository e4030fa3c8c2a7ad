"""Where results are tracked: `MLFLOW_TRACKING_URI`, or a SQLite file in the home folder."""

import logging
import os
from pathlib import Path
from urllib.parse import urlsplit

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException
from mlflow.tracking._tracking_service import utils as mlflow_service

from cohlab.models.errors import UserError
from cohlab.platform.store.home_marker import recorded_places
from cohlab.platform.store.relocation import ARTIFACTS, EXPERIMENT, followed, local_path
from cohlab.platform.store.storage import digest, home
from cohlab.platform.store.upgrades import create_home, open_home
from cohlab.platform.tracking import database


def _users_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI", "")


def tracking_uri() -> str:
    """Return the address of MLflow's server or database."""
    return _users_uri() or database.sqlite_uri(database.database_path())


def outbox_folder() -> Path:
    """Return the folder of the writes that this MLflow has yet to get. It stays the same with a new password."""
    address = urlsplit(_users_uri())
    return home() / "outbox" / digest([address.netloc.rpartition("@")[2], address.path.rstrip("/")])


def patience() -> float:
    """Return the seconds that a command whose work is done waits for an MLflow that takes no writes."""
    given = os.environ.get("COHLAB_MLFLOW_WAIT") or ("600" if _users_uri() else "60")
    if not given.isdecimal() or not int(given):
        raise UserError(f"COHLAB_MLFLOW_WAIT must be a whole number of seconds above 0; got '{given}'.")
    return int(given)


def is_server(uri: str) -> bool:
    """Return whether a tracking address is that of an MLflow server, rather than of a database."""
    return uri.startswith(("http://", "https://"))


def connect() -> tuple[MlflowClient, str]:
    """Return a client and the id of cohlab's experiment. The database and the experiment are created if need be."""
    _configure_mlflow()
    open_home()
    create_home()
    # MLflow remembers each run's folder by its id alone, and would write a copied home's files into the original.
    mlflow_service._artifact_repos_cache.clear()
    try:
        with database.lock():  # two first commands must not both create the tables
            if not _users_uri():
                database.make_ready()
            client = MlflowClient(tracking_uri())
            return client, _experiment_id(client)
    except MlflowException as error:
        if not _users_uri():
            raise
        if "out-of-date database schema" in str(error):
            raise UserError(
                "The database at MLFLOW_TRACKING_URI has the schema of another MLflow. "
                "If it is older, back it up and run `mlflow db upgrade` on it; if it is newer, upgrade MLflow."
            ) from error
        # The cause is left out, since it repeats the address with any password in it.
        raise UserError("MLflow cannot be reached or used at the address in MLFLOW_TRACKING_URI.") from error


def _configure_mlflow() -> None:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)  # it prints tracebacks of what it raises
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # the default waits minutes for a wrong address


def _experiment_id(client: MlflowClient) -> str:
    experiment = client.get_experiment_by_name(EXPERIMENT)
    if experiment is None:
        artifacts = None if is_server(tracking_uri()) else (home() / ARTIFACTS).as_uri()
        return client.create_experiment(EXPERIMENT, artifacts, {"mlflow.experimentKind": "custom_model_development"})
    _refuse_a_former_home(local_path(experiment.artifact_location))
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    return experiment.experiment_id


def _refuse_a_former_home(artifacts: Path | None) -> None:
    """Refuse an outside database that points to a former home. It may still serve that one, so it is not rewritten."""
    if _users_uri() and artifacts and followed(artifacts, recorded_places()) != artifacts:
        raise UserError(
            f"The database at MLFLOW_TRACKING_URI keeps its files in {artifacts}, where this home used to be. "
            f"Copy it to {database.database_path()} and unset the variable, or name another database."
        )


def find_run(client: MlflowClient, run_id: str) -> Run:
    """Return the run with this id, or raise a `UserError`."""
    try:
        return client.get_run(run_id)
    except MlflowException as error:
        raise database.no_such_run(run_id) from error
