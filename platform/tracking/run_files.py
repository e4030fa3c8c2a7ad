"""A run's tags and artifacts. Those in the home are read where they lie, since MLflow takes seconds to load."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from cohlab.platform.store.credentials import scrubbed
from cohlab.platform.store.damage import Damaged
from cohlab.platform.store.databases import opened
from cohlab.platform.store.relocation import ARTIFACTS, followed, local_path, places
from cohlab.platform.store.storage import home
from cohlab.platform.store.upgrades import open_home
from cohlab.platform.tracking.database import REMEDY, database_path, is_lost, no_such_run


@dataclass(frozen=True)
class RunFiles:
    id: str
    tags: dict[str, str]
    folder: Path | None  # None if only MLflow's client can reach them

    @contextmanager
    def artifact(self, name: str) -> Iterator[Path]:
        """The path of a file or folder, good within the block."""
        if self.folder:
            yield self.folder / name
            return
        from mlflow.exceptions import MlflowException

        from cohlab.platform.tracking.client import connect

        with TemporaryDirectory() as scratch:
            try:
                path = connect()[0].download_artifacts(self.id, name, scratch)
            except (MlflowException, OSError) as error:
                cause = scrubbed(str(error)).strip()[:200]
                raise Damaged(
                    f"MLflow does not give {name} of the run {self.id} ({cause}). "
                    "Check its artifact store, or repeat the command that made the run."
                ) from error
            yield Path(path)


def run_files(run_id: str) -> RunFiles:
    open_home()
    if os.environ.get("MLFLOW_TRACKING_URI"):
        from cohlab.platform.tracking.client import connect, find_run

        return RunFiles(run_id, find_run(connect()[0], run_id).data.tags, None)
    try:
        found = _listed(run_id) if database_path().exists() or is_lost() else None
    except Damaged as error:
        if not (found := _unlisted(run_id)):
            raise
        logging.getLogger("cohlab").warning(str(error))
    if not (found := found or _unlisted(run_id)):
        raise no_such_run(run_id)
    return found


def _listed(run_id: str) -> RunFiles | None:
    with opened(database_path(), REMEDY) as database:
        if not (row := database.execute("SELECT artifact_uri FROM runs WHERE run_uuid = ?", [run_id]).fetchone()):
            return None
        tags = dict(database.execute("SELECT key, value FROM tags WHERE run_uuid = ?", [run_id]))
        path = local_path(row[0])
        return RunFiles(run_id, tags, path and followed(path, places(database)))  # a read-only home is not relocated


def _unlisted(run_id: str) -> RunFiles | None:
    """A model outlives the database that listed it."""
    folder = home() / ARTIFACTS / run_id / "artifacts"
    if re.fullmatch("[0-9a-f]{32}", run_id) and (folder / "model").is_dir():
        return RunFiles(run_id, {"cohlab.model": "model"}, folder)
    return None
