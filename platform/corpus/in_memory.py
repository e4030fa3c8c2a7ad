"""Texts that a Python caller holds become JSON Lines, so that they take the same readers and checks as any file."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from hashlib import file_digest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa

from cohlab.models.errors import UserError, unknown
from cohlab.platform.corpus.reading.fields import OTHER_TEXTS, find_columns, further_columns
from cohlab.platform.corpus.reading.parquet import string_columns
from cohlab.platform.corpus.reading.split_columns import split_named
from cohlab.platform.corpus.records import SPLITS
from cohlab.platform.store.damage import seal
from cohlab.platform.store.storage import IN_HOME, digest, home, naming_a_full_disk
from cohlab.platform.store.upgrades import open_home
from cohlab.platform.store.usage import use

NAME = "data"
FORMS = "a path, a list of texts, a DataFrame, an Arrow table, a Hugging Face data set, or a dict of them by split"
BATCH_ROWS = 1000


def keep(data: Any, text_field: str | None = None, named: Collection[str] = (), further: Collection[str] = ()) -> str:
    """Store `data` in the home under the hash of its content, where `evaluate` finds it again. Returns its `data=`."""
    open_home()
    given = home() / "inputs" / "given"
    with naming_a_full_disk(given):
        given.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".draft-", dir=given) as scratch:
            files = sorted(write(data, Path(scratch), text_field, named, further).iterdir())
            use(target := given / digest({each.name: _hash(each) for each in files}))
            (target / NAME).mkdir(parents=True, exist_ok=True)
            for each in files:  # over any that are there, which may be damaged
                each.replace(target / NAME / each.name)
            seal(target / NAME)
    return IN_HOME + (target / NAME).relative_to(home()).as_posix()


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def write(
    data: Any, scratch: Path, text_field: str | None = None, named: Collection[str] = (), further: Collection[str] = ()
) -> Path:
    """A folder in `scratch` with a file for `data`, or for each of its splits.

    A table's file has only the columns that are read, any that are `named`, and the `further` ones, which it must have.
    So other columns are not copied into the home, and a new one does not make it another corpus.
    """
    parts = {NAME: data}
    if isinstance(data, Mapping) and data:
        parts = {_split(name): part for name, part in data.items()}
        if len(parts) < len(data):
            raise UserError(f"Two of the data's keys name the same split: {', '.join(map(str, data))}.")
    (folder := scratch / NAME).mkdir()
    for name, part in parts.items():
        with (folder / f"{name}.jsonl").open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(json.dumps(row, default=_plain) + "\n" for row in _rows(part, text_field, named, further))
            if not file.tell():
                raise UserError(f"The {name if name == NAME else f'{name} split'} holds no texts.")
    return folder


def _split(name: Any) -> str:
    if not (str(name).isalpha() and (split := split_named(str(name)))):
        raise UserError(f"{unknown('split', str(name), SPLITS)} If these are columns, make a DataFrame of them.")
    return split


def _rows(
    data: Any, text_field: str | None, named: Collection[str], further: Collection[str]
) -> Iterator[dict[Any, Any]]:
    if isinstance(data, pd.DataFrame):
        frame = _with_index(data)
        strings = [str(name) for name, column in frame.items() if pd.api.types.infer_dtype(column) == "string"]
        names = _needed([str(each) for each in frame.columns], strings, text_field, named, further)
        cells = frame.set_axis(frame.columns.map(str).tolist(), axis=1)[names].itertuples(index=False, name=None)
        return (dict(zip(names, row, strict=True)) for row in cells)
    if hasattr(data, "with_format") and hasattr(data, "__len__") and not isinstance(data, Mapping):  # Hugging Face's
        names = _needed(data.column_names, string_columns(data.features.arrow_schema), text_field, named, further)
        batches = data.select_columns(names).with_format("arrow")
        return (row for batch in batches.iter(BATCH_ROWS) for row in batch.to_pylist())
    if isinstance(data, pa.RecordBatch) or (hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")):
        table = pa.table(data)
        names = _needed(table.column_names, string_columns(table.schema), text_field, named, further)
        batches = table.select(names).to_batches(BATCH_ROWS)
        return (row for batch in batches for row in batch.to_pylist())
    if isinstance(data, str | bytes | os.PathLike | Mapping | set | frozenset) or not isinstance(data, Iterable):
        hint = " Files of splits go in one folder, with the split in their names."
        raise UserError(f"The data must be {FORMS}; got {data!r:.60}.{hint * isinstance(data, str | os.PathLike)}")
    return (dict(each) if isinstance(each, Mapping) else {text_field or "text": each} for each in data)


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """An index that is more than the rows' numbers counts as a column, and gives the ids if no other does."""
    index = frame.index
    if levels := [name for name in index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    has_ids = index.nlevels == 1 and (index.name is not None or not pd.api.types.is_integer_dtype(index))
    columns = find_columns(tuple(map(str, frame.columns)), None)
    if has_ids and columns.id is None and index.name not in (*columns.texts, *columns.splits, columns.categories or ""):
        return frame.assign(id=index.array)
    return frame


def _needed(
    names: list[str], strings: list[str], text_field: str | None, named: Collection[str], further: Collection[str]
) -> list[str]:
    """Return the columns to store: all of them if none holds the text, so that the reader's message lists them."""
    columns = find_columns(tuple(names), text_field)
    read = {name for each in columns for name in (each if isinstance(each, tuple) else [each])}
    read.update(further_columns(names, further, "The data"))
    if OTHER_TEXTS in further:
        read.update(name for name in strings if names.count(name) == 1)
    needed = [each for each in names if each in read or each in named or not columns.texts]
    for name in (each for each in needed if names.count(each) > 1):
        raise UserError(f"The data has two columns named '{name}'. Drop or rename one.")
    return needed


def _plain(value: Any) -> Any:
    """What JSON has no form for."""
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, os.PathLike):
        raise UserError(f"The data holds the path {value}, not a text. For several files, give a folder or a glob.")
    if isinstance(value, bytes):
        raise UserError(f"The data holds bytes, not text: {value!r:.60}. Decode them first.")
    if isinstance(value, pa.Scalar):
        return value.as_py()
    return value.tolist() if hasattr(value, "tolist") else str(value)
