"""A model as it is served: texts in any ordinary form go in, and a row for each comes out."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.columns.fields import (
    find_columns,
    has_text_column,
    is_missing,
    make_record,
    normalized_name,
)
from cohlab.platform.corpus.reading.faults import NO_TEXT, Fault, within_limits
from cohlab.platform.corpus.reading.separators import divided_at_eos
from cohlab.platform.corpus.records import Record
from cohlab.platform.trained.predictor import Predictor

_INPUT_FORMS = "a list of texts, a list of dicts, a dict of lists or a DataFrame"
_TEXT_COLUMNS = "text, abstract, summary or sentences"


class ServedModel:
    """Answers MLflow's requests with the model that is saved in `folder`. It needs neither a home nor Ray."""

    def __init__(self, folder: Path) -> None:
        self.predictor = Predictor(folder, os.environ.get("COHLAB_MODEL_FILE"))
        self._lock = Lock()  # the server calls from several threads, and tokenizers keep state

    def predict(self, model_input: Any) -> pd.DataFrame:
        """Return a row for each text, with `order`, `sentences` and `score`."""
        records = [_record(row, number) for number, row in enumerate(_rows(model_input), 1)]
        with self._lock:
            orderings = self.predictor.order(records)
            scores = [_finite_or_none(scored.score) for scored in self.predictor.score(records)]
        return pd.DataFrame(
            {
                "order": [ordering.order for ordering in orderings],
                "sentences": [ordering.sentences for ordering in orderings],
                "score": pd.Series(scores, dtype=object if None in scores else float),
            }
        )


def _finite_or_none(score: float | None) -> float | None:
    return score if score is not None and math.isfinite(score) else None  # JSON has no NaN


def _as_python(value: Any) -> Any:
    """Turn NumPy's and pandas' types into Python's. MLflow's server wraps even single strings in arrays."""
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _as_python(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_python(item) for item in value]
    return None if value is pd.NA or value is pd.NaT else value


def _rows(model_input: Any) -> list[Any]:
    """Return one string, list of sentences or dict for each text of a request."""
    if isinstance(model_input, pd.DataFrame):
        columns = model_input.columns
        if columns.has_duplicates:
            raise UserError(f"The input has two columns named '{columns[columns.duplicated()][0]}'.")
        rows = model_input.itertuples(index=False, name=None)
        return [_as_python(dict(zip(columns, row, strict=True))) for row in rows]
    given = _as_python(model_input)
    if isinstance(given, str):
        return [given]
    if isinstance(given, dict):
        return _rows_of_dict(given)
    if isinstance(given, bytes | set | frozenset) or not isinstance(given, Iterable):
        raise UserError(f"The input must be {_INPUT_FORMS}; got {given!r:.60}.")
    return [_as_python(row) for row in given]


def _rows_of_dict(given: dict[str, Any]) -> list[Any]:
    """A dict holds columns if its text is a list, and is otherwise one row."""
    text_column = next(iter(find_columns(tuple(given), None).texts or given), "")
    texts = given.get(text_column)
    if not isinstance(texts, list):
        return [given]
    if normalized_name(text_column) == "sentences" and texts and all(isinstance(text, str) for text in texts):
        raise UserError(
            f'"{text_column}" may hold one text or several. Write [{{"sentences": [...]}}] for one, '
            'or {"text": [...]} for several.'
        )
    columns = {name: cells for name, cells in given.items() if isinstance(cells, list)}
    for name, cells in columns.items():
        if len(cells) != len(texts):
            raise UserError(
                f"The columns differ in length: '{text_column}' has {len(texts)}, and '{name}' {len(cells)}."
            )
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _record(row: Any, number: int) -> Record:
    """Read a row of a request as a row of a file is read."""
    where = f"Row {number} of the input"
    if isinstance(row, dict):
        row = _with_one_text(row, where)
    made = make_record(row, None, where, str(number))
    if isinstance(made, Record) and made.worse is not None:
        raise UserError(f"{where} holds a pair. Send each of its texts as a row of its own.")
    record = within_limits(made) if isinstance(made, Record) else made
    if isinstance(record, Record):
        return replace(record, text=divided_at_eos(record.text)) if isinstance(record.text, str) else record
    if record.reason == NO_TEXT:
        columns = ", ".join(map(repr, row)) or "none"
        raise Fault(NO_TEXT, where, f"Call it {_TEXT_COLUMNS}; the columns are {columns:.400}.").error()
    raise record.error()


def _with_one_text(row: dict[str, Any], where: str) -> dict[str, Any] | str:
    """Settle which cell is the text. A lone column is the text, whatever it is called, unless it is the id."""
    filled = {name: cell for name, cell in row.items() if not is_missing(cell)}  # a frame pads unlike records
    has_text = has_text_column(filled, None)
    if has_text:
        row = filled
    columns = find_columns(tuple(row), None)
    if len(columns.texts) > 1:
        if has_text:
            raise UserError(f"{where} has more than one text: {' and '.join(map(repr, columns.texts))}. Send one.")
        return ""  # all of its text columns are empty
    if len(row) == 1 and not (columns.texts or columns.id):
        return {"text": next(iter(row.values()))}
    return row
