"""Cached folders: made once, by one process at a time, and never seen half-made."""

import logging
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from cohlab.platform.corpus import sharing
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.storage import Location, atomically, home, storage
from cohlab.platform.store.usage import use

log = logging.getLogger("cohlab")


def ensure(target: Path, build: Callable[[Path], None]) -> bool:
    """Unless `target` exists, have `build` fill a folder that becomes it. True if it was built here.

    A prepared corpus is fetched from the shared storage if it is there, and copied to it if it is not.
    """
    use(target)
    root = storage()
    if root == home() or target.parent != home() / "corpora":
        return _once(target, build)
    if shared := sharing.find(target, root):
        _once(target, partial(sharing.fetch, shared))
        return False
    built = _once(target, build)
    sharing.publish(target, root)
    return built


def on_this_node(corpus: Path, root: Location) -> Path:
    """The folder of a corpus that the driver has at `corpus`: that one if it is here too, or else this node's copy."""

    def fetch(draft: Path) -> None:
        if not (shared := sharing.find(corpus, root)):
            raise StorageFailed(f"The corpus {corpus.name} is not in {root}. Check that all nodes see COHLAB_STORAGE.")
        sharing.fetch(shared, draft)

    if (corpus / sharing.MANIFEST).exists():
        return corpus
    copy = home() / "corpora" / corpus.name
    _once(copy, fetch)
    return copy


def _once(target: Path, build: Callable[[Path], None]) -> bool:
    if target.exists():
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    _sweep(target.parent)
    lock = _lock(target)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another process that prepares the same corpus")
        lock.acquire()
    try:
        if target.exists():
            return False
        with atomically(target) as draft:
            draft.mkdir()
            build(draft)
        return True
    finally:
        lock.release()


def _lock(target: Path) -> FileLock:
    """The system frees it when its holder dies."""
    return FileLock(target.parent / ".locks" / target.name)


def _sweep(folder: Path) -> None:
    """Remove the drafts that killed runs left: those whose lock nobody holds."""
    for draft in folder.glob(".draft-*-*"):
        try:
            with _lock(folder / draft.name.split("-", 2)[2]).acquire(blocking=False):
                shutil.rmtree(draft, ignore_errors=True)
        except Timeout:
            continue
