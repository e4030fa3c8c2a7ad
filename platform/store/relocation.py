"""Follow a home that was moved or copied. MLflow keeps absolute paths, and a run records where its data lay."""

import glob
import logging
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from cohlab.platform.store.damage import Damaged
from cohlab.platform.store.databases import MLFLOW_DATABASE, opened, tables
from cohlab.platform.store.home_marker import recorded_places, write_marker
from cohlab.platform.store.storage import home

EXPERIMENT = "cohlab"  # the MLflow experiment that holds every run
ARTIFACTS = "artifacts"  # the home's folder for the files of runs


class PathColumn(NamedTuple):
    """A column of MLflow's database that may hold a path."""

    table: str
    column: str
    condition: str = "1"  # SQL for the rows in which it does


PATH_COLUMNS = (
    PathColumn("experiments", "artifact_location"),
    PathColumn("runs", "artifact_uri"),
    PathColumn("logged_models", "artifact_location"),
    PathColumn("model_versions", "source"),
    PathColumn("model_versions", "storage_location"),
    PathColumn("workspaces", "default_artifact_root"),
    PathColumn("trace_tags", "value", "key = 'mlflow.artifactLocation'"),
)


def places(database: sqlite3.Connection) -> list[Path]:
    """Return the folders that the home has been in, by its marker and by its MLflow database."""
    folders = recorded_places()
    for (location,) in database.execute("SELECT artifact_location FROM experiments WHERE name = ?", [EXPERIMENT]):
        path = local_path(location)
        # A folder that holds the artifacts while the home has none is the user's own choice, and no former home.
        if path and path.name == ARTIFACTS and ((home() / ARTIFACTS).exists() or not path.exists()):
            folders.append(path.parent)
    return list(dict.fromkeys(folders))


def local_path(location: str | None) -> Path | None:
    """Return the path that an MLflow location stands for, or None if it is not on this machine."""
    if location and location.startswith(("/", "file:///")):
        return Path(unquote(location.removeprefix("file://")))
    return None


def followed(path: Path, former: Iterable[Path]) -> Path:
    """Return where `path` is now, if it lay in one of the home's `former` folders."""
    around = [folder for folder in (home(), *former) if path.is_relative_to(folder)]
    if not around:
        return path
    innermost = max(around, key=lambda folder: len(folder.parts))  # one may lie within another
    return home() / path.relative_to(innermost)


def followed_sources(data: Mapping[str, Any]) -> dict[str, Any]:
    """Return recorded `data.*` settings, in which a file that came along with the home is named where it is now."""
    settings = dict(data)
    for key in ("source", "train", "vectors"):
        if str(data.get(key)).startswith("/"):
            path = followed(Path(data[key]), recorded_places())
            if path.exists() or glob.glob(str(path), recursive=True):
                settings[key] = str(path)
    return settings


def follow_move(format_version: int) -> None:
    """Record the home's former folders in its marker, and point its MLflow database at the present one."""
    path = home() / MLFLOW_DATABASE
    former = recorded_places()
    with suppress(Damaged), opened(path, "") as database:  # damage is left to the commands that need the database
        former = places(database)
    write_marker(format_version, former)  # first, since the database is about to forget them
    with suppress(Damaged), opened(path, "") as database:
        relocate(database)


def relocate(database: sqlite3.Connection) -> None:
    """Point the home's MLflow database at the home, in one transaction. It writes only if the home has moved."""
    former = places(database)
    if _moved_paths(database, PATH_COLUMNS[0], former):
        database.execute("BEGIN IMMEDIATE")
        for where in PATH_COLUMNS:
            if changes := _moved_paths(database, where, former):
                database.executemany(f"UPDATE {where.table} SET {where.column} = ? WHERE rowid = ?", changes)
        database.execute("COMMIT")
        logging.getLogger("cohlab").info(f"The home has moved. MLflow's records now point to {home()}.")
    _anchor_default_experiment(database)


def _moved_paths(database: sqlite3.Connection, where: PathColumn, former: list[Path]) -> list[tuple[str, int]]:
    """Return the new location and the row id of each path in a column that has moved."""
    if where.table not in tables(database):  # in an older schema
        return []
    if where.column not in {name for _, name, *_ in database.execute(f"PRAGMA table_info({where.table})")}:
        return []
    changes = []
    query = f"SELECT rowid, {where.column} FROM {where.table} WHERE {where.condition}"
    for row_id, location in database.execute(query).fetchall():
        path = local_path(location)
        if path and (new_path := followed(path, former)) != path:
            changes.append((new_path.as_uri(), row_id))
    return changes


def _anchor_default_experiment(database: sqlite3.Connection) -> None:
    """Bring MLflow's default experiment into the home. MLflow puts it in the working folder of the first command."""
    unused = "experiment_id = 0 AND artifact_location LIKE '/%/mlruns/0' AND 0 NOT IN (SELECT experiment_id FROM runs)"
    if database.execute(f"SELECT 1 FROM experiments WHERE {unused}").fetchone():
        location = (home() / ARTIFACTS / "default").as_uri()
        database.execute(f"UPDATE experiments SET artifact_location = ? WHERE {unused}", [location])
