"""Prepared corpora in the shared storage. A node maps a copy of its own, which it fetches once."""

import logging
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cohlab.platform.corpus.integrity import MANIFEST, corpus_flaws, warnings_file
from cohlab.platform.store.s3 import S3Path
from cohlab.platform.store.storage import (
    Location,
    StoredFile,
    atomically,
    copy_from,
    entries,
    home,
    read_json,
    remove_folder,
    storage,
)

log = logging.getLogger("cohlab")


@dataclass(frozen=True)
class StoredCorpus:
    folder: Location
    size: int  # bytes
    modified: float  # seconds since 1970

    @property
    def key(self) -> str:
        """Its fingerprint. The rest of the folder's name is that of the input, which may have been renamed."""
        return _key(self.folder)

    def manifest(self) -> dict[str, Any]:
        return read_json(self.folder / MANIFEST)


def _key(folder: Location) -> str:
    return folder.name.rpartition("-")[2]


def stored_corpora(root: Location | None = None) -> list[StoredCorpus]:
    """The corpora of the storage, damaged or not, oldest first. `root=home()` lists this machine's copies.

    In S3, one that has no manifest is still being copied.
    """
    folder = (root or storage()) / "corpora"
    files: dict[str, list[StoredFile]] = defaultdict(list)
    for each in entries(folder):
        if "/" in each.name:
            files[each.name.partition("/")[0]].append(each)
    found = [
        StoredCorpus(folder / name, sum(each.size for each in own), max(each.modified for each in own))
        for name, own in files.items()
        if not name.startswith(".")
        and (isinstance(folder, Path) or any(each.name == f"{name}/{MANIFEST}" for each in own))
    ]
    return sorted(found, key=lambda each: each.modified)


def remove_corpus(key: str) -> int:
    """Remove a corpus from the storage, and this machine's copy of it. Returns the bytes freed."""
    found = [each for root in {storage(), home()} for each in stored_corpora(root) if each.key == key]
    for each in found:
        discard(each.folder)
        if isinstance(each.folder, Path):
            warnings_file(each.folder).unlink(missing_ok=True)
    return sum(each.size for each in found)


def discard(folder: Location) -> None:
    if isinstance(folder, S3Path):
        (folder / MANIFEST).unlink(missing_ok=True)
        remove_folder(folder)
    else:  # under a draft's name, so that a removal that is cut short is finished by the next `prepare`
        remove_folder(draft := folder.with_name(f".draft-removed-{folder.name}"))
        remove_folder(folder.rename(draft))


def find(local: Path, root: Location) -> Location | None:
    """The shared corpus of which `local` is, or would be, a copy."""
    return next((each.folder for each in stored_corpora(root) if each.key == _key(local)), None)


def fetch(shared: Location, draft: Path) -> None:
    log.info("Fetching %s", shared)
    for each in entries(shared):
        (draft / each.name).parent.mkdir(parents=True, exist_ok=True)
        copy_from(shared / each.name, draft / each.name)


def publish(local: Path, root: Location) -> None:
    """Copy a corpus to the shared storage, unless it is there and whole."""
    if shared := find(local, root):
        if not (found := corpus_flaws(shared)):
            return
        log.warning(f"{found[0]}, so the corpus is copied there again.")
        discard(shared)
    target = root / "corpora" / local.name
    log.info("Copying the corpus to %s", target)
    if isinstance(target, S3Path):
        for each in sorted(entries(local), key=lambda each: each.name == MANIFEST):  # it marks the corpus as whole
            (target / each.name).upload(local / each.name)
        return
    try:
        with atomically(target) as draft:
            shutil.copytree(local, draft)
    except OSError:
        if not target.exists():  # else another machine was first
            raise
