"""Download a URL to a file under the home folder, once. It is then read like any other file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.inputs.files import File, local_file
from cohlab.platform.store.credentials import without_credentials
from cohlab.platform.store.damage import discard_if_broken, seal
from cohlab.platform.store.storage import atomically, digest, home
from cohlab.platform.store.usage import use

CHUNK_BYTES = 2**20
TIMEOUT_SECONDS = (10, 60)  # to connect; between bytes
DELAY_SECONDS = 3.0  # between requests, as arXiv asks; doubled after each failure
ATTEMPTS = 5


class Interrupted(UserError):
    """The connection failed or broke off, which another try may mend."""


@contextmanager
def requested(url: str) -> Iterator[Any]:
    """Request `url`, and yield the successful reply to be streamed. A busy server is asked again when it says."""
    import requests
    from requests.adapters import HTTPAdapter

    from cohlab.platform.corpus.reading.inputs.retries import BUSY_STATUSES, PoliteRetry, ServerClosed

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
    """Return what messages call a download: the last step of its path, or else its host."""
    address = urlsplit(url)
    return PurePosixPath(unquote(address.path)).name or address.netloc.rpartition("@")[2]


def download(url: str) -> File:
    """Return the body of `url` as a file. It is fetched again unless its ETag or time shows that it is unchanged."""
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
