"""The record of what a user's model found on the disk: enough to show it the same files anywhere, at any later time."""

import json
import os
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, Self

from cohlab.models.errors import UserError
from cohlab.models.loading.file_contents import TrackedFile


class Anchors(NamedTuple):
    """The folders from which code builds its paths. Each may lie elsewhere when the model is used."""

    working: str
    model: str
    resolved_model: str  # with links followed
    home: str

    @classmethod
    def now(cls, model_folder: Path) -> Self:
        try:
            working = os.getcwd()
        except FileNotFoundError:  # a worker may outlive the folder that it started in
            working = os.sep
        return cls(working, str(model_folder), os.path.realpath(model_folder), os.path.expanduser("~"))


@dataclass(frozen=True)
class ModelFiles:
    """All paths are absolute, as they were at the time. They serve as names, and need not exist."""

    opened: tuple[TrackedFile, ...] = ()
    listings: tuple[tuple[str, tuple[str, ...]], ...] = ()  # a folder and its names; a subfolder's ends with "/"
    absent: tuple[str, ...] = ()  # looked for and not found
    written: tuple[str, ...] = ()  # the code's own output, which it may read back
    anchors: Anchors | None = None  # None if the code touched no file

    def __bool__(self) -> bool:
        return self.anchors is not None

    @property
    def key(self) -> str:
        """Hash what the model read, wherever the project lies. It is empty if the model read nothing."""
        contents = sorted([self.portable(file.path), file.hash] for file in self.opened)
        # If files were opened from a listed folder, they stand for it, so that an unrelated new file changes nothing.
        listings = sorted(names for folder, names in self.listings if not self.holds_opened(folder))
        if not contents and not listings:
            return ""
        return sha256(json.dumps([contents, listings]).encode()).hexdigest()[:32]

    def holds_opened(self, path: str) -> bool:
        """Return whether `path` was opened, or is a folder above something that was."""
        return any(Path(file.path).is_relative_to(path) for file in self.opened)

    def portable(self, path: str) -> str:
        """Return `path` relative to the lowest folder that holds all that was opened."""
        return os.path.relpath(path, os.path.commonpath([os.path.dirname(file.path) for file in self.opened]))

    def as_json(self) -> dict[str, Any]:
        return asdict(self) if self else {}

    @classmethod
    def from_json(cls, values: dict[str, Any], model_folder: Path) -> Self:
        """Read what `as_json` gave for the stored model in `model_folder`."""
        if not values:
            return cls()
        try:
            return cls(
                tuple(TrackedFile(str(file["path"]), str(file["hash"]), file["kind"]) for file in values["opened"]),
                tuple((folder, tuple(names)) for folder, names in values["listings"]),
                tuple(values["absent"]),
                tuple(values["written"]),
                Anchors(*values["anchors"]),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"The list of files in {model_folder / 'model.json'} is damaged. Restore it.") from error

    @classmethod
    def from_stored(cls, values: dict[str, Any], model_folder: Path) -> Self:
        """Like `from_json`, and also check the model's copies of the files, and read them from now on."""
        files = cls.from_json(values, model_folder)
        for file in files.opened:
            file.use_stored(model_folder)
        return files


def stored_model_around(path: Path) -> Path | None:
    """Return the folder of the stored or exported model whose code/ holds `path`, if there is one."""
    candidates = (folder.parent for folder in path.parents if folder.name == "code")
    return next((folder for folder in candidates if (folder / "model.json").is_file()), None)


def files_stored_with(path: Path) -> ModelFiles:
    """Return the files that came with a model's source, so that training an export again reads the export's."""
    if not (folder := stored_model_around(path)):
        return ModelFiles()
    try:
        values = json.loads((folder / "model.json").read_bytes())["code"]["files"]
    except (ValueError, KeyError, TypeError):  # it lists no files, or is some other program's model.json
        return ModelFiles()
    return ModelFiles.from_stored(values, folder)
