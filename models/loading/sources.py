"""Gather a model's file and all of the user's code that it imports, without running any of it.

The user's code is whatever is not a library: neither Python's own, nor cohlab, nor put in place by an installer.
"""

import logging
import os
import re
import sys
import sysconfig
from collections.abc import Collection, Iterable, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import decode_source, find_spec
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from cohlab.models.errors import UserError
from cohlab.models.loading.syntax import imported_names, levels_up

INIT = "__init__.py"
LIBRARY_BYTES = 3_000_000  # a package with more Python than this is a library, wherever it lies
MAX_TOTAL_BYTES = 20_000_000
UNNAMED = "__model__"  # for a file or folder that no import can name


class Source(NamedTuple):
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
    file: Path | None
    folders: tuple[Path, ...] = ()  # of a package


def read(path: Path, limit: int) -> str:
    try:
        if path.stat().st_size > limit:
            raise UserError(f"{path} is over {limit:,} bytes, too large for a model's file.")
        return decode_source(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read the model's file {path}: {error.strerror}.") from error
    except (SyntaxError, UnicodeError) as error:
        raise UserError(f"{path} is not Python source in UTF-8: {error}.") from error


def of_file(path: Path, text: str) -> list[Source]:
    """The file comes first. It imports as a script does, or as part of its package if it has relative imports."""
    packages = len(list(takewhile(lambda folder: (folder / INIT).is_file(), path.parents[:-1])))
    levels = max(levels_up(text), path.name == INIT)
    above = path.parents[: max(levels, packages) if levels else 0][::-1]
    parts = [re.sub(r"\W", "_", each) for each in (*(folder.name for folder in above), path.stem)]
    if above:
        named = packages >= levels
    else:
        named = not any(each.partition(".")[0] == parts[0] for each in imported_names(text))
    if not named or _is_library(parts[0]):
        parts[0] = UNNAMED
    finder = _Finder([path.parent, path.parents[packages]], skipped=None if above else path)
    for depth, folder in enumerate(above, 1):
        finder.places[".".join(parts[:depth])] = _package(folder)
    module = ".".join(parts[:-1] if path.name == INIT else parts)
    finder.places.setdefault(module, _Place(path))
    return finder.gather(Source(module, path, text))


def of_module(module: str, own: Collection[str], limit: int) -> list[Source] | None:
    """The module comes first. The top-level names in `own` are the user's even if they are installed."""
    finder = _Finder([], own={*own, module.partition(".")[0]})
    if not (place := finder.place(module)) or not place.file:
        return None
    return finder.gather(Source(module, place.file, read(place.file, limit)))


def is_users(name: str) -> bool:
    """Whether a plain import of this top-level name would load code of the user's."""
    place = _importable(name)
    return place is not None and not _is_library(name) and not _is_unwieldy(place)


def is_installed(path: Path) -> bool:
    """Whether an installer put this top-level module or package in place."""
    if {"site-packages", "dist-packages"} & set(path.parts) or path.is_relative_to(sysconfig.get_path("stdlib")):
        return True
    listed = re.compile(rb"^%s[/,]" % re.escape(os.fsencode(path.name)), re.MULTILINE)
    return any(listed.search(each.read_bytes()) for each in path.parent.glob("*.dist-info/RECORD"))


class _Finder:
    def __init__(self, beside: Sequence[Path], own: Collection[str] = (), skipped: Path | None = None) -> None:
        self.beside, self.own, self.skipped = beside, own, skipped
        self.places: dict[str, _Place | None] = {}

    def gather(self, main: Source) -> list[Source]:
        found, size = {main.module: main}, 0
        pending, seen = [main.module, *main.imports], set()
        while pending:
            if (name := pending.pop()) in seen:
                continue
            seen.add(name)
            above, _, last = name.rpartition(".")
            pending += [above] if above else []
            if last == "*":
                pending += self._members(above)
            elif name not in found and (place := self.place(name)):
                text = read(place.file, MAX_TOTAL_BYTES) if place.file else ""
                if (size := size + len(text)) > MAX_TOTAL_BYTES:
                    raise UserError(
                        f"{main.path} imports over {MAX_TOTAL_BYTES:,} bytes of your code. Install some as a library."
                    )
                found[name] = Source(name, place.file or place.folders[0] / INIT, text)
                pending += found[name].imports
        return [found.pop(main.module), *sorted(found.values())]

    def place(self, name: str) -> _Place | None:
        if name not in self.places:
            above, _, last = name.rpartition(".")
            parent = self.place(above) if above else None
            self.places[name] = _inside(last, parent.folders) if parent else None if above else self._top(name)
        return self.places[name]

    def _members(self, package: str) -> Iterable[str]:
        for folder in place.folders if (place := self.place(package)) else ():
            yield from (f"{package}.{each.stem}" for each in folder.glob("*.py") if each.name != INIT)
            yield from (f"{package}.{each.parent.name}.*" for each in folder.glob(f"*/{INIT}"))

    def _top(self, name: str) -> _Place | None:
        if _is_reserved(name):
            return None
        if name in self.own:
            return _importable(name)
        place = _inside(name, self.beside)
        if place and place.file and place.file == self.skipped:
            place = None
        if not (place and place.file) and (other := _importable(name)):  # a bare folder yields to a module
            place = other if other.file or not place else _Place(None, place.folders + other.folders)
        if not place or _is_foreign(place):
            return None
        if _is_unwieldy(place):
            logging.getLogger("cohlab").warning(
                f"{place.folders[0]} is compiled or large, so it counts as a library: "
                "an edit of it trains nothing anew, and workers and stored models need it installed."
            )
            return None
        return place


def _package(folder: Path) -> _Place:
    return _Place(folder / INIT if (folder / INIT).is_file() else None, (folder,))


def _inside(name: str, folders: Iterable[Path]) -> _Place | None:
    """As Python searches: a package, else a module, else the folders of that name."""
    bare: list[Path] = []
    for folder in folders:
        package = _package(folder / name) if _has(folder, name) and (folder / name).is_dir() else None
        if package and package.file:
            return package
        if _has(folder, f"{name}.py"):
            return _Place(folder / f"{name}.py")
        bare += package.folders if package else ()
    return _Place(None, tuple(bare)) if bare else None


def _has(folder: Path, name: str) -> bool:
    return os.path.exists(folder / name) and name in os.listdir(folder)  # in this letter case, on any file system


def _importable(name: str) -> _Place | None:
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):  # a module that someone made by hand
        return None
    if not spec or not (spec.has_location or spec.submodule_search_locations):
        return None
    file = Path(str(spec.origin)).absolute() if spec.has_location else None
    return _Place(file, tuple(Path(each).absolute() for each in spec.submodule_search_locations or ()))


def _is_reserved(name: str) -> bool:
    return name in sys.stdlib_module_names or name in ("cohlab", "__main__")


def _is_library(name: str) -> bool:
    return _is_reserved(name) or ((place := _importable(name)) is not None and _is_foreign(place))


def _is_foreign(place: _Place) -> bool:
    if place.file and not (place.file.suffix == ".py" and place.file.is_file()):
        return True
    return any(map(is_installed, place.folders or filter(None, [place.file])))


def _is_unwieldy(place: _Place) -> bool:
    """A library that is being worked on, such as an editable install of torch, cannot travel as source."""
    size = 0
    for parent, folders, names in os.walk(place.folders[0]) if place.file and place.folders else ():
        folders[:] = [each for each in folders if os.path.exists(Path(parent, each, INIT))]
        size += sum(each.stat().st_size for each in Path(parent).glob("*.py") if each.is_file())
        if size > LIBRARY_BYTES or any(each.endswith(tuple(EXTENSION_SUFFIXES)) for each in names):
            return True
    return False
