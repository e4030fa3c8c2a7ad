"""Models in MLflow: log one, find it again by its run id, and serve it as a pyfunc."""

import os
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
import pandas as pd

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.fields import TEXT_NAMES, plain
from cohlab.platform.corpus.records import Record
from cohlab.platform.store.storage import read_json
from cohlab.platform.tracking.client import connect, find_run
from cohlab.platform.training.job import Job
from cohlab.platform.training.predictor import Predictor, export

REQUIREMENTS = ("nltk", "numpy", "pyarrow", "scipy", "sentencex", "torch")  # and cohlab, which is not on PyPI


def save_model(job: Job, folder: Path) -> None:
    """Write a pyfunc model, which holds arrays and JSON: nothing is pickled, and there is no code."""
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
        self.client, _ = connect()
        tags = find_run(self.client, run_id).data.tags
        if not tags.keys() & {"winner", "cohlab.model"}:
            raise UserError(f"The run {run_id} holds no model. Those of `train`, of a study and of its winner do.")
        self.id = tags.get("winner", run_id)

    def predictor(self, /, **changes: Any) -> Predictor:
        with TemporaryDirectory() as scratch:
            return Predictor(Path(self.client.download_artifacts(self.id, "model/data/cohlab", scratch)), **changes)

    def data_settings(self) -> dict[str, Any]:
        """The `data.*` values that it was trained with."""
        return self._json("data.json")

    def config(self) -> dict[str, Any]:
        """The job's identity, with its decoding fields as they were set."""
        return self._json("config.json")

    def _json(self, name: str) -> Any:
        with TemporaryDirectory() as scratch:
            return read_json(Path(self.client.download_artifacts(self.id, name, scratch)))


def load(run_id: str, **changes: Any) -> Predictor:
    """The model of a run. `changes` are decoding fields such as `beam_width`, or `model_file`; see `Predictor`."""
    return ModelRun(run_id).predictor(**changes)


class _Pyfunc:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """A row for each text, with `order`, `sentences` and `score`."""
        texts: list[Any] = [model_input] if isinstance(model_input, str) else _texts(model_input)
        orderings, scores = self.predictor.order(texts), self.predictor.score(texts)
        columns = {
            "order": [each.order for each in orderings],
            "sentences": [each.sentences for each in orderings],
        }
        return pd.DataFrame({**columns, "score": [each.score for each in scores]})


def _texts(given: Any) -> list[str | list[str] | Record]:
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
