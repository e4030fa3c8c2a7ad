"""The home folder and the shared storage, and writing to them so that nothing half-written is ever seen."""

import errno
import hashlib
import json
import os
import shutil
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import time
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit
from uuid import uuid4

from cohlab.models.errors import UserError
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.s3 import S3Path

Location = Path | S3Path

IN_HOME = "$COHLAB_HOME/"  # starts a stored path that follows the home when it moves
DRAFT = ".draft-"  # starts the name of a file or folder that is not whole yet

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FULL_BYTES = 1 << 16  # a disk with less than this free counts as full


class StoredFile(NamedTuple):
    """A file in a listing."""

    name: str  # below the folder that was listed, with slashes
    size: int
    modified: float


def home() -> Path:
    """Return the folder of this machine's state: studies, the MLflow database, inputs, and its copies of corpora."""
    return Path(os.environ.get("COHLAB_HOME") or "~/.cohlab").expanduser().resolve()


def storage() -> Location:
    """Return where all nodes find prepared corpora and outcomes: `COHLAB_STORAGE`, or else the home folder."""
    setting = os.environ.get("COHLAB_STORAGE", "").strip()
    if "://" not in setting:
        return Path(setting).expanduser().resolve() if setting else home()
    if "@" in setting:
        raise UserError(
            "COHLAB_STORAGE is sent to every node, so it must hold no credentials. "
            "Give them to each node in ~/.aws/credentials, the AWS_* variables or an instance profile."
        )
    address = urlsplit(setting)
    if address.scheme != "s3" or not address.netloc:
        raise UserError("COHLAB_STORAGE must be a folder that all nodes share, or s3://BUCKET/PREFIX.")
    return S3Path(address._replace(path="").geturl(), unquote(address.netloc + address.path).rstrip("/"))


def digest(value: Any) -> str:
    """Return a short stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """Turn any error into `StorageFailed` if the disk of `folder` is full. Libraries report that in many ways."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        if getattr(error, "errno", None) not in _NO_ROOM and shutil.disk_usage(existing).free >= _FULL_BYTES:
            raise
        raise StorageFailed(
            f"The disk is full at {existing} on {socket.gethostname()}. What was stored is intact. "
            "Free some space, as with `cohlab stored`, and run the same command again."
        ) from error


def _new_draft(target: Path) -> Path:
    return target.with_name(f"{DRAFT}{uuid4().hex[:8]}-{target.name}")


@contextmanager
def atomically(target: Path) -> Iterator[Path]:
    """Yield a path at which to make a file or folder; it becomes `target` if the block succeeds."""
    draft = _new_draft(target)
    try:
        with naming_a_full_disk(target.parent):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def remove_atomically(folder: Path) -> None:
    """Remove a folder so that a kill leaves no half of it, only a draft for `sweep_drafts`."""
    draft = _new_draft(folder)
    folder.rename(draft)
    shutil.rmtree(draft, ignore_errors=True)


def sweep_drafts(
    folder: Path, of: str = "*", *, idle_seconds: float = 0, is_locked: Callable[[str], bool] | None = None
) -> None:
    """Remove the drafts that killed processes left in `folder`, of the files or folders whose names match `of`.

    No live process may be writing them. So the caller holds their writers' lock, or says with `is_locked` whether the
    lock of a name is held, or has only those removed that have not changed for `idle_seconds`.
    """
    for draft in folder.glob(f"{DRAFT}*-{of}"):
        name = draft.name.removeprefix(DRAFT).partition("-")[2]
        with suppress(FileNotFoundError):  # its writer has just finished, or another process has swept it
            if idle_seconds and time() - draft.stat().st_mtime < idle_seconds:
                continue
            if is_locked and is_locked(name):
                continue
            if draft.is_dir():
                shutil.rmtree(draft, ignore_errors=True)
            else:
                draft.unlink()


def write_bytes(path: Location, data: bytes) -> None:
    """Write a file whole or not at all."""
    if isinstance(path, S3Path):
        path.write_bytes(data)
        return
    with atomically(path) as draft:
        draft.write_bytes(data)


def write_json(path: Location, value: Any) -> None:
    """Write a JSON file whole or not at all."""
    write_bytes(path, json.dumps(value, indent=1).encode())


def read_json(path: Location) -> Any:
    """Return the content of a JSON file."""
    return json.loads(path.read_bytes())


def copy_from(source: Location, target: Path) -> None:
    """Copy a file from a disk or from S3 to this machine."""
    if isinstance(source, S3Path):
        source.download(target)
    else:
        shutil.copyfile(source, target)


def entries(folder: Location) -> list[StoredFile]:
    """Return every file below `folder`, which need not exist."""
    if isinstance(folder, S3Path):
        return [StoredFile(*entry) for entry in folder.walk()]
    files = []
    for parent, _, names in os.walk(folder):
        for name in names:
            path = Path(parent, name)
            with suppress(FileNotFoundError):  # a draft that has just been renamed
                status = path.stat()
                files.append(StoredFile(path.relative_to(folder).as_posix(), status.st_size, status.st_mtime))
    return files


def remove_folder(folder: Location) -> None:
    """Remove a folder with all that it holds, if it exists."""
    if isinstance(folder, S3Path):
        folder.rmtree()
    else:
        shutil.rmtree(folder, ignore_errors=True)


def check_format(what: str, version: object, supported: int) -> None:
    """Raise a `UserError` unless the stored thing that `what` names has the `supported` format version."""
    if version != supported:
        raise UserError(f"{what} has format version {version}; this cohlab reads {supported}. Upgrade cohlab.")
