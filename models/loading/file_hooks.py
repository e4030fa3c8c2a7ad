"""Send what a user's model does with files through its `FileView`.

Python's audit hook sees every file that is opened, but cannot change which. So the functions that open, list and
look for files are wrapped too, once a model that may use files is loaded. A call is the model's if its code is on
the stack; any other call passes through unchanged.
"""

import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial, update_wrapper
from importlib import import_module
from types import FrameType
from typing import Any, Self

from cohlab.models.loading.file_contents import Kind
from cohlab.models.loading.file_view import FileView
from cohlab.models.parts import heartbeat

VIEW = "__cohlab_file_view__"  # the entry in the builtins of a user's modules that holds their view

# What these open is not the model's doing, even when the model called them.
_NOT_THE_MODEL = (
    "_frozen_importlib",
    "importlib._bootstrap",
    "importlib.metadata",
    "zipimport",
    "linecache",
    "inspect",
    "torch._dynamo",
    "torch._inductor",
    "cohlab.platform",
    "cohlab.models.loading.file_contents",
)
# Readers that do not call `open` by its name: the module, the function, and its parameter for the path.
_READERS = (
    ("bz2", "open", "filename"),
    ("tarfile", "open", "name"),
    ("numpy", "loadtxt", "fname"),
    ("numpy", "genfromtxt", "fname"),
    ("torch", "load", "f"),
    ("torch.jit", "load", "f"),
    ("safetensors.numpy", "load_file", "filename"),
    ("safetensors.torch", "load_file", "filename"),
    ("pyarrow.parquet", "read_table", "source"),
)
_PRETRAINED = ("AutoConfig", "AutoModel", "AutoTokenizer", "PreTrainedModel", "PreTrainedTokenizerBase")

_thread = threading.local()


@contextmanager
def callers_view() -> Iterator[FileView | None]:
    """Yield the view of the user's model that is calling, if one is. Within the block, files are the real ones."""
    if getattr(_thread, "busy", False):
        yield None
        return
    _thread.busy = True
    try:
        yield _view_on_stack()
    finally:
        _thread.busy = False


def _view_on_stack() -> FileView | None:
    frame: FrameType | None = sys._getframe()
    while frame and not str(frame.f_globals.get("__name__")).startswith(_NOT_THE_MODEL):
        if view := frame.f_builtins.get(VIEW):
            return view
        frame = frame.f_back
    return None


def tracked_path(path: str, kind: Kind) -> str:
    """Return where the calling model should read `path`. For any other caller that is `path` itself."""
    with callers_view() as view:
        return view.for_reading(path, kind) if view else path


@cache
def watch_opens() -> None:
    """Install the audit hook, which stays for the life of the process."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "exec":
        _check_code_file(getattr(arguments[0], "co_filename", ""))
    if event not in ("open", "os.rename", "tempfile.mkdtemp") or not _is_path(arguments[0]):
        return
    with callers_view() as view:
        if not view:
            return
        path = os.fsdecode(arguments[1] if event == "os.rename" else arguments[0])
        if event == "open" and os.path.isdir(path):
            return
        if event != "open" or arguments[2] & (os.O_CREAT | os.O_TRUNC | os.O_WRONLY):
            view.for_writing(path)
        elif arguments[2] & os.O_RDWR:
            view.check_update(path)
        else:
            view.check_direct_read(path)


def _check_code_file(path: str) -> None:
    """Track a Python file that the model runs by its path, as with `spec_from_file_location`, and not by `import`."""
    if not path.endswith(".py"):
        return
    frame: FrameType | None = sys._getframe(2)
    while frame and "importlib" in str(frame.f_globals.get("__name__")):
        frame = frame.f_back
        if frame and frame.f_code.co_name in ("_load_unlocked", "_exec"):  # an ordinary import
            return
    if frame and (view := frame.f_builtins.get(VIEW)):
        with callers_view():
            view.check_direct_read(path)


def _is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


# A handler gets the view, the path and the call's other arguments. It returns the path to call the function with.
Handler = Callable[[FileView, str, tuple[Any, ...], dict[str, Any]], str]


class _Redirected:
    """A function whose first parameter is a path. Like a built-in function, it does not become a method in a class."""

    def __init__(self, function: Callable[..., Any], parameter: str, handler: Handler) -> None:
        update_wrapper(self, function)
        self._function, self._parameter, self._handler = function, parameter, handler

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if not arguments and self._parameter in keywords:
            arguments = (keywords.pop(self._parameter),)
        if arguments and _is_path(arguments[0]) and keywords.get("dir_fd") is None:
            with callers_view() as view:
                path = os.fsdecode(arguments[0])
                if view and (served := self._handler(view, path, arguments[1:], keywords)) != path:
                    arguments = (served, *arguments[1:])
        return self._function(*arguments, **keywords)

    def __reduce__(self) -> str:
        """Pickle by name, as the function itself does."""
        return self._function.__qualname__


def _opening(view: FileView, path: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    mode = arguments[0] if arguments else keywords.get("mode", "r")
    if keywords.get("opener"):
        return path
    if not isinstance(mode, str) or not mode.startswith(("w", "a", "x", "r+", "rb+")):
        return view.for_reading(path)
    return path if mode.startswith("r") or view.mode != "rehearsal" else view.for_writing(path, movable=True)


def _reading(view: FileView, path: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    return view.for_reading(path, "folder" if os.path.isdir(path) else "file")


def _looking(view: FileView, path: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    return view.for_status(path)


@dataclass(frozen=True)
class _ListedEntry:
    """What `os.scandir` yields for a name in a recorded listing."""

    name: str
    path: str
    _is_folder: bool

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._is_folder

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return not self._is_folder

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path)

    def __fspath__(self) -> str:
        return self.path


class _ListedEntries:
    """What `os.scandir` returns for a recorded listing."""

    def __init__(self, folder: str, names: tuple[str, ...]) -> None:
        self._entries = (
            _ListedEntry(name.rstrip("/"), os.path.join(folder, name.rstrip("/")), name.endswith("/")) for name in names
        )

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _ListedEntry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries.close()


class _RedirectedListing(_Redirected):
    """`os.listdir` or `os.scandir`."""

    def __call__(self, path: Any = ".") -> Any:
        if not isinstance(path, str | os.PathLike):
            return self._function(path)
        with callers_view() as view:
            names = view.listing(os.fsdecode(path)) if view else None
        if names is None:
            return super().__call__(path)
        entries = _ListedEntries(os.fsdecode(path), names)
        return entries if self._function.__name__ == "scandir" else [entry.name for entry in entries]


def redirect_files(imported: Collection[str]) -> None:
    """Wrap Python's file functions, and the readers of the libraries among the `imported` top-level names."""
    _redirect_standard_functions()
    for module, function, parameter in _READERS:
        if module.partition(".")[0] in (*imported, "numpy", "torch"):
            with suppress(ImportError):  # the model's own import reports it
                _redirect_reader(module, function, parameter)
    if "transformers" in imported:
        with suppress(ImportError):
            _redirect_pretrained()


@cache
def _redirect_standard_functions() -> None:
    import builtins
    import io

    vars(builtins)["open"] = vars(io)["open"] = _Redirected(io.open, "file", _opening)
    for name in ("stat", "lstat", "listdir", "scandir"):
        function = getattr(os, name)
        wrapped = (_Redirected if name.endswith("stat") else _RedirectedListing)(function, "path", _looking)
        setattr(os, name, wrapped)
        for supporting in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):  # shutil consults these
            if function in supporting:
                supporting.add(wrapped)


@cache
def _redirect_reader(module_name: str, name: str, parameter: str) -> None:
    module = import_module(module_name)
    setattr(module, name, _Redirected(getattr(module, name), parameter, _opening if name == "open" else _reading))


@cache
def _redirect_pretrained() -> None:
    """Track a folder that is given to a Hugging Face `from_pretrained`, whose weights are read by compiled code."""
    import transformers

    def load(original: Callable[..., Any], cls: type, /, *arguments: Any, **keywords: Any) -> Any:
        if arguments and _is_path(arguments[0]):
            kind: Kind = "folder" if keywords.get("subfolder") else "encoder"
            arguments = (tracked_path(os.fsdecode(arguments[0]), kind), *arguments[1:])
        with heartbeat.paused():  # it may download
            return original(cls, *arguments, **keywords)

    for name in _PRETRAINED:
        owner = next(base for base in getattr(transformers, name).__mro__ if "from_pretrained" in vars(base))
        original = vars(owner)["from_pretrained"].__func__
        owner.from_pretrained = classmethod(update_wrapper(partial(load, original), original))
