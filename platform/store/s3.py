"""Objects in S3, behind as much of `Path`'s interface as stored outcomes and corpora need.

boto3 does the work. Arrow's streams have no conditional writes, and commit what they have when they are interrupted.
"""

import os
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from hashlib import md5
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

from cohlab.models.errors import UserError
from cohlab.platform.store.credentials import scrubbed
from cohlab.platform.store.failure import StorageFailed

PARTS_FROM_BYTES = 64 << 20  # a larger object is uploaded in parts
_ABSENT = ("404", "NoSuchKey")
_CHANGED = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_NO_LOCKS = (
    "The S3 server of the bucket {} does not support conditional writes (If-Match and If-None-Match), so two nodes "
    "could write one job's files at once. Upgrade the server, or set COHLAB_STORAGE to a shared folder."
)

_with_conditional_writes: set[str] = set()  # the buckets that this process has tried


class NoConditionalWrites(UserError, StorageFailed):
    """The server cannot keep a lock. No configuration is to blame, so it stops a search and fails no trial."""


class Version(NamedTuple):
    """An object's content, with the ETag that changes with it."""

    data: bytes
    tag: str


def _code_of(error: Any) -> str | None:
    """Return the S3 error code of a `ClientError`."""
    return error.response.get("Error", {}).get("Code")


def _options(bucket: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(bucket).query))


def _connect(bucket: str, region: str, **settings: Any) -> Any:
    """Return a boto3 client for a bucket's URL, whose options are named as Arrow names them."""
    from boto3.session import Session
    from botocore.config import Config

    options = _options(bucket)
    endpoint = options.get("endpoint_override")
    if endpoint and "://" not in endpoint:
        endpoint = f"{options.get('scheme', 'https')}://{endpoint}"
    skips_check = options.get("tls_verify_certificates", "").lower() in ("0", "false")
    verify = False if skips_check else options.get("tls_ca_file_path") or options.get("tls_ca_dir_path")
    # Many servers other than AWS's reject the checksums that boto3 would add.
    checksums = {"request_checksum_calculation": "when_required", "response_checksum_validation": "when_required"}
    config = Config(connect_timeout=10, **checksums, **settings)
    return Session().client("s3", region, endpoint_url=endpoint, verify=verify, config=config)


@cache
def region_of(bucket: str) -> str:
    """Return the region in the bucket's URL, or else the one that the server names, or else the environment's."""
    from botocore import UNSIGNED
    from botocore.exceptions import BotoCoreError, ClientError

    if given := _options(bucket).get("region"):
        return given
    guess = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    try:
        unsigned = _connect(bucket, guess, signature_version=UNSIGNED, retries={"total_max_attempts": 2})
        answer = unsigned.head_bucket(Bucket=urlsplit(bucket).netloc.rpartition("@")[2])
    except ClientError as refusal:  # which names the region too
        answer = refusal.response
    except BotoCoreError:  # for the request that follows to report
        return guess
    return answer["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region") or guess


@cache
def filesystem(bucket: str) -> Any:
    """Return Arrow's file system for a bucket's URL, for reading input."""
    from pyarrow.fs import FileSystem

    if "region" not in _options(bucket):  # Arrow follows no redirect, and would ask AWS even about another's bucket
        bucket += f"{'&' if '?' in bucket else '?'}region={region_of(bucket)}"
    return FileSystem.from_uri(bucket)[0]


@cache
def _client_of(bucket: str) -> Any:
    return _connect(bucket, region_of(bucket), retries={"mode": "standard", "total_max_attempts": 4})


def _body(data: bytes) -> dict[str, Any]:
    """Return the content of a write, with its digest.

    Without that, SeaweedFS stores a request that was cut off after its headers as an empty object.
    """
    return {"Body": data, "ContentMD5": b64encode(md5(data, usedforsecurity=False).digest()).decode()}


@dataclass(frozen=True)
class S3Path:
    """An object or a folder in S3."""

    bucket: str  # its URL, with any options
    path: str  # from the bucket's name on

    def __truediv__(self, name: str) -> "S3Path":
        return replace(self, path=f"{self.path}/{name}")

    def __str__(self) -> str:
        return f"s3://{self.path}"

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self.path.rpartition("/")[2]

    @property
    def _object(self) -> dict[str, str]:
        bucket, _, key = self.path.partition("/")
        return {"Bucket": bucket, "Key": key}

    @contextmanager
    def _client(self) -> Iterator[Any]:
        """Yield the bucket's client, and turn its errors into `FileNotFoundError` or `StorageFailed`."""
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield _client_of(self.bucket)
        except (Boto3Error, BotoCoreError, ClientError, ValueError) as error:
            if isinstance(error, ClientError) and _code_of(error) in _ABSENT:
                raise FileNotFoundError(str(self)) from None
            raise StorageFailed(f"The storage failed at {self}: {scrubbed(str(error))}") from None

    def exists(self) -> bool:
        """Return whether there is an object of this name."""
        with suppress(FileNotFoundError), self._client() as client:
            return bool(client.head_object(**self._object))
        return False

    def version(self) -> Version:
        """Read the object with its ETag."""
        with self._client() as client:
            answer = client.get_object(**self._object)
            return Version(answer["Body"].read(), answer["ETag"])

    def read_bytes(self) -> bytes:
        """Read the object."""
        return self.version().data

    def write_bytes(self, data: bytes) -> None:
        """Write the object whole or not at all."""
        self._write(BytesIO(data), len(data))

    def upload(self, source: Path) -> None:
        """Write the object from a file, whole or not at all."""
        with source.open("rb") as stream:
            self._write(stream, source.stat().st_size)

    def _write(self, stream: BinaryIO, size: int) -> None:
        # The server gets the digest, or all the parts, first. So it never shows less than the whole.
        with self._client() as client:
            if size < PARTS_FROM_BYTES:
                client.put_object(**_body(stream.read()), **self._object)
            else:
                client.upload_fileobj(stream, **self._object)

    def write_if_still(self, seen: Version | None, data: bytes) -> bool:
        """Write unless the object has changed since it was `seen`, or has appeared. Returns whether it wrote."""
        condition = {"IfMatch": seen.tag} if seen else {"IfNoneMatch": "*"}
        with self._client() as client:
            try:
                client.put_object(**_body(data), **self._object, **condition)
                return True
            except client.exceptions.ClientError as error:
                if _code_of(error) in _CHANGED:
                    return False
                if _code_of(error) != "NotImplemented":
                    raise
        raise NoConditionalWrites(_NO_LOCKS.format(self._object["Bucket"]))

    def unlink(self, missing_ok: bool) -> None:
        """Delete the object."""
        if not missing_ok and not self.exists():
            raise FileNotFoundError(str(self))
        with suppress(FileNotFoundError), self._client() as client:
            client.delete_object(**self._object)

    def _objects_below(self) -> list[tuple[str, dict[str, Any]]]:
        """Return each object below this path, with its name from there on."""
        bucket, _, prefix = f"{self.path}/".partition("/")
        with self._client() as client:
            pages = list(client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix))
        return [(entry["Key"].removeprefix(prefix), entry) for page in pages for entry in page.get("Contents", ())]

    def rmtree(self) -> None:
        """Delete every object below this path."""
        for name, _ in self._objects_below():
            (self / name).unlink(missing_ok=True)

    def walk(self) -> Iterator[tuple[str, int, float]]:
        """Yield the name, size and time of each object below this path, but for those that stand for folders."""
        for name, entry in self._objects_below():
            if not entry["Key"].endswith("/"):
                yield name, entry["Size"], entry["LastModified"].timestamp()

    def download(self, target: Path) -> None:
        """Copy the object to a file."""
        with self._client() as client, target.open("wb") as stream:
            client.download_fileobj(Fileobj=stream, **self._object)


def require_conditional_writes(folder: S3Path) -> None:
    """Refuse a server that rejects or ignores the conditions of a write. Each bucket is tried once, in `folder`."""
    if folder.bucket in _with_conditional_writes:
        return
    probe = folder / f".probe-{uuid4().hex}"
    try:
        probe.write_bytes(b"first")
        first = probe.version()
        probe.write_bytes(b"second")
        ignores_conditions = probe.write_if_still(None, b"third") or probe.write_if_still(first, b"third")
    finally:
        with suppress(StorageFailed):  # which would hide the first error
            probe.unlink(missing_ok=True)
    if ignores_conditions:
        raise NoConditionalWrites(_NO_LOCKS.format(folder.path.partition("/")[0]))
    _with_conditional_writes.add(folder.bucket)
