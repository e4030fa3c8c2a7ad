"""Models in MLflow: log one, find it again by its run id, and serve it as a pyfunc."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from cohlab.models.errors import UserError
from cohlab.platform.store.damage import reading
from cohlab.platform.store.relocation import followed_sources
from cohlab.platform.store.storage import read_json
from cohlab.platform.tracking.run_files import run_files
from cohlab.platform.training.inventory import MODEL_REMEDY
from cohlab.platform.training.job import Job
from cohlab.platform.training.predictor import Predictor, export

if TYPE_CHECKING:
    from cohlab.platform.tracking.serving import Served

MODEL_FOLDER = "model/data/cohlab"  # among a run's artifacts


def save_model(job: Job, folder: Path, save_predictor: Callable[[Job, Path], None] = export) -> None:
    """Write a pyfunc model: arrays, JSON, any source of the user's own, and cohlab as a wheel. Nothing is pickled."""
    import mlflow.pyfunc
    from mlflow.models import Model

    from cohlab.platform.tracking.requirements import own_wheel, requirements
    from cohlab.platform.tracking.serving import EXAMPLE, SIGNATURE

    wheel, needed = own_wheel(), requirements(job)
    with TemporaryDirectory() as scratch:
        save_predictor(job, Path(scratch, "cohlab"))
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=__name__,
            data_path=f"{scratch}/cohlab",
            mlflow_model=Model(signature=SIGNATURE),
            input_example=EXAMPLE,
            pip_requirements=[*needed.lines, wheel.path],
            uv_project_path=scratch,  # or a uv project in the working folder would be taken for the model's
        )
    (folder / wheel.path).parent.mkdir()
    (folder / wheel.path).write_bytes(wheel.content)
    if needed.not_recorded:
        with (folder / "requirements.txt").open("a", encoding="utf-8") as listing:
            names = ", ".join(needed.not_recorded)
            listing.write(f"\n# Version in training unknown, so pinned as when the model was saved: {names}\n")


class ModelRun:
    """The run that holds a model: the one that is named, or the winner of that study."""

    def __init__(self, run_id: str) -> None:
        files = run_files(run_id)
        if not files.tags.keys() & {"winner", "cohlab.model"}:
            raise UserError(f"The run {run_id} holds no model. Those of `train`, of a study and of its winner do.")
        self.files = run_files(files.tags["winner"]) if "winner" in files.tags else files
        self.id = self.files.id

    def predictor(self, /, **changes: Any) -> Predictor:
        with self.files.artifact(MODEL_FOLDER) as folder:
            return Predictor(folder, **changes)

    def model_file(self, name: str) -> AbstractContextManager[Path]:
        """Give the path of one file of the saved model, good within the block."""
        return self.files.artifact(f"{MODEL_FOLDER}/{name}")

    def description(self) -> dict[str, Any]:
        """Return the saved model's `model.json`, without loading the model or running its code."""
        with self.model_file("model.json") as path, reading(path, MODEL_REMEDY):
            return read_json(path)

    def data_settings(self) -> dict[str, Any]:
        """The `data.*` values that it was trained with."""
        return followed_sources(self._json("data.json"))

    def config(self) -> dict[str, Any]:
        """The job's identity, with its decoding fields as they were set."""
        return self._json("config.json")

    def _json(self, name: str) -> Any:
        with self.files.artifact(name) as path, reading(path, MODEL_REMEDY):
            return read_json(path)


def _load_pyfunc(path: str) -> "Served":
    """MLflow calls this, by the module name stored in each logged model."""
    from cohlab.platform.tracking.serving import Served

    return Served(Predictor(Path(path), model_file=os.environ.get("COHLAB_MODEL_FILE")))
