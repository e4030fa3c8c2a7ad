"""Objects in S3, behind as much of `Path`'s interface as stored runs and corpora need.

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

from cohlab.platform.store.credentials import scrubbed
from cohlab.platform.store.failure import StorageFailed

PARTS_FROM_BYTES = 64 << 20
_ABSENT = ("404", "NoSuchKey")
_CHANGED = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class Version(NamedTuple):
    data: bytes
    tag: str


def _options(bucket: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(bucket).query))


def _connect(bucket: str, region: str, **settings: Any) -> Any:
    """The URL's options are named as Arrow names them."""
    from boto3.session import Session
    from botocore.config import Config

    options = _options(bucket)
    if (endpoint := options.get("endpoint_override")) and "://" not in endpoint:
        endpoint = f"{options.get('scheme', 'https')}://{endpoint}"
    trusting = options.get("tls_verify_certificates", "").lower() in ("0", "false")
    verify = False if trusting else options.get("tls_ca_file_path") or options.get("tls_ca_dir_path")
    # Many servers other than AWS's reject the checksums that boto3 would add.
    checksums = {"request_checksum_calculation": "when_required", "response_checksum_validation": "when_required"}
    config = Config(connect_timeout=10, **checksums, **settings)
    return Session().client("s3", region, endpoint_url=endpoint, verify=verify, config=config)


@cache
def region_of(bucket: str) -> str:
    """That in the bucket's URL, or else the one that the server names. The environment's is only a first guess."""
    from botocore import UNSIGNED
    from botocore.exceptions import BotoCoreError, ClientError

    if given := _options(bucket).get("region"):
        return given
    guess = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    try:
        asking = _connect(bucket, guess, signature_version=UNSIGNED, retries={"total_max_attempts": 2})
        answer = asking.head_bucket(Bucket=urlsplit(bucket).netloc.rpartition("@")[2])
    except ClientError as refusal:  # which names the region too
        answer = refusal.response
    except BotoCoreError:  # for the request that follows to report
        return guess
    return answer["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region") or guess


@cache
def filesystem(bucket: str) -> Any:
    """Arrow's file system for a bucket's URL, for reading input."""
    from pyarrow.fs import FileSystem

    if "region" not in _options(bucket):  # Arrow follows no redirect, and would ask AWS even about another's bucket
        bucket += f"{'&' if '?' in bucket else '?'}region={region_of(bucket)}"
    return FileSystem.from_uri(bucket)[0]


@cache
def _client(bucket: str) -> Any:
    return _connect(bucket, region_of(bucket), retries={"mode": "standard", "total_max_attempts": 4})


def _body(data: bytes) -> dict[str, Any]:
    """Without its digest, SeaweedFS stores a request that was cut off after its headers as an empty object."""
    return {"Body": data, "ContentMD5": b64encode(md5(data, usedforsecurity=False).digest()).decode()}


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

    @property
    def _object(self) -> dict[str, str]:
        bucket, _, key = self.path.partition("/")
        return {"Bucket": bucket, "Key": key}

    @contextmanager
    def _store(self) -> Iterator[Any]:
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield _client(self.bucket)
        except (Boto3Error, BotoCoreError, ClientError, ValueError) as error:
            if isinstance(error, ClientError) and error.response.get("Error", {}).get("Code") in _ABSENT:
                raise FileNotFoundError(str(self)) from None
            raise StorageFailed(f"The storage failed at {self}: {scrubbed(str(error))}") from None

    def exists(self) -> bool:
        """Whether there is an object of this name."""
        with suppress(FileNotFoundError), self._store() as store:
            return bool(store.head_object(**self._object))
        return False

    def version(self) -> Version:
        with self._store() as store:
            answer = store.get_object(**self._object)
            return Version(answer["Body"].read(), answer["ETag"])

    def read_bytes(self) -> bytes:
        return self.version().data

    def write_bytes(self, data: bytes) -> None:
        self._write(BytesIO(data), len(data))

    def upload(self, source: Path) -> None:
        with source.open("rb") as stream:
            self._write(stream, source.stat().st_size)

    def _write(self, stream: BinaryIO, size: int) -> None:
        """The server is told the digest, or is given the parts, first. So it never shows less than the whole."""
        with self._store() as store:
            if size < PARTS_FROM_BYTES:
                store.put_object(**_body(stream.read()), **self._object)
            else:
                store.upload_fileobj(stream, **self._object)

    def write_if_still(self, seen: Version | None, data: bytes) -> bool:
        """Write unless the object has changed since it was `seen`, or has appeared. Some servers write regardless."""
        condition = {"IfMatch": seen.tag} if seen else {"IfNoneMatch": "*"}
        with self._store() as store:
            try:
                store.put_object(**_body(data), **self._object, **condition)
            except store.exceptions.ClientError as error:
                if (code := error.response.get("Error", {}).get("Code")) in _CHANGED:
                    return False
                if code != "NotImplemented":
                    raise
                store.put_object(**_body(data), **self._object)
        return True

    def unlink(self, missing_ok: bool) -> None:
        if not missing_ok and not self.exists():
            raise FileNotFoundError(str(self))
        with suppress(FileNotFoundError), self._store() as store:
            store.delete_object(**self._object)

    def _below(self) -> Iterator[tuple[str, dict[str, Any]]]:
        bucket, _, prefix = f"{self.path}/".partition("/")
        with self._store() as store:
            pages = list(store.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix))
        return ((each["Key"][len(prefix) :], each) for page in pages for each in page.get("Contents", ()))

    def rmtree(self) -> None:
        for name, _ in self._below():
            (self / name).unlink(missing_ok=True)

    def walk(self) -> Iterator[tuple[str, int, float]]:
        """The name below this path, size and time of each object there, but for those that mark folders."""
        files = ((name, each) for name, each in self._below() if not each["Key"].endswith("/"))
        return ((name, each["Size"], each["LastModified"].timestamp()) for name, each in files)

    def download(self, target: Path) -> None:
        with self._store() as store, target.open("wb") as stream:
            store.download_fileobj(Fileobj=stream, **self._object)
