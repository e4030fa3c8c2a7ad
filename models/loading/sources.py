"""Gather a model's file and all of the user's code that it imports, without running any of it.

The user's code is whatever is not a library: neither Python's own, nor cohlab, nor put in place by an installer.
"""

import logging
import os
import re
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator, Sequence
from hashlib import sha256
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import decode_source, find_spec
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from cohlab.models.errors import UserError
from cohlab.models.loading.file_contents import content_hash
from cohlab.models.loading.syntax import imported_names, levels_up

INIT = "__init__.py"
LIBRARY_BYTES = 3_000_000  # a package with more Python than this is a library, wherever it lies
MAX_TOTAL_BYTES = 20_000_000
UNNAMED = "__model__"  # for a file or folder that no import can name


class Source(NamedTuple):
    """One module of the user's, as it was read."""

    module: str  # as the user's code imports it
    path: Path  # a package without an `__init__.py` has an empty one here
    text: str

    @property
    def is_package(self) -> bool:
        return self.path.name == INIT

    @property
    def imports(self) -> tuple[str, ...]:
        return imported_names(self.text, self.module if self.is_package else self.module.rpartition(".")[0])


class _Place(NamedTuple):
    """Where a module or package lies."""

    file: Path | None  # None for a package without an `__init__.py`
    folders: tuple[Path, ...] = ()  # of a package


def read(path: Path, limit: int) -> str:
    """Return the text of a Python file of at most `limit` bytes."""
    try:
        if path.stat().st_size > limit:
            raise UserError(f"{path} is over {limit:,} bytes, too large for a model's file.")
        return decode_source(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read the model's file {path}: {error.strerror}.") from error
    except (SyntaxError, UnicodeError) as error:
        raise UserError(f"{path} is not Python source in UTF-8: {error}.") from error


def of_file(path: Path, text: str) -> list[Source]:
    """Return a model's file, then the user's modules that it imports.

    The file imports as a script does, or as part of its package if it has relative imports.
    """
    package_depth = len(list(takewhile(lambda folder: (folder / INIT).is_file(), path.parents[:-1])))
    levels = levels_up(text)
    if path.name == INIT:
        levels = max(levels, 1)
    packages = path.parents[: max(levels, package_depth)][::-1] if levels else ()  # outermost first
    name_parts = [re.sub(r"\W", "_", name) for name in (*(folder.name for folder in packages), path.stem)]
    if packages:
        keeps_its_name = package_depth >= levels
    else:  # a torch.py that imports torch means the library
        keeps_its_name = not any(name.partition(".")[0] == name_parts[0] for name in imported_names(text))
    if not keeps_its_name or _is_library(name_parts[0]):
        name_parts[0] = UNNAMED
    finder = _Finder([path.parent, path.parents[package_depth]], skipped_file=None if packages else path)
    for depth, folder in enumerate(packages, 1):
        finder.places[".".join(name_parts[:depth])] = _package(folder)
    module = ".".join(name_parts[:-1] if path.name == INIT else name_parts)
    finder.places.setdefault(module, _Place(path))
    return finder.gather(Source(module, path, text))


def of_module(module: str, users_names: Collection[str], limit: int) -> list[Source] | None:
    """Return an importable module, then the user's modules that it imports. None if it has no Python file.

    The top-level `users_names` count as the user's code even if they are installed.
    """
    finder = _Finder([], users_names={*users_names, module.partition(".")[0]})
    place = finder.place(module)
    if not place or not place.file:
        return None
    return finder.gather(Source(module, place.file, read(place.file, limit)))


def is_users(name: str) -> bool:
    """Return whether a plain import of this top-level name would load code of the user's that can be stored."""
    place = _importable(name)
    return place is not None and not _is_library(name) and not _is_compiled_or_large(place)


def is_installed(path: Path) -> bool:
    """Return whether an installer put this top-level module or package in place."""
    if {"site-packages", "dist-packages"} & set(path.parts) or path.is_relative_to(sysconfig.get_path("stdlib")):
        return True
    listed = re.compile(rb"^%s[/,]" % re.escape(os.fsencode(path.name)), re.MULTILINE)
    return any(listed.search(record.read_bytes()) for record in path.parent.glob("*.dist-info/RECORD"))


def hash_unstored_packages(top_level_names: Iterable[str]) -> dict[str, str]:
    """Hash the code of those that no installer put in place, but that are compiled or too large to store."""
    hashes = {}
    for name in sorted(top_level_names):
        place = None if _is_reserved(name) else _importable(name)
        if not place or not place.file or not place.file.is_file() or _is_installed_place(place):
            continue
        if _is_extension(place.file) or _is_compiled_or_large(place):
            paths = sorted(_code_files(place.folders[0])) if place.folders else [place.file]
            lines = [f"{path.relative_to(place.file.parent)} {content_hash(path, 'file')}" for path in paths]
            hashes[name] = sha256(os.fsencode("\n".join(lines))).hexdigest()[:32]
    return hashes


class _Finder:
    """Finds the user's modules by their dotted names, as `import` would, without running any."""

    def __init__(
        self, search_folders: Sequence[Path], users_names: Collection[str] = (), skipped_file: Path | None = None
    ) -> None:
        """`search_folders` come before `sys.path`. No import is taken to mean `skipped_file`."""
        self.search_folders, self.users_names, self.skipped_file = search_folders, users_names, skipped_file
        self.places: dict[str, _Place | None] = {}

    def gather(self, main: Source) -> list[Source]:
        """Return `main`, then every module of the user's that it imports, directly or not, by name."""
        sources, total_size = {main.module: main}, 0
        pending, seen = [main.module, *main.imports], set()
        while pending:
            name = pending.pop()
            if name in seen:
                continue
            seen.add(name)
            package, _, last_part = name.rpartition(".")
            if package:
                pending.append(package)
            if last_part == "*":
                pending += self._members(package)
            elif name not in sources and (place := self.place(name)):
                text = read(place.file, MAX_TOTAL_BYTES) if place.file else ""
                total_size += len(text)
                if total_size > MAX_TOTAL_BYTES:
                    raise UserError(
                        f"{main.path} imports over {MAX_TOTAL_BYTES:,} bytes of your code. Install some as a library."
                    )
                sources[name] = Source(name, place.file or place.folders[0] / INIT, text)
                pending += sources[name].imports
        return [sources.pop(main.module), *sorted(sources.values())]

    def place(self, name: str) -> _Place | None:
        """Return where a module lies, or None if it is not one of the user's."""
        if name not in self.places:
            package, _, last_part = name.rpartition(".")
            if not package:
                self.places[name] = self._top_level_place(name)
            elif parent := self.place(package):
                self.places[name] = _search(last_part, parent.folders)
            else:
                self.places[name] = None
        return self.places[name]

    def _members(self, package: str) -> Iterator[str]:
        """Yield the names that `package.*` stands for."""
        place = self.place(package)
        for folder in place.folders if place else ():
            yield from (f"{package}.{path.stem}" for path in folder.glob("*.py") if path.name != INIT)
            yield from (f"{package}.{path.parent.name}.*" for path in folder.glob(f"*/{INIT}"))

    def _top_level_place(self, name: str) -> _Place | None:
        if _is_reserved(name):
            return None
        if name in self.users_names:
            return _importable(name)
        place = _search(name, self.search_folders)
        if place and place.file and place.file == self.skipped_file:
            place = None
        if not (place and place.file) and (on_sys_path := _importable(name)):
            plain_folders = place.folders if place and not on_sys_path.file else ()  # they join into one package
            place = _Place(on_sys_path.file, plain_folders + on_sys_path.folders)
        if not place or _is_library_place(place):
            return None
        if _is_compiled_or_large(place):
            logging.getLogger("cohlab").warning(
                f"{place.folders[0]} is compiled or large, so it is not stored with the model. "
                "Install it wherever the model is trained or used."
            )
            return None
        return place


def _package(folder: Path) -> _Place:
    return _Place(folder / INIT if (folder / INIT).is_file() else None, (folder,))


def _search(name: str, folders: Iterable[Path]) -> _Place | None:
    """Look for `name` as Python does: a package, else a module, else all the folders of that name."""
    plain_folders: list[Path] = []
    for folder in folders:
        package = _package(folder / name) if _has_entry(folder, name) and (folder / name).is_dir() else None
        if package and package.file:
            return package
        if _has_entry(folder, f"{name}.py"):
            return _Place(folder / f"{name}.py")
        if package:
            plain_folders += package.folders
    return _Place(None, tuple(plain_folders)) if plain_folders else None


def _has_entry(folder: Path, name: str) -> bool:
    """Return whether `folder` holds `name` in exactly this letter case, on any file system."""
    return os.path.exists(folder / name) and name in os.listdir(folder)


def _importable(name: str) -> _Place | None:
    """Return where a plain import would find this top-level name."""
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):  # a module that someone made by hand
        return None
    if not spec or not (spec.has_location or spec.submodule_search_locations):
        return None
    file = Path(str(spec.origin)).absolute() if spec.has_location else None
    return _Place(file, tuple(Path(folder).absolute() for folder in spec.submodule_search_locations or ()))


def _is_reserved(name: str) -> bool:
    """Return whether no file of the user's may take this top-level name."""
    return name in sys.stdlib_module_names or name in ("cohlab", "__main__")


def _is_library(name: str) -> bool:
    if _is_reserved(name):
        return True
    place = _importable(name)
    return place is not None and _is_library_place(place)


def _is_library_place(place: _Place) -> bool:
    """Return whether a module is installed, or has no Python source."""
    if place.file and not (place.file.suffix == ".py" and place.file.is_file()):
        return True
    return _is_installed_place(place)


def _is_installed_place(place: _Place) -> bool:
    if place.folders:
        return any(map(is_installed, place.folders))
    return place.file is not None and is_installed(place.file)


def _is_compiled_or_large(place: _Place) -> bool:
    """Return whether a package cannot travel as source, as an editable install of torch cannot."""
    if not (place.file and place.folders):
        return False
    size = 0
    for path in _code_files(place.folders[0]):
        size += path.stat().st_size
        if size > LIBRARY_BYTES or _is_extension(path):
            return True
    return False


def _code_files(package: Path) -> Iterator[Path]:
    """Yield the Python files and compiled modules of a package and of its subpackages."""
    for parent, folders, names in os.walk(package):
        folders[:] = [folder for folder in folders if os.path.exists(Path(parent, folder, INIT))]
        paths = (Path(parent, name) for name in names)
        yield from (path for path in paths if (path.suffix == ".py" or _is_extension(path)) and path.is_file())


def _is_extension(path: Path) -> bool:
    return path.name.endswith(tuple(EXTENSION_SUFFIXES))
