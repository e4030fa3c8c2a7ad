"""Copies of the files that models depend on, kept in files/ by content, and brought to the nodes that need them.

Pickling a `TrackedFile` puts its content in the shared storage, and unpickling it fetches that to the node. So
whatever holds one, such as a job, takes its files along.
"""

import copyreg
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from cohlab.models.loading.file_contents import FILES, Kind, TrackedFile, members
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.s3 import S3Path
from cohlab.platform.store.storage import DRAFT, Location, atomically, copy_from, entries, home, remove_folder, storage
from cohlab.platform.store.usage import use


def keep(file: TrackedFile) -> Path:
    """Copy the content into the home unless it is there, so that editing the original no longer affects it."""
    return _copy_in_home(file, file.copy_to)


def _copy_in_home(file: TrackedFile, write: Callable[[Path], None]) -> Path:
    copy = home() / file.stored_path
    use(copy.parent)
    if not file.is_at(copy):
        with FileLock(home() / FILES / ".locks" / file.hash):
            if not file.is_at(copy):
                with atomically(copy) as draft:
                    write(draft)
                    remove_folder(copy)  # a damaged one
    file.use_copy(copy)
    return copy


def _publish(file: TrackedFile, copy: Path, root: Location) -> None:
    """Put into the shared storage whatever it lacks of the content."""
    folder = root / FILES / file.hash
    sizes = {entry.name: entry.size for entry in entries(folder)}
    for member in members(copy, file.kind):
        name = member.relative_to(copy.parent).as_posix()
        if sizes.get(name) == member.stat().st_size:
            continue
        target = folder / name
        if isinstance(target, S3Path):
            target.upload(member)
        else:
            with atomically(target) as draft:
                copy_from(member, draft)


def _send(file: TrackedFile) -> tuple[Any, ...]:
    """Pickle a tracked file, once its content is where other nodes can fetch it."""
    copy, root = keep(file), storage()
    if root != home():
        _publish(file, copy, root)
    return _receive, (file.path, file.hash, file.kind, copy, root)


def _receive(path: str, content_hash: str, kind: Kind, senders_copy: Path, root: Location) -> TrackedFile:
    """Unpickle a tracked file. Its content is fetched unless this node can see the sender's copy."""
    file = TrackedFile(path, content_hash, kind)

    def fetch(draft: Path) -> None:
        folder = root / FILES / content_hash
        for name in (Path(entry.name) for entry in entries(folder)):
            if name.parts[0] == file.stored_path.name and not name.name.startswith(DRAFT):
                target = draft.joinpath(*name.parts[1:])
                target.parent.mkdir(parents=True, exist_ok=True)
                copy_from(folder / name.as_posix(), target)
        if not file.is_at(draft):
            raise StorageFailed(
                f"The copy of {path} in {folder} is missing or damaged. Check that all nodes see COHLAB_STORAGE, "
                "remove that folder, and run the command again."
            )

    if file.is_at(senders_copy):
        file.use_copy(senders_copy)
    else:
        _copy_in_home(file, fetch)
    return file


copyreg.pickle(TrackedFile, _send)
