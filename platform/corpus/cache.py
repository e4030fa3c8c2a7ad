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
from cohlab.platform.store.storage import Location, atomically, home, read_json, storage
from cohlab.platform.store.usage import use

log = logging.getLogger("cohlab")


def ensure(target: Path, build: Callable[[Path], None]) -> bool:
    """Unless `target` is there and whole, have `build` fill a folder that becomes it. True if it was built here.

    A prepared corpus is fetched from the shared storage if it is there, and copied to it if it is not.
    """
    use(target)
    root = storage()
    if root == home() or target.parent != home() / "corpora":
        return _once(target, build)
    if (shared := shared_storage.find(target, root)) and not corpus_flaws(shared):
        _once(target, partial(shared_storage.fetch, shared))
        return False
    built = _once(target, build)
    shared_storage.publish(target, root)
    return built


def on_this_node(corpus: Path, root: Location) -> Path:
    """The folder of a corpus that the driver has at `corpus`: that one if it is here too, or else this node's copy."""

    def fetch(draft: Path) -> None:
        if not (shared := shared_storage.find(corpus, root)):
            raise StorageFailed(f"The corpus {corpus.name} is not in {root}. Check that all nodes see COHLAB_STORAGE.")
        if found := corpus_flaws(shared):
            raise found[0].error("The same command, run again, puts a whole corpus there.")
        shared_storage.fetch(shared, draft)

    if (corpus / MANIFEST).exists():
        return corpus
    copy = home() / "corpora" / corpus.name
    _once(copy, fetch)
    return copy


def _once(target: Path, build: Callable[[Path], None]) -> bool:
    if target.exists() and not _flaws(target):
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
            if not (found := _flaws(target)):
                return False
            log.warning(f"{found[0]}, so its folder is made again.")
        with atomically(target) as draft:
            draft.mkdir()
            build(draft)
            if target.exists():
                _keep_embeddings(target, draft)
                shared_storage.discard(target)
        return True
    finally:
        lock.release()


def _flaws(folder: Path) -> list[Flaw]:
    check = {"corpora": corpus_flaws, "tokenized": tokens_flaws}.get(folder.parent.name)
    return check(folder) if check else []


def _keep_embeddings(damaged: Path, draft: Path) -> None:
    """Stored weights were trained with these, and word2vec on several threads, or another machine, gives others."""
    vocabulary, embeddings = "vocabulary.json", "embeddings.npy"
    if not flaws(damaged, [vocabulary, embeddings]) and read_json(damaged / vocabulary) == read_json(
        draft / vocabulary
    ):
        (draft / embeddings).unlink()  # it may be a link to another corpus's
        shutil.copyfile(damaged / embeddings, draft / embeddings)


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
