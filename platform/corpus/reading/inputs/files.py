"""Files on disk or in S3: list them, open them, and cache what was learnt from them."""

import bz2
import gzip
import hashlib
import io
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from urllib.parse import unquote, urlsplit

from cohlab.models.errors import UserError
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.s3 import filesystem
from cohlab.platform.store.storage import digest, home, read_json, write_json

T = TypeVar("T")
CACHE_FROM_BYTES = 2**20  # a smaller file is read about as fast as a cached result
MAX_EXPANSION = 200  # text shrinks about 4 times
ALWAYS_UNPACKED_BYTES = 2**20
SAVE_AS_CSV = "Save it as CSV."  # what to do with a table that grows more
_USUAL_EXPANSION = 25  # a file that stays below this is not measured


@dataclass(frozen=True)
class File:
    """A file on disk, or an object in S3."""

    name: str  # relative to what the user gave; the only part that messages show
    path: str
    size: int
    modified: int  # nanoseconds
    bucket: str | None = field(default=None, repr=False)  # its S3 URL, which may hold credentials
    encoding: str | None = None  # of its text, if `data.encoding` names another than UTF-8
    share_of_archive: int | None = None  # if it came from an archive, its part of that one's `most_unpacked_bytes`

    @property
    def most_unpacked_bytes(self) -> int:
        """The size to which it may grow when it is decompressed or decoded."""
        by_itself = max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * self.size)
        return by_itself if self.share_of_archive is None else min(by_itself, self.share_of_archive)

    def at(self, line: int) -> str:
        """Return how messages name a line of this file."""
        return f"{self.name}, line {line}"


def local_file(path: Path | str, name: str) -> File:
    """Return the file at `path`, which messages will call `name`."""
    try:
        status = os.stat(path)
    except OSError as error:
        raise UserError(f"Cannot read {name}: {error.strerror}.") from None
    return File(name, os.path.abspath(path), status.st_size, status.st_mtime_ns)


def folder_files(folder: Path, prefix: str = "") -> list[File]:
    """Return every file below `folder`, with `prefix` before its name. Links are followed, to each folder once."""

    def refuse(error: OSError) -> None:
        raise UserError(f"Cannot list {error.filename}: {error.strerror}.")

    files = []
    entered = set()
    for parent, folders, file_names in os.walk(folder, onerror=refuse, followlinks=True):
        entered.add(os.path.realpath(parent))
        folders[:] = [
            name for name in folders if name != ".git" and os.path.realpath(Path(parent, name)) not in entered
        ]
        parent_name = prefix + "".join(f"{step}/" for step in Path(parent).relative_to(folder).parts)
        files += [local_file(f"{parent}/{name}", parent_name + name) for name in file_names]
    return files


def s3_files(url: str) -> tuple[str, list[File]]:
    """Return the folder's name (empty for a single key) and the objects of an S3 key, prefix or glob."""
    from pyarrow.fs import FileSelector

    address = urlsplit(url)
    bucket = address._replace(path="").geturl()
    path = unquote(address.netloc.rpartition("@")[2] + address.path).rstrip("/")
    root = re.split(r"/[^/]*[*\[]", path)[0]  # up to the first step with a wildcard
    try:
        root_info = filesystem(bucket).get_file_info(root)
        if root_info.is_file:
            folder = ""
            root = root.rpartition("/")[0]
            objects = [root_info]
        else:
            folder = root.rpartition("/")[2]
            listed = filesystem(bucket).get_file_info(FileSelector(root, allow_not_found=True, recursive=True))
            objects = [info for info in listed if info.is_file and (root == path or fnmatchcase(info.path, path))]
    except (OSError, ValueError) as error:
        cause = str(error).replace(bucket, "its URL")
        raise UserError(f"Cannot list s3://{path}: {cause}") from None
    if not objects:
        raise UserError(f"There is nothing at s3://{path}.")
    return folder, [File(info.path[len(root) + 1 :], info.path, info.size, info.mtime_ns, bucket) for info in objects]


@contextmanager
def read_errors_explained(name: str) -> Iterator[None]:
    """Turn what the file system and the decompressors raise into a message about `name`."""
    try:
        yield
    except (EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, OSError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise UserError(f"Cannot read {name}: {error.strerror}.") from None
        if "AWS Error" in str(error):
            raise UserError(f"Cannot read {name}: {error}") from None
        raise UserError(f"{name} is cut off or damaged ({error}). Download or copy it again.") from None


@contextmanager
def open_stored(file: File) -> Iterator[BinaryIO]:
    """Open the file's bytes as they are stored. The stream is seekable."""
    with read_errors_explained(file.name):
        if file.bucket:
            with io.BufferedReader(filesystem(file.bucket).open_input_file(file.path), 2**20) as remote:
                yield remote
        else:
            with open(file.path, "rb") as local:
                yield local


def _open_zstd(stream: BinaryIO) -> BinaryIO:
    import pyarrow as pa

    return io.BufferedReader(pa.CompressedInputStream(stream, "zstd"))


_CODECS: dict[bytes, Callable[[BinaryIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _open_zstd,
}


def _codec(stream: BinaryIO) -> Callable[[BinaryIO], Any] | None:
    """Return the function that decompresses a stream, going by its first bytes, or None if it is not compressed."""
    start = stream.read(10)
    stream.seek(0)
    return next((opener for magic, opener in _CODECS.items() if re.match(magic, start)), None)


def is_compressed(file: File) -> bool:
    """Tell whether the file is compressed with gzip, bzip2, xz or Zstandard."""
    with open_stored(file) as stream:
        return _codec(stream) is not None


def check_expansion(file: File, unpacked_bytes: int, remedy: str = "Unpack it first.") -> None:
    """Refuse a file that unpacks to far more than text would, before it takes the disk, the memory or hours."""
    if unpacked_bytes > file.most_unpacked_bytes:
        raise UserError(
            f"{file.name} grows more than {MAX_EXPANSION} times when it is read, so it is mostly blank or repeated. "
            f"{remedy}"
        )


class _Decompressed(io.RawIOBase):
    """The content of a compressed file, within the limit of `check_expansion`.

    Parsing takes far longer than decompressing. So as soon as the content grows unusually, all of it is measured.
    """

    def __init__(self, file: File, stored: BinaryIO, codec: Callable[[BinaryIO], Any]) -> None:
        self.file = file
        self.stored = stored
        self.codec = codec
        self.content = codec(stored)
        self.size_so_far = 0
        self.is_measured = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self.content.readinto(buffer)
        self.size_so_far += count
        if not self.is_measured:
            usual_size = _USUAL_EXPANSION * self.stored.tell()
            if self.size_so_far > min(usual_size, self.file.most_unpacked_bytes):
                check_expansion(self.file, cached_result("content size", self.file, self._measure))
                self.is_measured = True
        return count

    def _measure(self) -> int:
        """Return the size of the whole content, or raise as soon as it is past the limit."""
        size = 0
        with open_stored(self.file) as stored, self.codec(stored) as content:
            while chunk := content.read(2**20):
                size += len(chunk)
                check_expansion(self.file, size)
        return size


class _ByteRange(io.RawIOBase):
    """The next `size` bytes of a stream."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self.stream = stream
        self.bytes_left = size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.stream.read(min(len(buffer), self.bytes_left))
        buffer[: len(data)] = data
        self.bytes_left -= len(data)
        return len(data)


@contextmanager
def open_content(file: File, start: int = 0, stop: int | None = None) -> Iterator[BinaryIO]:
    """Open the file's bytes, decompressed. Given `stop`, open that range of a file that is not compressed."""
    with open_stored(file) as stream:
        if stop is not None:
            stream.seek(start)
            yield io.BufferedReader(_ByteRange(stream, stop - start))
        elif codec := _codec(stream):
            yield io.BufferedReader(_Decompressed(file, stream, codec), 2**16)
        else:
            yield stream


def cached_result(purpose: str, file: File, compute: Callable[[], T]) -> T:
    """Return the result of `compute`, kept as JSON under the home folder until the file's size or time changes."""
    if file.size < CACHE_FROM_BYTES:
        return compute()
    note = home() / "inputs" / "notes" / f"{digest([purpose, file.path, file.size, file.modified])}.json"
    with suppress(OSError, ValueError):
        return read_json(note)
    result = compute()
    with suppress(OSError, StorageFailed):  # a read-only or full home costs time and nothing else
        write_json(note, result)
    return result


def content_key(file: File) -> str:
    """Return a hash of the file's bytes. An S3 object is not downloaded for it: its key, size and time stand in."""
    if file.bucket:
        return digest([file.path, file.size, file.modified])

    def hash_content() -> str:
        with read_errors_explained(file.name), open(file.path, "rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    return cached_result("sha256", file, hash_content)
