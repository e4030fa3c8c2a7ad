"""The versions of the built-in code. Any file of `models/` may say `VERSION = 2`; one that does not is at 1.

A version is raised by hand when a file's numbers change, and counts for every model that imports the file.
"""

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

BUILT_IN = "cohlab.models."


def raised_versions(imported: Iterable[str]) -> dict[str, int]:
    """The versions above 1, by file name, of the built-in modules among these names and of those that they import."""
    pending, reached = list(imported), set()
    while pending:
        if (module := _built_in(pending.pop())) and module not in reached:
            reached.add(module)
            pending += _imports(module)
    versions = {each.__name__.rpartition(".")[2]: getattr(each, "VERSION", 1) for each in reached}
    return {name: version for name, version in sorted(versions.items()) if version != 1}


def imported_names(tree: ast.AST, package: str = "") -> Iterator[str]:
    """Every dotted name that an import anywhere in `tree` may load. `from a import b` gives `a` and `a.b`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = absolute("." * node.level + (node.module or ""), package)
            yield from (above, *(f"{above}.{each.name}" for each in node.names))


def absolute(name: str, package: str) -> str:
    """A name that may start with dots, as seen from `package`; empty if it leads above the top."""
    rest, parts = name.lstrip("."), package.split(".") if package else []
    if not (level := len(name) - len(rest)):
        return name
    return ".".join(filter(None, [*parts[: len(parts) + 1 - level], rest])) if level <= len(parts) else ""


@cache
def _built_in(name: str) -> ModuleType | None:
    if not name.startswith(BUILT_IN):
        return None
    try:
        module = import_module(name)
    except ModuleNotFoundError:  # a class or function of a module
        return None
    return None if module.__name__.startswith(f"{BUILT_IN}loading") else module


@cache
def _imports(module: ModuleType) -> list[str]:
    return list(imported_names(ast.parse(Path(str(module.__file__)).read_bytes()), module.__package__ or ""))
