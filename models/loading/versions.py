"""The versions of the built-in code. Any file of `models/` may say `VERSION = 2`; one that does not is at 1.

A version is raised by hand when a file's numbers change, and counts for every model that imports the file.
"""

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from cohlab.models.loading.syntax import imported_names

BUILT_IN = "cohlab.models."


def raised_versions(imported: Iterable[str]) -> dict[str, int]:
    """Return the versions above 1, by file name, of the built-in modules that these names import, directly or not."""
    versions = {
        module.__name__.rpartition(".")[2]: getattr(module, "VERSION", 1) for module in built_in_modules(imported)
    }
    return {name: version for name, version in sorted(versions.items()) if version != 1}


def built_in_modules(imported: Iterable[str]) -> set[ModuleType]:
    """Return the modules of `models/` among these dotted names, and those that they import in turn."""
    pending, reached = list(imported), set()
    while pending:
        module = _built_in_module(pending.pop())
        if module and module not in reached:
            reached.add(module)
            pending += imported_names(source_of(module), module.__package__ or "")
    return reached


@cache
def source_of(module: ModuleType) -> str:
    return decode_source(Path(str(module.__file__)).read_bytes())


@cache
def _built_in_module(name: str) -> ModuleType | None:
    """Import `name` if it is a module of `models/`. Those of `loading/` change no numbers, and are left out."""
    if not name.startswith(BUILT_IN):
        return None
    try:
        module = import_module(name)
    except ModuleNotFoundError:  # a class or function of a module
        return None
    return None if module.__name__.startswith(f"{BUILT_IN}loading") else module
