"""Texts that a Python caller holds become JSON Lines, so that they take the same readers and checks as any file."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa

from cohlab.models.errors import UserError, unknown
from cohlab.platform.corpus.reading.columns.fields import OTHER_TEXTS, find_columns, further_columns
from cohlab.platform.corpus.reading.columns.split_columns import split_named
from cohlab.platform.corpus.reading.formats.parquet import string_columns
from cohlab.platform.corpus.records import SPLITS
from cohlab.platform.store.damage import seal
from cohlab.platform.store.storage import DRAFT, IN_HOME, digest, home, naming_a_full_disk, sweep_drafts
from cohlab.platform.store.upgrades import open_home
from cohlab.platform.store.usage import use

NAME = "data"  # of the folder that is written, and so of the corpus
FORMS = "a path, a list of texts, a DataFrame, an Arrow table, a Hugging Face data set, or a dict of them by split"
BATCH_ROWS = 1000
_ABANDONED_SECONDS = 24 * 3600  # a draft this old was left by a killed process

Row = dict[Any, Any]


def keep(data: Any, text_field: str | None = None, named: Collection[str] = (), further: Collection[str] = ()) -> str:
    """Store `data` in the home under the hash of its content, where `evaluate` finds it again. Return its `data=`."""
    open_home()
    inputs = home() / "inputs" / "given"
    with naming_a_full_disk(inputs):
        inputs.mkdir(parents=True, exist_ok=True)
        sweep_drafts(inputs, idle_seconds=_ABANDONED_SECONDS)
        with TemporaryDirectory(prefix=f"{DRAFT}given-", dir=inputs) as scratch:
            files = sorted(write(data, Path(scratch), text_field, named, further).iterdir())
            folder = inputs / digest({file.name: _file_hash(file) for file in files}) / NAME
            use(folder.parent)
            folder.mkdir(parents=True, exist_ok=True)
            for file in files:  # over any that are there, which may be damaged
                file.replace(folder / file.name)
            seal(folder)
    return IN_HOME + folder.relative_to(home()).as_posix()


def write(
    data: Any, scratch: Path, text_field: str | None = None, named: Collection[str] = (), further: Collection[str] = ()
) -> Path:
    """Write a file for `data`, or for each of its splits, into a new folder in `scratch`, and return that folder.

    A table's file has only the columns that are read, any that are `named`, and the `further` ones, which it must have.
    So other columns are not copied into the home, and a new one does not make it another corpus.
    """
    parts = {NAME: data}
    if isinstance(data, Mapping) and data:
        parts = {_split_of_key(key): part for key, part in data.items()}
        if len(parts) < len(data):
            raise UserError(f"Two of the data's keys name the same split: {', '.join(map(str, data))}.")
    wanted = _WantedColumns(text_field, named, further)
    folder = scratch / NAME
    folder.mkdir()
    for name, part in parts.items():
        with (folder / f"{name}.jsonl").open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(json.dumps(row, default=_json_value) + "\n" for row in _rows(part, wanted))
            if not file.tell():
                subject = "data" if name == NAME else f"{name} split"
                raise UserError(f"The {subject} holds no texts.")
    return folder


@dataclass(frozen=True)
class _WantedColumns:
    text_field: str | None
    named: Collection[str]
    further: Collection[str]

    def among(self, names: list[str], string_names: list[str]) -> list[str]:
        """Return the columns to store: all of them if none holds the text, so that the reader's message lists them."""
        columns = find_columns(tuple(names), self.text_field)
        wanted: set[str | None] = {*self.named, *further_columns(names, self.further, "The data")}
        for role in columns:
            wanted.update(role if isinstance(role, tuple) else [role])
        if OTHER_TEXTS in self.further:
            wanted.update(name for name in string_names if names.count(name) == 1)
        stored = [name for name in names if name in wanted or not columns.texts]
        for name in stored:
            if names.count(name) > 1:
                raise UserError(f"The data has two columns named '{name}'. Drop or rename one.")
        return stored


def _rows(data: Any, wanted: _WantedColumns) -> Iterator[Row]:
    if isinstance(data, pd.DataFrame):
        return _frame_rows(_with_index_as_column(data), wanted)
    if hasattr(data, "with_format") and hasattr(data, "__len__") and not isinstance(data, Mapping):  # Hugging Face's
        names = wanted.among(data.column_names, string_columns(data.features.arrow_schema))
        return _batch_rows(data.select_columns(names).with_format("arrow").iter(BATCH_ROWS))
    if isinstance(data, pa.RecordBatch) or (hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")):
        table = pa.table(data)
        names = wanted.among(table.column_names, string_columns(table.schema))
        return _batch_rows(table.select(names).to_batches(BATCH_ROWS))
    if isinstance(data, str | bytes | os.PathLike | Mapping | set | frozenset) or not isinstance(data, Iterable):
        message = f"The data must be {FORMS}; got {data!r:.60}."
        if isinstance(data, str | os.PathLike):
            message += " Files of splits go in one folder, with the split in their names."
        raise UserError(message)
    return (dict(item) if isinstance(item, Mapping) else {wanted.text_field or "text": item} for item in data)


def _batch_rows(batches: Iterable[pa.RecordBatch | pa.Table]) -> Iterator[Row]:
    return (row for batch in batches for row in batch.to_pylist())


def _frame_rows(frame: pd.DataFrame, wanted: _WantedColumns) -> Iterator[Row]:
    all_names = [str(name) for name in frame.columns]
    string_names = [str(name) for name, column in frame.items() if pd.api.types.infer_dtype(column) == "string"]
    names = wanted.among(all_names, string_names)
    rows = frame.set_axis(all_names, axis=1)[names].itertuples(index=False, name=None)
    return (dict(zip(names, row, strict=True)) for row in rows)


def _with_index_as_column(frame: pd.DataFrame) -> pd.DataFrame:
    """Make a column of an index that is more than the rows' numbers. It gives the ids if no other column does."""
    index = frame.index
    if levels := [name for name in index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    holds_ids = index.nlevels == 1 and (index.name is not None or not pd.api.types.is_integer_dtype(index))
    columns = find_columns(tuple(map(str, frame.columns)), None)
    has_other_role = index.name in (*columns.texts, *columns.splits, columns.categories or "")
    if holds_ids and columns.id is None and not has_other_role:
        return frame.assign(id=index.array)
    return frame


def _split_of_key(key: Any) -> str:
    split = split_named(str(key)) if str(key).isalpha() else None
    if not split:
        raise UserError(f"{unknown('split', str(key), SPLITS)} If these are columns, make a DataFrame of them.")
    return split


def _json_value(value: Any) -> Any:
    """Convert a value that JSON has no form for."""
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, os.PathLike):
        raise UserError(f"The data holds the path {value}, not a text. For several files, give a folder or a glob.")
    if isinstance(value, bytes):
        raise UserError(f"The data holds bytes, not text: {value!r:.60}. Decode them first.")
    if isinstance(value, pa.Scalar):
        return value.as_py()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
