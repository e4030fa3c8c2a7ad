"""Follow a home that was moved or copied. MLflow keeps absolute paths, and a run records where its data lay."""

import glob
import logging
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from cohlab.platform.store.databases import tables
from cohlab.platform.store.storage import home, read_json

MARKER = "home.json"  # its format, and every folder that it has been in
EXPERIMENT = "cohlab"
ARTIFACTS = "artifacts"

# The columns of MLflow's database that may hold a path, each with the rows in which it does.
PATH_COLUMNS = (
    ("experiments", "artifact_location", "1"),
    ("runs", "artifact_uri", "1"),
    ("logged_models", "artifact_location", "1"),
    ("model_versions", "source", "1"),
    ("model_versions", "storage_location", "1"),
    ("workspaces", "default_artifact_root", "1"),
    ("trace_tags", "value", "key = 'mlflow.artifactLocation'"),
)


def recorded_places() -> list[Path]:
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        return [Path(each) for each in read_json(home() / MARKER)["places"]]
    return []


def places(database: sqlite3.Connection) -> list[Path]:
    """Where the home has been, by its own record and by that of its MLflow database."""
    found = recorded_places()
    for (location,) in database.execute("SELECT artifact_location FROM experiments WHERE name = ?", [EXPERIMENT]):
        path = local_path(location)
        # A folder that holds the artifacts while the home has none is the user's own choice.
        if path and path.name == ARTIFACTS and ((home() / ARTIFACTS).exists() or not path.exists()):
            found.append(path.parent)
    return list(dict.fromkeys(found))


def local_path(location: str | None) -> Path | None:
    """The path that MLflow means, if it is one of this machine."""
    if location and location.startswith(("/", "file:///")):
        return Path(unquote(location.removeprefix("file://")))
    return None


def followed(path: Path, former: Iterable[Path]) -> Path:
    """Where `path` is now. One place may lie within another, so the innermost decides."""
    around = [each for each in (home(), *former) if path.is_relative_to(each)]
    return home() / path.relative_to(max(around, key=lambda each: len(each.parts))) if around else path


def followed_sources(data: Mapping[str, Any]) -> dict[str, Any]:
    """Recorded `data.*` settings, in which a file that came along with the home is named where it is now."""
    found = dict(data)
    for key in ("source", "vectors"):
        if str(data.get(key)).startswith("/"):
            path = followed(Path(data[key]), recorded_places())
            if path.exists() or glob.glob(str(path), recursive=True):
                found[key] = str(path)
    return found


def relocate(database: sqlite3.Connection) -> None:
    """Point the home's MLflow database at the home, in one transaction. It writes only if the home has moved."""
    former = places(database)
    if _changes(database, *PATH_COLUMNS[0], former):
        database.execute("BEGIN IMMEDIATE")
        for table, column, rows in PATH_COLUMNS:
            if changes := _changes(database, table, column, rows, former):
                database.executemany(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", changes)
        database.execute("COMMIT")
        logging.getLogger("cohlab").info(f"The home has moved. MLflow's records now point to {home()}.")
    _anchor_default_experiment(database)


def _changes(database: sqlite3.Connection, table: str, column: str, rows: str, former: list[Path]) -> list[Any]:
    if table not in tables(database) or column not in {
        row[1] for row in database.execute(f"PRAGMA table_info({table})")
    }:
        return []  # an older schema
    stored = database.execute(f"SELECT rowid, {column} FROM {table} WHERE {rows}").fetchall()
    paths = ((row, path) for row, location in stored if (path := local_path(location)))
    return [(now.as_uri(), row) for row, path in paths if (now := followed(path, former)) != path]


def _anchor_default_experiment(database: sqlite3.Connection) -> None:
    """MLflow puts it under the working directory of the first command, which does not move with the home."""
    unused = "experiment_id = 0 AND artifact_location LIKE '/%/mlruns/0' AND 0 NOT IN (SELECT experiment_id FROM runs)"
    if database.execute(f"SELECT 1 FROM experiments WHERE {unused}").fetchone():
        location = (home() / ARTIFACTS / "default").as_uri()
        database.execute(f"UPDATE experiments SET artifact_location = ? WHERE {unused}", [location])
