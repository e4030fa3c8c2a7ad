"""Detect a stored file that is missing or cut short, as after an interrupted copy, by reading only its ends."""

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
    """A stored file is missing or damaged. No configuration is to blame, so it stops a search and fails no trial."""


class Flaw(NamedTuple):
    """A stored file that is missing, or else damaged."""

    path: Location
    missing: bool

    def __str__(self) -> str:
        return f"{self.path} is {self._state}"

    @property
    def brief(self) -> str:
        """The flaw in words, without the file's folder."""
        return f"{self.path.name} is {self._state}"

    @property
    def _state(self) -> str:
        return "missing" if self.missing else "damaged"

    def error(self, remedy: str) -> Damaged:
        """Return the error that reports this flaw, and says what to do."""
        return Damaged(f"{self}. {remedy}")


@contextmanager
def reading(path: Location, remedy: str) -> Iterator[None]:
    """Turn a failure to parse `path` into `Damaged`. A disk that fails, or a file that is forbidden, is not damage."""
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
    """Return a flaw for each of these files that is not whole. An object in S3 is whole if it is there."""
    flawed = []
    for name in names:
        path = folder / name
        if not path.exists():
            flawed.append(Flaw(path, missing=True))
        elif isinstance(path, Path):
            try:
                with reading(path, ""):
                    _open(path)
            except Damaged:
                flawed.append(Flaw(path, missing=not path.exists()))
    return flawed


def require(folder: Location, names: Iterable[str], remedy: str) -> None:
    """Raise `Damaged` unless all of these files are whole."""
    if flawed := flaws(folder, names):
        raise flawed[0].error(remedy)


def _open(path: Path) -> None:
    """Open a file far enough to see that it is whole. Each format states its length first, or has its index last."""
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
    return {"": path.stat().st_size} if path.is_file() else {file.name: file.size for file in entries(path)}


def _seal_of(path: Path) -> Path:
    return path.parent / ".sizes" / f"{path.name}.json"


def seal(path: Path, draft: Path | None = None) -> None:
    """Record the size of a file, or of a folder's files, since part of a text looks like a whole one.

    The sizes are taken from `draft` if `path` is still being written.
    """
    write_json(_seal_of(path), _sizes(draft or path))


def broken_seal(path: Path) -> list[Flaw]:
    """Return a flaw for each file whose size is not as `seal` recorded it. What has no seal is trusted."""
    seal_file = _seal_of(path)
    if not path.exists() or flaws(seal_file.parent, [seal_file.name]):
        return []
    sizes = _sizes(path)
    changed = [name for name, sealed_size in read_json(seal_file).items() if sizes.get(name) != sealed_size]
    return [Flaw(path / name, missing=name not in sizes) for name in changed]


def discard_if_broken(path: Path) -> None:
    """Remove a file or folder whose seal is broken, so that the caller makes it again."""
    if flawed := broken_seal(path):
        logging.getLogger("cohlab").warning(f"{flawed[0]}, so it is made again.")
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        _seal_of(path).unlink(missing_ok=True)
