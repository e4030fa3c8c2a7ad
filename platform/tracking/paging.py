"""MLflow answers a search one page at a time."""

from collections.abc import Callable
from typing import Any, TypeVar

from mlflow.store.entities import PagedList

T = TypeVar("T")


def all_pages(search: Callable[..., PagedList[T]], *arguments: Any) -> list[T]:
    """Return all that a search finds, such as `client.search_runs` with its arguments."""
    page = search(*arguments)
    results = list(page)
    while page.token:
        page = search(*arguments, page_token=page.token)
        results += page
    return results
