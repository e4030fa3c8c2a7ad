"""Tell a stored file that is missing or cut short, as after an interrupted copy, at the cost of reading its ends."""

import logging
import pickle
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cohlab.models.errors import UserError
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.storage import Location, entries, read_json, write_json

# What json, NumPy, Arrow and torch raise for bytes that are not a whole file of theirs.
_UNREADABLE = (ValueError, EOFError, RuntimeError, OSError, zipfile.BadZipFile, pickle.UnpicklingError)


class Damaged(UserError, StorageFailed):
    """Only the user can put it right, and no configuration is to blame: it stops a search, and fails no trial."""


class Flaw(NamedTuple):
    path: Location
    missing: bool

    def __str__(self) -> str:
        return f"{self.path} is {self._state}"

    @property
    def brief(self) -> str:
        return f"{self.path.name} is {self._state}"

    @property
    def _state(self) -> str:
        return "missing" if self.missing else "damaged"

    def error(self, remedy: str) -> Damaged:
        return Damaged(f"{self}. {remedy}")


@contextmanager
def reading(path: Location, remedy: str) -> Iterator[None]:
    """Around the one call that parses `path`. A disk that fails, or a file that is forbidden, is not damage."""
    try:
        yield
    except (UserError, StorageFailed):
        raise
    except _UNREADABLE as error:
        missing = isinstance(error, FileNotFoundError)
        if getattr(error, "errno", None) and not missing:
            raise
        raise Flaw(path, missing).error(remedy) from error


def flaws(folder: Location, names: Iterable[str]) -> list[Flaw]:
    """Those of these files that are not whole. An object of S3 is whole if it is there."""
    found = []
    for path in (folder / name for name in names):
        if not path.exists():
            found.append(Flaw(path, missing=True))
        elif isinstance(path, Path):
            try:
                with reading(path, ""):
                    _open(path)
            except Damaged:
                found.append(Flaw(path, missing=not path.exists()))
    return found


def require(folder: Location, names: Iterable[str], remedy: str) -> None:
    if found := flaws(folder, names):
        raise found[0].error(remedy)


def _open(path: Path) -> None:
    """Each of these formats states its length first, or keeps its index last."""
    if path.suffix == ".json":
        read_json(path)
    elif path.suffix in (".pt", ".npz"):
        zipfile.ZipFile(path).close()
    elif path.suffix == ".npy":
        import numpy as np

        np.load(path, mmap_mode="r")
    elif path.suffix == ".arrow":
        import pyarrow as pa

        pa.ipc.open_file(pa.memory_map(str(path)))
    elif path.suffix == ".parquet":
        import pyarrow.parquet as pq

        with path.open("rb") as file:
            pq.read_metadata(file)


def _sizes(path: Path) -> dict[str, int]:
    return {"": path.stat().st_size} if path.is_file() else {each.name: each.size for each in entries(path)}


def _seal_of(path: Path) -> Path:
    return path.parent / ".sizes" / f"{path.name}.json"


def seal(path: Path, draft: Path | None = None) -> None:
    """Note the size of a file or of a folder's files, perhaps still a `draft`: part of a text looks like a whole."""
    write_json(_seal_of(path), _sizes(draft or path))


def broken_seal(path: Path) -> list[Flaw]:
    """The files that are not as they were sealed. What has no seal is trusted."""
    if not path.exists() or flaws(_seal_of(path).parent, [_seal_of(path).name]):
        return []
    now = _sizes(path)
    return [
        Flaw(path / name, name not in now) for name, size in read_json(_seal_of(path)).items() if now.get(name) != size
    ]


def discard_if_broken(path: Path) -> None:
    """For what the caller makes if it is not there."""
    if found := broken_seal(path):
        logging.getLogger("cohlab").warning(f"{found[0]}, so it is made again.")
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        _seal_of(path).unlink(missing_ok=True)
