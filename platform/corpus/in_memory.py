"""Texts that a Python caller holds become files, so that they take the same readers and checks as any other."""

import json
from collections.abc import Iterable, Mapping
from hashlib import file_digest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cohlab.models.errors import UserError, unknown
from cohlab.platform.corpus.reading.names import split_of
from cohlab.platform.corpus.records import SPLITS
from cohlab.platform.store.damage import seal
from cohlab.platform.store.storage import IN_HOME, digest, home, naming_a_full_disk
from cohlab.platform.store.upgrades import open_home
from cohlab.platform.store.usage import use

NAME = "data"
FORMS = "a path, a list of texts, a DataFrame, an Arrow table, a Hugging Face data set, or a dict of them by split"


def keep(data: Any) -> str:
    """Store `data` in the home under the hash of its content, where `evaluate` finds it again. Returns its `data=`."""
    open_home()
    given = home() / "inputs" / "given"
    with naming_a_full_disk(given):
        given.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".draft-", dir=given) as scratch:
            draft = write(data, Path(scratch))
            use(target := given / digest({each.name: _hash(each) for each in draft.iterdir()}))
            target.mkdir(exist_ok=True)
            for each in draft.iterdir():  # over any that are there, which may be damaged
                (target / NAME).mkdir(exist_ok=True)
                each.replace(target / NAME / each.name)
            seal(target / NAME)
    return IN_HOME + (target / NAME).relative_to(home()).as_posix()


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def write(data: Any, scratch: Path) -> Path:
    """A folder in `scratch` with a file for `data`, or for each of its splits."""
    (folder := scratch / NAME).mkdir()
    if not isinstance(data, Mapping):
        _write_part(data, folder / NAME)
        return folder
    for name, part in data.items():
        if not (str(name).isalpha() and split_of(str(name))):
            hint = " For columns, make a DataFrame of them."
            raise UserError(f"{unknown('split', str(name), SPLITS)}{hint}")
        _write_part(part, folder / name)
    return folder


def _write_part(data: Any, stem: Path) -> None:
    if hasattr(data, "with_format") and hasattr(data, "__len__"):  # Hugging Face's; this applies a selection of rows
        data = data.with_format("arrow")[:]
    if isinstance(data, pa.Table | pa.RecordBatch):
        pq.write_table(pa.table(data), stem.with_suffix(".parquet"))
        return
    if hasattr(data, "to_json") and hasattr(data, "columns"):
        if repeated := list(data.columns[data.columns.duplicated()]):
            raise UserError(f"The DataFrame has two columns named '{repeated[0]}'. Drop or rename one.")
        data = data.reset_index() if data.index.name and data.index.name not in data.columns else data
        data.to_json(stem.with_suffix(".jsonl"), orient="records", lines=True, date_format="iso", default_handler=str)
        return
    if hasattr(data, "to_pylist"):
        data = data.to_pylist()
    elif hasattr(data, "notna"):  # a column of a DataFrame
        data = data.astype(object).where(data.notna(), None)
    if isinstance(data, str | bytes | Mapping | set | frozenset) or not isinstance(data, Iterable):
        raise UserError(f"The data must be {FORMS}; got {type(data).__name__}.")
    with stem.with_suffix(".jsonl").open("w", encoding="utf-8") as file:
        for each in data:
            print(json.dumps(dict(each) if isinstance(each, Mapping) else {"text": each}, default=_plain), file=file)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
