"""The disk as one user's model sees it: tracked files come from their copies, and others are recorded or refused."""

import os
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal

from cohlab.models.errors import UserError
from cohlab.models.loading.file_contents import Kind, TrackedFile, is_copy, scratch_folder
from cohlab.models.loading.model_files import Anchors, ModelFiles

# "recording" tracks each new file. So does "rehearsal", which also keeps the code's output off the user's disk.
# "training" and "stored" refuse a new file, and "stored" hides those that were absent in training.
Mode = Literal["recording", "rehearsal", "training", "stored"]

HOW_TO_TRACK = (
    "In the model's __init__, call `path = tracked(path)` (from cohlab.models.files) on the file or its folder, "
    "and read from the path that it returns."
)
_SYSTEM_FOLDERS = ("/proc", "/sys", "/etc", "/run/secrets", "/usr/lib", "/usr/share/zoneinfo")
_CACHE_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "XDG_CACHE_HOME", "TRITON_CACHE_DIR", "NETRC")

_read_by_this_command: dict[tuple[str, Kind], TrackedFile] = {}


class UntrackableFile(UserError):
    """The model reads a file in a way that would leave its results stale after an edit."""


def forget_files() -> None:
    """Read files anew when they are next opened. Until then an edit changes nothing, as for the model's code."""
    _read_by_this_command.clear()


class FileView:
    def __init__(self, model_file: Path, mentioned: str, known: ModelFiles, mode: Mode) -> None:
        """`mentioned` is the text of the model's code and fields, and `known` what it found on the disk before."""
        self.model_file, self.mentioned, self.known, self.mode = model_file, mentioned, known, mode
        self.anchors = known.anchors or Anchors.now(model_file.parent)
        self._tracked = {file.path: file for file in known.opened}
        self._listings = dict(known.listings)
        self._used: set[TrackedFile] = set()
        self._listed: set[str] = set()
        self._absent: set[str] = set()
        self._written: dict[str, str] = {}  # where each output really is

    @property
    def is_recording(self) -> bool:
        return self.mode in ("recording", "rehearsal")

    def record(self) -> ModelFiles:
        """Return what the code has used so far."""
        if not (self._used or self._listed or self._absent or self._written):
            return ModelFiles()
        return ModelFiles(
            tuple(sorted(self._used)),
            tuple((folder, self._listings[folder]) for folder in sorted(self._listed)),
            tuple(sorted(self._absent - self._written.keys())),
            tuple(sorted(self._written)),
            self.anchors,
        )

    def for_reading(self, path: str, kind: Kind = "file") -> str:
        """Return the path that holds the content which the model should read at `path`."""
        if served := self._output(path) or self._copy(path, kind):
            return served
        if self._is_hidden(path):
            raise FileNotFoundError(2, "It was not there when the model was trained", path)
        if self._belongs_to_library(path):
            return path
        if not os.path.exists(path):
            self._note_absent(path)
            return path
        if not (os.path.isfile(path) if kind == "file" else os.path.isdir(path)):
            return path
        if not self.is_recording:
            raise UntrackableFile(
                f"{self.model_file.name} opens {path}, which it did not open in the short pass that finds a model's "
                f"files before training. So that file is neither in the job's key nor stored. {HOW_TO_TRACK}"
            )
        absolute, name = os.path.abspath(path), self._name(path)
        if (absolute, kind) not in _read_by_this_command:
            _read_by_this_command[absolute, kind] = TrackedFile.read(absolute, kind)
        self._tracked[name] = TrackedFile(name, _read_by_this_command[absolute, kind].hash, kind)
        return self._copy(path, kind) or path

    def check_direct_read(self, path: str) -> None:
        """Track a read that cannot be sent to the copy. It is refused unless the original is the same."""
        served = Path(self.for_reading(path))
        is_elsewhere = served.absolute() != Path(path).absolute() and served.is_file()
        if is_elsewhere and not TrackedFile.read(str(served)).is_at(Path(path)):
            raise UntrackableFile(
                f"{path} has changed or gone since {self.model_file.name} first read it, and the model opens it "
                f"in a way that cannot be sent to the stored copy. {HOW_TO_TRACK}"
            )

    def for_writing(self, path: str, movable: bool = False) -> str:
        """Note an output of the code's own, and return where to write it."""
        if written := self._output(path, this_process_only=True):
            return written
        if is_copy(os.path.abspath(path)):
            raise UntrackableFile(f"{self.model_file.name} writes to {path}, a tracked file's copy. Write elsewhere.")
        if self._belongs_to_library(path):
            return path
        target = os.path.abspath(path)
        if movable and self.mode == "rehearsal":
            target = os.path.join(mkdtemp(dir=scratch_folder()), os.path.basename(path))
        self._written[self._name(path)] = target
        return target

    def check_update(self, path: str) -> None:
        """Refuse a user's file that is opened for both reading and writing: no hash would stay true of it."""
        if os.path.isfile(path) and not self._output(path) and not self._belongs_to_library(path):
            raise UntrackableFile(f"{self.model_file.name} opens {path} for reading and writing. Open it read-only.")

    def for_status(self, path: str) -> str:
        """Return the path that answers `exists`, `is_file` and the like for `path`."""
        if served := self._output(path) or self._copy(path, "file", use=False):
            return served
        if self._is_hidden(path):
            raise FileNotFoundError(2, "It was not there when the model was trained", path)
        if not os.path.lexists(path):
            for name in self._names(path):
                if self.known.holds_opened(name) or name in self._listings:
                    return scratch_folder()  # stands in for a folder that has gone
            if not self._belongs_to_library(path):
                self._note_absent(path)
        return path

    def listing(self, path: str) -> tuple[str, ...] | None:
        """Return the names that the model should see in a folder, or None to let it see the real ones."""
        name = next((name for name in self._names(path) if name in self._listings), None)
        if name is None:
            is_served = self._output(path) or self._copy(path, "folder", use=False)
            if is_served or not self.is_recording or self._belongs_to_library(path) or not os.path.isdir(path):
                return None
            name = self._name(path)
            children = [child for child in os.listdir(path) if child != "__pycache__"]
            marked = (f"{child}/" if os.path.isdir(os.path.join(path, child)) else child for child in children)
            self._listings[name] = tuple(sorted(marked))
        self._listed.add(name)
        return self._listings[name]

    def _name(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.anchors.working, path))

    def _names(self, path: str) -> Iterator[str]:
        """Yield what `path` may have been called when the files were recorded."""
        yield self._name(path)
        if os.path.isabs(path):
            for now, then in zip(Anchors.now(self.model_file.parent), self.anchors, strict=True):
                if now != then:
                    yield os.path.normpath(os.path.join(then, os.path.relpath(path, now)))

    def _copy(self, path: str, kind: Kind, use: bool = True) -> str | None:
        """Return where the tracked content of `path` is, if it is tracked itself or lies in a tracked folder."""
        for name in map(Path, self._names(path)):
            for candidate in (name, *name.parents):
                if not (file := self._tracked.get(str(candidate))):
                    continue
                within = name.relative_to(candidate)
                if file.kind == "encoder" and (len(within.parts) > 1 or (kind != "file" and within.parts)):
                    continue  # its subfolders are no part of it
                if use:
                    self._used.add(file)
                return str(file.locate() / within)
        return None

    def _output(self, path: str, this_process_only: bool = False) -> str | None:
        """Return where `path` really is, if the code wrote it or made a temporary folder above it."""
        name = Path(self._name(path))
        for candidate in (name, *name.parents):
            if written := self._written.get(str(candidate)):
                return str(written / name.relative_to(candidate))
        if self.is_recording or this_process_only or str(name) in self._tracked:
            return None
        return path if str(name) in self.known.written else None

    def _is_hidden(self, path: str) -> bool:
        return self.mode == "stored" and any(name in self.known.absent for name in self._names(path))

    def _note_absent(self, path: str) -> None:
        if self.is_recording:
            self._absent.add(self._name(path))

    def _is_scratch(self, path: str) -> bool:
        return os.path.abspath(path) in self._written.values()

    def _belongs_to_library(self, path: str) -> bool:
        """Return whether `path` is a library's or the system's: code, settings, credentials or cached downloads."""
        absolute = Path(os.path.abspath(path))
        if is_copy(str(absolute)) or self._is_scratch(path) or {"site-packages", "dist-packages"} & set(absolute.parts):
            return True
        if any(map(absolute.is_relative_to, _python_folders())):
            return True
        if absolute.is_relative_to(self.model_file.parent) and self.model_file.parent != Path.home():
            return False
        if absolute.parent == Path("/dev"):
            return True
        caches = [folder for variable in _CACHE_VARIABLES if (folder := os.environ.get(variable))]
        is_hidden_in_home = str(absolute).startswith(os.path.expanduser("~/."))
        is_setting = is_hidden_in_home or any(map(absolute.is_relative_to, [*_SYSTEM_FOLDERS, *caches]))
        is_download = any(part.startswith(("models--", "torchinductor_")) for part in absolute.parts)
        is_named_by_the_model = bool(absolute.suffix) and absolute.name in self.mentioned
        return is_download or (is_setting and not is_named_by_the_model)


@cache
def _python_folders() -> list[Path]:
    models = Path(__file__).parents[1]
    return [Path(sysconfig.get_path("stdlib")), models, models.resolve()]
