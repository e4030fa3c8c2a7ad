"""A model as MLflow calls it: texts in any ordinary form go in, and a row for each comes out."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import Array

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.faults import NO_TEXT, Fault, within_limits
from cohlab.platform.corpus.reading.fields import find_columns, holds_text, is_missing, make_record, plain
from cohlab.platform.corpus.reading.separators import as_given
from cohlab.platform.corpus.records import Record
from cohlab.platform.training.predictor import Predictor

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
FORMS = "a list of texts, a list of dicts, a dict of lists or a DataFrame"
NAMES = "text, abstract, summary or sentences"


class BadInput(MlflowException, UserError):
    """MLflow's server passes on the message of its own kind of error only."""


class Served:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self._turn = Lock()  # the server calls from several threads, and tokenizers keep state

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """A row for each text, with `order`, `sentences` and `score`."""
        try:
            records = [_record(row, number) for number, row in enumerate(_rows(model_input), 1)]
            with self._turn:
                orderings, scored = self.predictor.order(records), self.predictor.score(records)
        except UserError as error:
            raise BadInput(str(error), INVALID_PARAMETER_VALUE) from None
        scores = [each.score if each.score is not None and math.isfinite(each.score) else None for each in scored]
        return pd.DataFrame(
            {
                "order": [each.order for each in orderings],
                "sentences": [each.sentences for each in orderings],
                "score": pd.Series(scores, dtype=object if None in scores else float),  # JSON has no NaN
            }
        )


def _python(value: Any) -> Any:
    """MLflow's server wraps even single strings in arrays."""
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _python(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_python(each) for each in value]
    return None if value is pd.NA or value is pd.NaT else value


def _rows(given: Any) -> list[Any]:
    if isinstance(given, pd.DataFrame):
        if given.columns.has_duplicates:
            raise UserError(f"The input has two columns named '{given.columns[given.columns.duplicated()][0]}'.")
        return [_python(dict(zip(given.columns, row, strict=True))) for row in given.itertuples(False, None)]
    given = _python(given)
    if isinstance(given, dict):
        return _rows_of_dict(given)
    if isinstance(given, bytes | set | frozenset) or not isinstance(given, Iterable):
        raise UserError(f"The input must be {FORMS}; got {given!r:.60}.")
    return [given] if isinstance(given, str) else [_python(each) for each in given]


def _rows_of_dict(given: dict[str, Any]) -> list[Any]:
    """It holds columns if its text is a list, and is otherwise one row."""
    name = next(iter(find_columns(tuple(given), None).texts or given), "")
    if not isinstance(texts := given.get(name), list):
        return [given]
    if plain(name) == "sentences" and texts and all(isinstance(each, str) for each in texts):
        raise UserError(
            f'"{name}" may hold one text or several. Write [{{"sentences": [...]}}] for one, '
            'or {"text": [...]} for several.'
        )
    columns = {key: value for key, value in given.items() if isinstance(value, list)}
    for key in (key for key, value in columns.items() if len(value) != len(texts)):
        raise UserError(f"The columns differ in length: '{name}' has {len(texts)}, and '{key}' {len(columns[key])}.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _record(row: Any, number: int) -> Record:
    """As a row of a file is read. A lone column is the text, whatever it is called, unless it is the id."""
    where = f"Row {number} of the input"
    if isinstance(row, dict):
        filled = {name: cell for name, cell in row.items() if not is_missing(cell)}  # a frame pads unlike records
        row = filled if holds_text(filled, None) else row
        columns = find_columns(tuple(row), None)
        if len(columns.texts) > 1 and holds_text(filled, None):
            raise UserError(f"{where} has more than one text: {' and '.join(map(repr, columns.texts))}. Send one.")
        if len(columns.texts) > 1:
            row = ""
        elif len(row) == 1 and not (columns.texts or columns.id):
            row = {"text": next(iter(row.values()))}
    made = make_record(row, None, where, str(number))
    found = within_limits(made) if isinstance(made, Record) else made
    if isinstance(found, Record):
        return replace(found, text=as_given(found.text)) if isinstance(found.text, str) else found
    if found.reason == NO_TEXT:
        found = Fault(NO_TEXT, where, f"Call it {NAMES}; the columns are {', '.join(map(repr, row)) or 'none':.400}.")
    raise found.error()
