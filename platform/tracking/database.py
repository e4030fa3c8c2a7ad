"""The home's own MLflow database: made whole, checked, upgraded and pointed at the home before MLflow opens it."""

import os
import shutil
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from cohlab.models.errors import UserError
from cohlab.platform.store.damage import Flaw
from cohlab.platform.store.databases import MLFLOW, backup_path, bring_up_to_date, opened
from cohlab.platform.store.relocation import ARTIFACTS, relocate
from cohlab.platform.store.storage import atomically, home
from cohlab.platform.store.upgrades import MLFLOW_DATABASE

REMEDY = (
    f"Put back a copy of it, or begin a new one with `cohlab stored remove=mlflow/{MLFLOW_DATABASE}`. "
    "That loses MLflow's list of runs, and keeps every model, study and training."
)


def database_path() -> Path:
    return home() / MLFLOW_DATABASE


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(str(path))}"


def lock() -> FileLock:
    return FileLock(home() / "mlflow.lock")


def no_such_run(run_id: str) -> UserError:
    where = "at MLFLOW_TRACKING_URI" if os.environ.get("MLFLOW_TRACKING_URI") else f"in {home()}"
    return UserError(f"There is no run '{run_id}' {where}. `train` and `tune` print their run's id.")


def is_lost() -> bool:
    """Whether runs have left their files, and the database that listed them is gone."""
    return not database_path().exists() and any((home() / ARTIFACTS).glob("*"))


def make_ready() -> None:
    """Under `lock`."""
    path = database_path()
    if is_lost():
        raise Flaw(path, missing=True).error(REMEDY)
    if not path.exists():
        _create(path)
    bring_up_to_date(path, MLFLOW, _upgrade, REMEDY)
    if os.access(path, os.W_OK):
        with opened(path, REMEDY) as database:
            relocate(database)


def begin_anew() -> None:
    """Put an empty database in the place of a damaged one, which is kept among the backups."""
    with lock():
        if (path := database_path()).exists():
            with atomically(backup_path(path, "damaged")) as draft:
                shutil.copyfile(path, draft)
        _create(path)


def _create(path: Path) -> None:
    """MLflow makes its tables in many steps, and cannot open a database that a kill left between two."""
    for left in (*path.parent.glob(f".draft-*-{path.name}*"), *path.parent.glob(f"{path.name}-journal")):
        left.unlink()
    with atomically(path) as draft:
        from mlflow import MlflowClient

        MlflowClient(sqlite_uri(draft)).search_experiments()


def _upgrade(path: Path) -> None:
    import mlflow.db

    mlflow.db.commands.main(["upgrade", sqlite_uri(path)], standalone_mode=False)
