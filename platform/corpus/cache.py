"""Cached folders: made once, by one process at a time, never seen half-made, and made again if damaged."""

import logging
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from cohlab.platform.corpus import shared_storage
from cohlab.platform.corpus.integrity import MANIFEST, corpus_flaws, tokens_flaws
from cohlab.platform.store.damage import Flaw, flaws
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.storage import Location, atomically, home, read_json, storage, sweep_drafts
from cohlab.platform.store.usage import use

log = logging.getLogger("cohlab")

_CHECKS = {"corpora": corpus_flaws, "tokenized": tokens_flaws}  # by the name of the folder that a cached one is in


def ensure(target: Path, build: Callable[[Path], None]) -> bool:
    """Unless `target` is there and whole, have `build` fill a folder that becomes it. Return whether it was built.

    A prepared corpus is fetched from the shared storage if it is there, and copied to it if it is not.
    """
    use(target)
    root = storage()
    if root == home() or target.parent != home() / "corpora":
        return _build_once(target, build)
    shared = shared_storage.find(shared_storage.fingerprint_of(target), root)
    if shared and not corpus_flaws(shared):
        _build_once(target, partial(shared_storage.fetch, shared))
        return False
    was_built = _build_once(target, build)
    shared_storage.publish(target, root)
    return was_built


def on_this_node(corpus: Path, root: Location) -> Path:
    """Return where this node has the corpus that the driver has at `corpus`, fetching a copy if need be."""

    def fetch(draft: Path) -> None:
        shared = shared_storage.find(shared_storage.fingerprint_of(corpus), root)
        if not shared:
            raise StorageFailed(f"The corpus {corpus.name} is not in {root}. Check that all nodes see COHLAB_STORAGE.")
        if damage := corpus_flaws(shared):
            raise damage[0].error("The same command, run again, puts a whole corpus there.")
        shared_storage.fetch(shared, draft)

    if (corpus / MANIFEST).exists():
        return corpus
    copy = home() / "corpora" / corpus.name
    _build_once(copy, fetch)
    return copy


def _build_once(target: Path, build: Callable[[Path], None]) -> bool:
    if target.exists() and not _damage(target):
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    sweep_drafts(target.parent, is_locked=lambda name: _is_locked(target.parent / name))
    lock = _lock(target)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another process that prepares the same corpus")
        lock.acquire()
    try:
        if target.exists():
            damage = _damage(target)
            if not damage:
                return False
            log.warning(f"{damage[0]}, so its folder is made again.")
        with atomically(target) as draft:
            draft.mkdir()
            build(draft)
            if target.exists():
                _keep_embeddings(target, draft)
                shared_storage.discard(target)
        return True
    finally:
        lock.release()


def _damage(folder: Path) -> list[Flaw]:
    check = _CHECKS.get(folder.parent.name)
    return check(folder) if check else []


def _keep_embeddings(damaged: Path, draft: Path) -> None:
    """Give the rebuilt corpus the damaged one's word vectors, if those are whole.

    Stored weights were trained with them, and word2vec on several threads, or on another machine, gives others.
    """
    if flaws(damaged, ["vocabulary.json", "embeddings.npy"]):
        return
    if read_json(damaged / "vocabulary.json") == read_json(draft / "vocabulary.json"):
        (draft / "embeddings.npy").unlink()  # it may be a link to another corpus's
        shutil.copyfile(damaged / "embeddings.npy", draft / "embeddings.npy")


def _lock(target: Path) -> FileLock:
    """Return the lock under which `target` is built. The system frees it when its holder dies."""
    return FileLock(target.parent / ".locks" / target.name)


def _is_locked(target: Path) -> bool:
    try:
        with _lock(target).acquire(blocking=False):
            return False
    except Timeout:
        return True
