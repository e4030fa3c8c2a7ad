"""Models in MLflow: log one, find it again by its run id, and serve it as a pyfunc."""

import os
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.fields import TEXT_NAMES, plain
from cohlab.platform.corpus.records import Record
from cohlab.platform.store.damage import reading
from cohlab.platform.store.relocation import followed_sources
from cohlab.platform.store.storage import read_json
from cohlab.platform.tracking.run_files import run_files
from cohlab.platform.training.inventory import MODEL_REMEDY
from cohlab.platform.training.job import Job
from cohlab.platform.training.predictor import Predictor, export

if TYPE_CHECKING:
    import pandas as pd

REQUIREMENTS = ("nltk", "numpy", "pyarrow", "scipy", "sentencex", "torch")  # and cohlab, which is not on PyPI


def save_model(job: Job, folder: Path) -> None:
    """Write a pyfunc model, which holds arrays, JSON and any source of the user's own: nothing is pickled."""
    import mlflow.pyfunc

    with TemporaryDirectory() as scratch:
        export(job, Path(scratch, "cohlab"))
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=__name__,
            data_path=f"{scratch}/cohlab",
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS],
        )


class ModelRun:
    """The run that holds a model: the one that is named, or the winner of that study."""

    def __init__(self, run_id: str) -> None:
        files = run_files(run_id)
        if not files.tags.keys() & {"winner", "cohlab.model"}:
            raise UserError(f"The run {run_id} holds no model. Those of `train`, of a study and of its winner do.")
        self.files = run_files(files.tags["winner"]) if "winner" in files.tags else files
        self.id = self.files.id

    def predictor(self, /, **changes: Any) -> Predictor:
        with self.files.artifact("model/data/cohlab") as folder:
            return Predictor(folder, **changes)

    def data_settings(self) -> dict[str, Any]:
        """The `data.*` values that it was trained with."""
        return followed_sources(self._json("data.json"))

    def config(self) -> dict[str, Any]:
        """The job's identity, with its decoding fields as they were set."""
        return self._json("config.json")

    def _json(self, name: str) -> Any:
        with self.files.artifact(name) as path, reading(path, MODEL_REMEDY):
            return read_json(path)


class _Pyfunc:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> "pd.DataFrame":
        """A row for each text, with `order`, `sentences` and `score`."""
        import pandas as pd

        texts: list[Any] = [model_input] if isinstance(model_input, str) else _texts(model_input)
        orderings, scores = self.predictor.order(texts), self.predictor.score(texts)
        columns = {
            "order": [each.order for each in orderings],
            "sentences": [each.sentences for each in orderings],
        }
        return pd.DataFrame({**columns, "score": [each.score for each in scores]})


def _texts(given: Any) -> list[str | list[str] | Record]:
    import pandas as pd

    if isinstance(given, dict):
        given = pd.DataFrame({key: [value] if isinstance(value, str) else value for key, value in given.items()})
    if isinstance(given, pd.DataFrame):
        names = [each for each in given if plain(str(each)) in TEXT_NAMES or len(given.columns) == 1]
        if len(names) != 1:
            raise UserError(f"The input needs exactly one column named {', '.join(TEXT_NAMES)}.")
        given = given[names[0]].fillna("")
    return list(given)


def _load_pyfunc(path: str) -> _Pyfunc:
    """MLflow calls this, by the module name stored in each logged model."""
    return _Pyfunc(Predictor(Path(path), model_file=os.environ.get("COHLAB_MODEL_FILE")))
