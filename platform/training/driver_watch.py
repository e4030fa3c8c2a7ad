"""Run a user's model in the driver, before its job has a key, under whatever watch the command keeps for hangs."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from cohlab.models.config import Config
from cohlab.models.loading.plugins import Plugin
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.store.storage import digest

T = TypeVar("T")

# It takes a name for the work, and the work. It returns the result, or raises `Stalled`.
watch: ContextVar[Callable[[str, Callable[[], Any]], Any] | None] = ContextVar("watch", default=None)


def run_on_driver(plugin: Plugin | None, config: Config, corpus: Corpus, step: str, work: Callable[[], T]) -> T:
    """Return what `work` returns. Raise `Stalled` if it hangs, or has hung at this `step` before."""
    run_watched = watch.get()
    if not plugin or not run_watched:
        return work()
    name = digest([[source.text for source in plugin.sources], config.values(), corpus.fingerprint, step])
    result: T = run_watched(name, work)
    return result
