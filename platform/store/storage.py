"""The home folder and the shared storage, and writing to them so that nothing half-written is ever seen."""

import errno
import hashlib
import json
import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit
from uuid import uuid4

from cohlab.models.errors import UserError
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.s3 import S3Path

Location = Path | S3Path

IN_HOME = "$COHLAB_HOME/"  # starts a stored path that follows the home when it moves

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FULL_BYTES = 1 << 16


class StoredFile(NamedTuple):
    name: str  # below the folder that was listed, with slashes
    size: int
    modified: float


def home() -> Path:
    """This machine's state: studies, the MLflow database, inputs, and its copies of corpora."""
    return Path(os.environ.get("COHLAB_HOME") or "~/.cohlab").expanduser().resolve()


def storage() -> Location:
    """Where all nodes find prepared corpora and runs: `COHLAB_STORAGE`, or else the home folder."""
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
    """A short stable key for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """Libraries report a full disk in ways of their own, so after any error the disk itself is asked."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        existing = next(each for each in (folder, *folder.parents) if each.exists())
        if getattr(error, "errno", None) not in _NO_ROOM and shutil.disk_usage(existing).free >= _FULL_BYTES:
            raise
        raise StorageFailed(
            f"The disk is full at {existing} on {socket.gethostname()}. What was stored is intact. "
            "Free some space, as with `cohlab stored`, and run the same command again."
        ) from error


@contextmanager
def atomically(target: Path) -> Iterator[Path]:
    """Yield a path at which to make a file or folder; it becomes `target` if the block succeeds."""
    draft = target.with_name(f".draft-{uuid4().hex[:8]}-{target.name}")
    try:
        with naming_a_full_disk(target.parent):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def write_bytes(path: Location, data: bytes) -> None:
    if isinstance(path, S3Path):
        path.write_bytes(data)
        return
    with atomically(path) as draft:
        draft.write_bytes(data)


def write_json(path: Location, value: Any) -> None:
    write_bytes(path, json.dumps(value, indent=1).encode())


def read_json(path: Location) -> Any:
    return json.loads(path.read_bytes())


def copy_from(source: Location, target: Path) -> None:
    if isinstance(source, S3Path):
        source.download(target)
    else:
        shutil.copyfile(source, target)


def entries(folder: Location) -> list[StoredFile]:
    """Every file below `folder`, which need not exist."""
    if isinstance(folder, S3Path):
        return [StoredFile(*each) for each in folder.walk()]
    found = []
    for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        with suppress(FileNotFoundError):  # a draft that has just been renamed
            status = path.stat()
            found.append(StoredFile(path.relative_to(folder).as_posix(), status.st_size, status.st_mtime))
    return found


def remove_folder(folder: Location) -> None:
    if isinstance(folder, S3Path):
        folder.rmtree()
    else:
        shutil.rmtree(folder, ignore_errors=True)


def check_format(what: str, found: object, supported: int) -> None:
    if found != supported:
        raise UserError(f"{what} has format version {found}; this cohlab reads {supported}. Upgrade cohlab.")
