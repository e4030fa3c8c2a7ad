"""Models in MLflow: log one, find it again by its run id, and serve it as a pyfunc."""

from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow import MlflowClient

from cohlab.models.errors import UserError
from cohlab.platform.corpus.records import Record
from cohlab.platform.runtime.storage import read_json
from cohlab.platform.tracking.client import connect, find_run
from cohlab.platform.training.job import Job
from cohlab.platform.training.predictor import Predictor, export

REQUIREMENTS = ("nltk", "numpy", "pyarrow", "scipy", "sentencex", "torch")  # and cohlab, which is not on PyPI
TEXT_COLUMNS = ("abstract", "text", "summary", "sentences")


def log_model(client: MlflowClient, run_id: str, job: Job) -> None:
    """As `runs:/RUN/model`. It holds arrays and JSON; nothing is pickled."""
    with TemporaryDirectory() as scratch:
        export(job, Path(scratch, "cohlab"))
        mlflow.pyfunc.save_model(
            f"{scratch}/model",
            loader_module=__name__,
            data_path=f"{scratch}/cohlab",
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS],
        )
        client.log_artifacts(run_id, f"{scratch}/model", "model")
    client.set_tag(run_id, "cohlab.model", "model")


def _model_run(run_id: str) -> tuple[MlflowClient, str]:
    """The run that holds the model: this one, or the winner of this study."""
    client, _ = connect()
    tags = find_run(client, run_id).data.tags
    if not tags.keys() & {"winner", "cohlab.model"}:
        raise UserError(f"The run {run_id} holds no model. Those of `train`, of a study and of its winner do.")
    return client, tags.get("winner", run_id)


def load(run_id: str, **decoding: Any) -> Predictor:
    """The model of a run. `decoding` changes fields such as `beam_width`."""
    client, run_id = _model_run(run_id)
    with TemporaryDirectory() as scratch:
        return Predictor(Path(client.download_artifacts(run_id, "model/data/cohlab", scratch)), **decoding)


def data_settings(run_id: str) -> dict[str, Any]:
    """The `data.*` values that the run was trained with."""
    client, run_id = _model_run(run_id)
    with TemporaryDirectory() as scratch:
        return read_json(Path(client.download_artifacts(run_id, "data.json", scratch)))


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
        names = [each for each in given if str(each).lower() in TEXT_COLUMNS or len(given.columns) == 1]
        if len(names) != 1:
            raise UserError(f"The input needs exactly one column named {', '.join(TEXT_COLUMNS)}.")
        given = given[names[0]].fillna("")
    return list(given)


def _load_pyfunc(path: str) -> _Pyfunc:
    """MLflow calls this, by the module name stored in each logged model."""
    return _Pyfunc(Predictor(Path(path)))
