"""Prepared corpora in the shared storage. A node maps a copy of its own, which it fetches once."""

import logging
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cohlab.platform.corpus.integrity import MANIFEST, corpus_flaws
from cohlab.platform.store.migrations.corpora import warnings_file
from cohlab.platform.store.s3 import S3Path
from cohlab.platform.store.storage import (
    Location,
    StoredFile,
    atomically,
    copy_from,
    entries,
    home,
    read_json,
    remove_atomically,
    remove_folder,
    storage,
)

log = logging.getLogger("cohlab")


@dataclass(frozen=True)
class StoredCorpus:
    """A corpus's folder, as a listing shows it."""

    folder: Location
    size: int  # bytes
    modified: float  # seconds since 1970

    @property
    def key(self) -> str:
        """The corpus's fingerprint."""
        return fingerprint_of(self.folder)

    def manifest(self) -> dict[str, Any]:
        """Read the manifest as it is stored."""
        return read_json(self.folder / MANIFEST)


def fingerprint_of(folder: Location) -> str:
    """Return the end of a corpus folder's name. The rest is the name of the input, which may have been renamed."""
    return folder.name.rpartition("-")[2]


def stored_corpora(root: Location | None = None) -> list[StoredCorpus]:
    """List the corpora of the storage, damaged or not, oldest first. `root=home()` lists this machine's copies."""
    folder = (root or storage()) / "corpora"
    files_by_corpus: dict[str, list[StoredFile]] = defaultdict(list)
    for file in entries(folder):
        if "/" in file.name and not file.name.startswith("."):
            files_by_corpus[file.name.partition("/")[0]].append(file)
    corpora = []
    for name, files in files_by_corpus.items():
        has_manifest = any(file.name == f"{name}/{MANIFEST}" for file in files)
        if has_manifest or isinstance(folder, Path):  # in S3, one without a manifest is still being copied
            size = sum(file.size for file in files)
            corpora.append(StoredCorpus(folder / name, size, max(file.modified for file in files)))
    return sorted(corpora, key=lambda corpus: corpus.modified)


def find(fingerprint: str, root: Location) -> Location | None:
    """Return the folder of the corpus with this fingerprint, if the storage at `root` has it."""
    return next((corpus.folder for corpus in stored_corpora(root) if corpus.key == fingerprint), None)


def fetch(shared: Location, draft: Path) -> None:
    """Copy a corpus from the shared storage into a local folder."""
    log.info("Fetching %s", shared)
    for file in entries(shared):
        (draft / file.name).parent.mkdir(parents=True, exist_ok=True)
        copy_from(shared / file.name, draft / file.name)


def publish(local: Path, root: Location) -> None:
    """Copy a corpus to the shared storage, unless it is there and whole."""
    if shared := find(fingerprint_of(local), root):
        flaws = corpus_flaws(shared)
        if not flaws:
            return
        log.warning(f"{flaws[0]}, so the corpus is copied there again.")
        discard(shared)
    target = root / "corpora" / local.name
    log.info("Copying the corpus to %s", target)
    if isinstance(target, S3Path):
        # The manifest goes last, as it says that the corpus is whole.
        for file in sorted(entries(local), key=lambda file: file.name == MANIFEST):
            (target / file.name).upload(local / file.name)
        return
    try:
        with atomically(target) as draft:
            shutil.copytree(local, draft)
    except OSError:
        if not target.exists():  # else another machine was first
            raise


def remove_corpus(key: str) -> int:
    """Remove a corpus from the storage, and this machine's copy of it. Return the bytes freed."""
    copies = [corpus for root in {storage(), home()} for corpus in stored_corpora(root) if corpus.key == key]
    for copy in copies:
        discard(copy.folder)
        if isinstance(copy.folder, Path):
            warnings_file(copy.folder).unlink(missing_ok=True)
    return sum(copy.size for copy in copies)


def discard(folder: Location) -> None:
    """Remove a cached folder so that no half of it can be taken for the whole."""
    if isinstance(folder, S3Path):
        (folder / MANIFEST).unlink(missing_ok=True)
        remove_folder(folder)
    else:
        remove_atomically(folder)
