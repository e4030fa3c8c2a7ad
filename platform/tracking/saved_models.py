"""A model in MLflow's pyfunc format: how it is written, and the loader that MLflow calls to serve it.

Every stored model names this module as its loader, so `_load_pyfunc` must stay here.
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import mlflow.pyfunc
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import Array

from cohlab.models.errors import UserError
from cohlab.platform.training.job import Job

if TYPE_CHECKING:
    import pandas as pd

# It has no input schema, since MLflow would enforce one before we see the input: it makes one row of
# {"text": [A, B]}, spreads a list of sentences over columns, and drops every column that the schema does not name.
SIGNATURE = ModelSignature(
    outputs=Schema(
        [
            ColSpec(Array(DataType.long), "order"),
            ColSpec(Array(DataType.string), "sentences"),
            ColSpec(DataType.double, "score", required=False),
        ]
    )
)
EXAMPLE = ["It is now out. A fire began on Monday. Crews fought it all night.", "We then prove it. We state a claim."]


def save_model(job: Job, folder: Path, save_predictor: Callable[[Job, Path], None]) -> None:
    """Write a pyfunc model: the files that `save_predictor` writes, pinned requirements, and cohlab as a wheel.

    Nothing is pickled.
    """
    from cohlab.platform.tracking.requirements import own_wheel, requirements  # a served model needs none of it

    wheel = own_wheel()
    needed = requirements(job)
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


class BadInput(MlflowException, UserError):
    """A user's mistake in a request. MLflow's server passes on the message of its own kind of error only."""


class _Pyfunc:
    """The object that MLflow serves."""

    def __init__(self, answer: Callable[[Any], "pd.DataFrame"]) -> None:
        self._answer = answer

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> "pd.DataFrame":
        """Return a row for each text, with `order`, `sentences` and `score`."""
        try:
            return self._answer(model_input)
        except UserError as error:
            raise BadInput(str(error), INVALID_PARAMETER_VALUE) from None


def _load_pyfunc(path: str) -> _Pyfunc:
    """Load the model in `path`. MLflow enters cohlab here, so this is the one import of a layer above tracking."""
    from cohlab.platform.trained.served_model import ServedModel

    return _Pyfunc(ServedModel(Path(path)).predict)
