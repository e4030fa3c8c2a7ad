"""Downloads and archives become files under the home folder, once, and are then read like any others."""

import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.files import (
    File,
    content_key,
    explained,
    folder_files,
    local_file,
    open_content,
)
from cohlab.platform.store.credentials import without_credentials
from cohlab.platform.store.damage import discard_if_broken, seal
from cohlab.platform.store.storage import atomically, digest, home
from cohlab.platform.store.usage import use

CHUNK_BYTES = 2**20
TIMEOUT_SECONDS = (10, 60)  # to connect; between bytes
DELAY_SECONDS = 3.0  # between requests, as arXiv asks; doubled after each failure
ATTEMPTS = 5
MAX_EXPANSION = 200  # text shrinks about 4 times
ALWAYS_UNPACKED_BYTES = 256 * 2**20


class Interrupted(UserError):
    """The connection failed or broke off, which another try may mend."""


@contextmanager
def requested(url: str) -> Iterator[Any]:
    """Give a successful reply, to be streamed. A server that is busy is asked again, no sooner than it says."""
    import requests
    from requests.adapters import HTTPAdapter

    from cohlab.platform.corpus.reading.retries import BUSY_STATUSES, PoliteRetry, ServerClosed

    shown = without_credentials(url)
    retry = PoliteRetry(
        total=ATTEMPTS - 1,
        connect=0,
        read=False,
        other=0,
        status_forcelist=BUSY_STATUSES,
        backoff_factor=DELAY_SECONDS,
        raise_on_status=False,
    )
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=retry))
            with session.get(url, stream=True, timeout=TIMEOUT_SECONDS) as reply:
                if not reply.ok:
                    raise UserError(f"Cannot download {shown}: the server says {reply.status_code} {reply.reason}.")
                yield reply
    except ServerClosed as error:
        raise UserError(f"Cannot download {shown}: {error}.") from None
    except UserError:
        raise
    except requests.exceptions.ChunkedEncodingError:
        raise Interrupted(f"The download of {shown} was cut off. Try again.") from None
    except (requests.RequestException, ValueError) as error:
        cause = type(error).__name__
        raise Interrupted(f"Cannot download {shown} ({cause}). Check the address and the network.") from None
    except OSError as error:
        raise UserError(f"Cannot save {shown} under {home()}: {error.strerror}.") from None


def name_of(url: str) -> str:
    address = urlsplit(url)
    return PurePosixPath(unquote(address.path)).name or address.netloc.rpartition("@")[2]


def download(url: str) -> File:
    """The body of `url`. It is fetched again only if its ETag, time or size is new, or it has neither."""
    with requested(url) as reply:
        etag, modified, size = map(reply.headers.get, ("ETag", "Last-Modified", "Content-Length"))
        target = home() / "inputs" / "downloads" / digest([url, etag, modified, size])
        use(target)
        discard_if_broken(target)
        if not ((etag or modified) and target.exists()):
            with atomically(target) as draft, draft.open("wb") as copy:
                copy.writelines(reply.iter_content(CHUNK_BYTES))
                copy.flush()
                seal(target, draft)
    return local_file(target, name_of(url))


def check_expansion(file: File, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * file.size):
        raise UserError(f"{file.name} grows more than {MAX_EXPANSION} times. Unpack it first.")


def _members(file: File, kind: str) -> Iterator[tuple[str, IO[bytes]]]:
    with open_content(file) as stream:
        if kind == "zip":
            with zipfile.ZipFile(stream) as archive:
                for entry in archive.infolist():
                    if entry.is_dir():
                        continue
                    try:
                        yield entry.filename, archive.open(entry)
                    except (RuntimeError, NotImplementedError):
                        raise UserError(
                            f"{file.name} is encrypted or packed by an unusual method. Unpack it first."
                        ) from None
        elif kind == "tar":
            with tarfile.open(fileobj=stream, mode="r|") as tape:
                for member in tape:
                    if member.issym() or member.islnk():
                        raise UserError(f"{file.name} holds a link, {member.name}. Unpack it first.")
                    if content := tape.extractfile(member):
                        yield member.name, content
                # tarfile takes a missing header for the end, but a whole archive ends with a block of zeros.
                if tape.fileobj is None or tape.fileobj.tell() < tape.offset + tarfile.BLOCKSIZE:
                    raise EOFError("it stops before its end marker")
            while stream.read(CHUNK_BYTES):  # the checksum comes last
                pass
        else:
            yield PurePosixPath(file.name).stem, stream


def _unpack_into(folder: Path, file: File, kind: str) -> None:
    free = shutil.disk_usage(folder).free
    written = 0
    for name, content in _members(file, kind):
        steps = [step for step in name.replace("\\", "/").split("/") if step not in ("", ".")]
        if ".." in steps or not steps:
            raise UserError(f"{file.name} holds a path that leads out of it, {name!r}. Pack it again.")
        target = folder.joinpath(*steps)
        if target.exists():
            raise UserError(f"{file.name} holds {name!r} twice. Pack it again.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as copy:
            while chunk := content.read(CHUNK_BYTES):
                written += len(chunk)
                check_expansion(file, written)
                if written > free:
                    raise UserError(f"No room to unpack {file.name} in {home()}. Set COHLAB_HOME elsewhere.")
                copy.write(chunk)


def unpack(file: File, kind: str) -> list[File]:
    """The members of a zip or tar archive, or the content of a compressed file, named below the file."""
    from filelock import FileLock

    folder = home() / "inputs" / "unpacked" / content_key(file)[:20]
    use(folder)
    with explained(file.name):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            discard_if_broken(folder)
            if not folder.exists():
                for left_by_a_kill in folder.parent.glob(f".draft-*-{folder.name}"):
                    shutil.rmtree(left_by_a_kill)
                with atomically(folder) as draft:
                    draft.mkdir()
                    _unpack_into(draft, file, kind)
                    seal(folder, draft)
    return folder_files(folder, f"{file.name}/")
