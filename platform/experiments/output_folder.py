"""The folder of `out=`. It keeps a list of what cohlab wrote, so that nothing else is ever overwritten or removed."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from itertools import count
from pathlib import Path

from cohlab.models.errors import UserError
from cohlab.platform.store.storage import write_bytes, write_json

LISTING = ".cohlab-files.json"  # the hashes of what cohlab wrote, by the file's name


class OutputFolder:
    """A folder that an experiment's files are written to, perhaps among the user's own."""

    def __init__(self, given: str) -> None:
        self.path = Path(os.path.abspath(os.path.expanduser(given)))

    def check(self, patterns: Iterable[str]) -> None:
        """Raise a `UserError` if it cannot be written, or if it is new to cohlab and has files of these names."""
        existing = next(path for path in (self.path, *self.path.parents) if os.path.lexists(path))
        if not existing.is_dir():
            raise UserError(f"out= must be a folder, and {existing} is not one.")
        if not os.access(existing, os.W_OK | os.X_OK):
            raise UserError(f"Cannot write to {existing}. Choose another out=.")
        if self._listing():
            return
        if taken := sorted({path.name for pattern in patterns for path in self.path.glob(pattern)}):
            raise UserError(
                f"{self.path} already has {', '.join(taken)}, which cohlab did not write and would replace. "
                "Choose another out=, such as a new folder within it."
            )

    def write(self, files: Mapping[str, bytes]) -> list[str]:
        """Write the files, and remove the tables that an earlier command wrote and this one does not.

        A file that the user has changed is first moved aside. Return a warning for each.
        """
        listing = self._listing()
        warnings = []
        for name, content in files.items():
            path = self.path / name
            if os.path.lexists(path) and _hash_of(path) not in (_hash(content), *listing.get(name, ())):
                kept = _move_aside(path)
                warnings.append(f"{name} in {self.path} was not as cohlab wrote it, so it is kept as {kept.name}.")

        # Both hashes are listed for now, so that a kill in between leaves no file that looks like the user's.
        new_listing = {name: [_hash(content)] for name, content in files.items()}
        both = {name: listing.get(name, []) + hashes for name, hashes in new_listing.items()}
        write_json(self.path / LISTING, listing | both)
        for name, content in files.items():
            write_bytes(self.path / name, content)
        for path in self.path.iterdir():  # not the copies in inputs/, which a colleague may have nowhere else
            if path.name in listing and path.name not in files and _hash_of(path) in listing[path.name]:
                path.unlink()
        write_json(self.path / LISTING, listing | new_listing)
        return warnings

    def _listing(self) -> dict[str, list[str]]:
        with suppress(OSError, ValueError):
            listing = json.loads((self.path / LISTING).read_bytes())
            if isinstance(listing, dict) and all(isinstance(hashes, list) for hashes in listing.values()):
                return listing
        return {}


def _hash(content: bytes) -> str:
    return sha256(content).hexdigest()


def _hash_of(path: Path) -> str | None:
    return _hash(path.read_bytes()) if path.is_file() and not path.is_symlink() else None


def _move_aside(path: Path) -> Path:
    candidates = (path.with_name(f"{path.stem}.edited-{number}{path.suffix}") for number in count(1))
    return path.rename(next(candidate for candidate in candidates if not os.path.lexists(candidate)))
