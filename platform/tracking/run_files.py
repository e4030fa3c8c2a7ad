"""A run's tags and artifacts. Those in the home are read where they lie, since MLflow takes seconds to load."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from cohlab.models.errors import UserError
from cohlab.platform.store.credentials import scrubbed
from cohlab.platform.store.damage import Damaged
from cohlab.platform.store.databases import opened
from cohlab.platform.store.relocation import ARTIFACTS, followed, local_path, places
from cohlab.platform.store.storage import home
from cohlab.platform.store.upgrades import open_home
from cohlab.platform.tracking.database import REMEDY, database_path, is_lost, no_such_run

MODEL_FOLDER = "model/data/cohlab"  # where a run's artifacts hold its saved model


@dataclass(frozen=True)
class RunFiles:
    """What is stored with one run."""

    id: str
    tags: dict[str, str]
    folder: Path | None  # None if only MLflow's client can reach them

    @contextmanager
    def artifact(self, name: str) -> Iterator[Path]:
        """Give the path of a file or folder. One that had to be downloaded lasts only until the block ends."""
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


def files_of_model_run(run_id: str) -> RunFiles:
    """Return the files of the run that holds a model: the one that is named, or the winner of that study."""
    files = run_files(run_id)
    if "winner" in files.tags:
        return run_files(files.tags["winner"])
    if "cohlab.model" not in files.tags:
        raise UserError(f"The run {run_id} holds no model. Those of `train`, of a study and of its winner do.")
    return files


def run_files(run_id: str) -> RunFiles:
    """Find a run in MLflow, or raise a `UserError`."""
    open_home()
    if os.environ.get("MLFLOW_TRACKING_URI"):
        from cohlab.platform.tracking.client import connect, find_run

        return RunFiles(run_id, find_run(connect()[0], run_id).data.tags, None)
    try:
        files = _from_database(run_id) if database_path().exists() or is_lost() else None
    except Damaged as error:
        files = _from_artifacts(run_id)
        if not files:
            raise
        logging.getLogger("cohlab").warning(str(error))
    files = files or _from_artifacts(run_id)
    if not files:
        raise no_such_run(run_id)
    return files


def _from_database(run_id: str) -> RunFiles | None:
    with opened(database_path(), REMEDY) as database:
        row = database.execute("SELECT artifact_uri FROM runs WHERE run_uuid = ?", [run_id]).fetchone()
        if not row:
            return None
        tags = dict(database.execute("SELECT key, value FROM tags WHERE run_uuid = ?", [run_id]))
        folder = local_path(row[0])
        if folder:
            folder = followed(folder, places(database))  # a read-only home that has moved still lists its old place
        return RunFiles(run_id, tags, folder)


def _from_artifacts(run_id: str) -> RunFiles | None:
    """Find a run's model by its folder alone, as it outlives the database that listed it."""
    folder = home() / ARTIFACTS / run_id / "artifacts"
    if re.fullmatch("[0-9a-f]{32}", run_id) and (folder / "model").is_dir():
        return RunFiles(run_id, {"cohlab.model": "model"}, folder)
    return None
