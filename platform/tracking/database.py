"""The home's own MLflow database: made whole, checked, upgraded and pointed at the home before MLflow opens it."""

import os
import shutil
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from cohlab.models.errors import UserError
from cohlab.platform.store.damage import Flaw
from cohlab.platform.store.databases import MLFLOW, MLFLOW_DATABASE, backup_path, bring_up_to_date, opened
from cohlab.platform.store.relocation import ARTIFACTS, relocate
from cohlab.platform.store.storage import atomically, home, sweep_drafts

REMEDY = (
    f"Put back a copy of it, or begin a new one with `cohlab stored remove=mlflow/{MLFLOW_DATABASE}`. "
    "That loses MLflow's list of runs, and keeps every model, study and training."
)


def database_path() -> Path:
    """Return where the home's MLflow database lies."""
    return home() / MLFLOW_DATABASE


def sqlite_uri(path: Path) -> str:
    """Return the address by which MLflow opens a SQLite file."""
    return f"sqlite:///{quote(str(path))}"


def lock() -> FileLock:
    """Return the lock under which the database is created or upgraded."""
    return FileLock(home() / "mlflow.lock")


def no_such_run(run_id: str) -> UserError:
    """Return the error for an id that MLflow does not know."""
    where = "at MLFLOW_TRACKING_URI" if os.environ.get("MLFLOW_TRACKING_URI") else f"in {home()}"
    return UserError(f"There is no run '{run_id}' {where}. `train` and `tune` print their run's id.")


def is_lost() -> bool:
    """Return whether runs have left their files, and the database that listed them is gone."""
    return not database_path().exists() and any((home() / ARTIFACTS).glob("*"))


def make_ready() -> None:
    """Create the database, or check, upgrade and relocate it. The caller holds `lock`."""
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
        path = database_path()
        if path.exists():
            with atomically(backup_path(path, "damaged")) as draft:
                shutil.copyfile(path, draft)
        _create(path)


def _create(path: Path) -> None:
    """Create the database as a draft. MLflow takes many steps, and cannot open one that a kill left between two."""
    from mlflow import MlflowClient

    sweep_drafts(path.parent, f"{path.name}*")  # with their journals
    Path(f"{path}-journal").unlink(missing_ok=True)  # SQLite would apply it to the new file
    with atomically(path) as draft:
        MlflowClient(sqlite_uri(draft)).search_experiments()


def _upgrade(path: Path) -> None:
    import mlflow.db

    mlflow.db.commands.main(["upgrade", sqlite_uri(path)], standalone_mode=False)
