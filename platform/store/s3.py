"""Objects in S3, behind as much of `Path`'s interface as stored runs and corpora need."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cohlab.platform.store.credentials import scrubbed
from cohlab.platform.store.failure import StorageFailed


@cache
def filesystem(bucket: str) -> Any:
    """Arrow's file system for a bucket's URL."""
    from pyarrow.fs import FileSystem

    # Arrow would otherwise ask AWS for the bucket's region, even when the environment gives one.
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if region and "region=" not in urlsplit(bucket).query:
        bucket += f"{'&' if '?' in bucket else '?'}region={region}"
    return FileSystem.from_uri(bucket)[0]


@dataclass(frozen=True)
class S3Path:
    bucket: str  # its URL, with any options
    path: str  # from the bucket's name on

    def __truediv__(self, name: str) -> "S3Path":
        return replace(self, path=f"{self.path}/{name}")

    def __str__(self) -> str:
        return f"s3://{self.path}"

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @contextmanager
    def _store(self) -> Iterator[Any]:
        try:
            yield filesystem(self.bucket)
        except FileNotFoundError:
            raise
        except (OSError, ValueError) as error:
            raise StorageFailed(f"The storage failed at {self}: {scrubbed(str(error))}") from None

    def exists(self) -> bool:
        """Whether there is an object of this name."""
        with self._store() as store:
            return store.get_file_info(self.path).is_file

    def read_bytes(self) -> bytes:
        with self._store() as store, store.open_input_stream(self.path, compression=None) as stream:
            return stream.read()

    def write_bytes(self, data: bytes) -> None:
        """S3 shows an object only once it is whole."""
        with self._store() as store, store.open_output_stream(self.path, compression=None) as stream:
            stream.write(data)

    def unlink(self, missing_ok: bool) -> None:
        with suppress(*[FileNotFoundError] * missing_ok), self._store() as store:
            store.delete_file(self.path)

    def rmtree(self) -> None:
        with suppress(FileNotFoundError), self._store() as store:
            store.delete_dir(self.path)

    def walk(self) -> Iterator[tuple[str, int, float]]:
        """The name below this path, size and time of each object there."""
        from pyarrow.fs import FileSelector

        with self._store() as store:
            found = store.get_file_info(FileSelector(self.path, allow_not_found=True, recursive=True))
        return ((each.path[len(self.path) + 1 :], each.size, each.mtime_ns / 1e9) for each in found if each.is_file)

    def upload(self, source: Path) -> None:
        from pyarrow.fs import copy_files

        with self._store() as store:
            copy_files(str(source), self.path, destination_filesystem=store)

    def download(self, target: Path) -> None:
        from pyarrow.fs import copy_files

        with self._store() as store:
            copy_files(self.path, str(target), source_filesystem=store)
