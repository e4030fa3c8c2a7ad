"""The `ui` command."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from cohlab.platform.tracking.server import user_interface
from cohlab.platform.workflows.requests import Request
from cohlab.platform.workflows.results import Result
from cohlab.platform.workflows.settings import UiSettings


@dataclass(frozen=True, kw_only=True, repr=False)
class UiResult(Result):
    url: str


@contextmanager
def ui(request: Request[UiSettings]) -> Iterator[UiResult]:
    """The block gets the address. Leaving it waits until the user is done with the server."""
    with user_interface(request.settings.port, request.settings.run) as (url, wait):
        yield UiResult(url=url, blocks=[f"MLflow: {url}"], records=[])
        wait()
