"""A file that a model depends on, known by the hash of its content, and where this process can read that content."""

import os
import re
import shutil
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from hashlib import blake2b, file_digest
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Literal, Self

from cohlab.models.errors import UserError

# An "encoder" is a Hugging Face model's folder, whose subfolders (often old checkpoints) do not count.
Kind = Literal["file", "folder", "encoder"]
FILES = "files"  # the folder of copies, in a home, in the shared storage and in a stored model

_locations: dict[Path, list[Path]] = defaultdict(list)  # by `TrackedFile.stored_path`, newest first
_copies: set[str] = set()  # the locations that cohlab made, and that no one edits


@dataclass(frozen=True, order=True)
class TrackedFile:
    """A file or folder, with the content that it had when a model read it."""

    path: str  # where it was then
    hash: str
    kind: Kind = "file"

    @classmethod
    def read(cls, path: str, kind: Kind = "file") -> Self:
        """Hash what is at `path` now."""
        file = cls(path, content_hash(Path(path), kind), kind)
        if (location := Path(path).absolute()) not in _locations[file.stored_path]:
            _locations[file.stored_path].append(location)
        return file

    @property
    def stored_path(self) -> Path:
        """Where its copy lies within a home or a stored model. A file keeps its name: readers go by the suffix."""
        name = os.path.basename(self.path) if self.kind == "file" else "contents"
        if name in ("", ".", "..") or not re.fullmatch(r"[0-9a-f]+", self.hash):
            raise UserError(f"The stored model's record of the file {self.path} is damaged. Restore it from a copy.")
        return Path(FILES, self.hash, name)

    def is_at(self, location: Path) -> bool:
        """Return whether `location` holds this content."""
        try:
            return content_hash(location, self.kind) == self.hash
        except OSError:
            return False

    def locate(self) -> Path:
        """Return a path that holds this content: a copy, or else the original if it is unchanged."""
        for location in (*_locations[self.stored_path], Path(self.path)):
            if self.is_at(location):
                return location
        raise UserError(
            f"{self.path} has changed or gone since the model read it, and there is no copy of it. "
            "Put it back as it was, or train again."
        )

    def use_copy(self, location: Path) -> None:
        """Read this content from `location` from now on."""
        others = [other for other in _locations[self.stored_path] if other != location]
        _locations[self.stored_path] = [location, *others]
        _copies.add(str(location))

    def copy_to(self, target: Path) -> None:
        """Write this content as the new file or folder `target`."""
        self._copy(self.locate(), target)

    def use_stored(self, model_folder: Path) -> None:
        """Check the copy in a stored model, and read this content from it even after that folder is removed."""
        stored = model_folder / self.stored_path
        for path in (stored, *members(stored, self.kind)):
            if not path.resolve().is_relative_to(model_folder.resolve()):
                raise UserError(f"{path} is a link that leads out of the model's folder. Put the file itself there.")
        if not self.is_at(stored):
            raise UserError(f"{stored}, the copy of {self.path}, is missing or has been changed. Restore it.")
        if not any(str(location) in _copies and self.is_at(location) for location in _locations[self.stored_path]):
            private = Path(mkdtemp(dir=scratch_folder()), stored.name)
            self._copy(stored, private)
            self.use_copy(private)

    def _copy(self, source: Path, target: Path) -> None:
        if self.kind != "file":
            target.mkdir(parents=True)
        for member in members(source, self.kind):
            member_target = target / member.relative_to(source)
            member_target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(member, member_target)
        if not self.is_at(target):
            raise UserError(f"{source} changed while it was being copied. Run the command again.")


def is_copy(path: str) -> bool:
    """Return whether an absolute path is a copy that cohlab serves, or lies within one."""
    return path in _copies or any(str(parent) in _copies for parent in Path(path).parents)


def members(location: Path, kind: Kind) -> list[Path]:
    """List the files that make up the content at `location`. Hidden ones and Python's caches do not count."""
    if kind == "file":
        return [location]
    paths: list[Path] = []
    for parent, folders, names in os.walk(location, followlinks=True):
        folders[:] = [name for name in folders if kind == "folder" and name[0] != "." and name != "__pycache__"]
        paths += [Path(parent, name) for name in names if name[0] != "."]
    return sorted(path for path in paths if path.is_file())


def content_hash(location: Path, kind: Kind) -> str:
    """Hash a file or folder. An encoder's hash is the one that stored models have in their FOLDER@HASH."""
    combined = blake2b(digest_size=8 if kind == "encoder" else 16)
    if kind != "file" and not location.is_dir():
        raise NotADirectoryError(location)
    for member in members(location, kind):
        if kind == "folder":
            combined.update(os.fsencode(member.relative_to(location).as_posix()) + b"\0")
        status = member.stat()
        combined.update(_file_hash(member, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)))
    return combined.hexdigest()


@cache
def _file_hash(path: Path, state: tuple[int, ...]) -> bytes:
    """Hash a file once for each `state` that it is seen in."""
    with path.open("rb") as stream:
        return file_digest(stream, "blake2b").digest()


def forget_hashes() -> None:
    _file_hash.cache_clear()


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="cohlab-files-", ignore_cleanup_errors=True)


def scratch_folder() -> str:
    """Return a folder that lasts as long as this process."""
    os.makedirs(_scratch().name, exist_ok=True)
    return _scratch().name
