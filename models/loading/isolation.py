"""Run a model's sources from memory, as submodules of a package of their own.

So a process can hold two models that each have a `utils.py`, or two states of one model, and needs none of the files.
Each module gets an `__import__` that turns the names of the model's other modules into their private ones.
"""

import builtins
import importlib
import linecache
import logging
import sys
from collections.abc import Sequence
from functools import cache, partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, resolve_name, spec_from_file_location
from types import ModuleType
from typing import Any

from cohlab.models.loading.file_hooks import VIEW, watch_opens
from cohlab.models.loading.file_view import FileView
from cohlab.models.loading.sources import Source, is_users


class _Loader(SourceFileLoader):
    def __init__(self, name: str, source: Source, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, str(source.path))
        self.text, self.own_builtins = source.text, own_builtins

    def get_source(self, fullname: str) -> str:
        return self.text

    def exec_module(self, module: ModuleType) -> None:
        linecache.cache[self.path] = (len(self.text), None, self.text.splitlines(True), self.path)  # for tracebacks
        vars(module)["__builtins__"] = self.own_builtins
        exec(compile(self.text, self.path, "exec", dont_inherit=True), vars(module))


class _Finder:
    def __init__(self) -> None:
        self.loaders: dict[str, _Loader] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        loader = self.loaders.get(name)
        return spec_from_file_location(name, loader.path, loader=loader) if loader else None


_finder = _Finder()


class _Imports:
    """The ways to import, as the modules under `root` see them."""

    def __init__(self, root: str, tops: set[str]) -> None:
        self.root, self.tops = root, tops
        self.importlib = ModuleType("importlib")
        vars(self.importlib).update(__getattr__=partial(getattr, importlib), import_module=self.import_module)

    def statement(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        if level or top not in self.tops:
            module = builtins.__import__(name, globals, locals, fromlist, level)
            return self.importlib if module is importlib else module
        module = builtins.__import__(f"{self.root}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.root}.{top}"]

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        name = resolve_name(name, package)
        if (top := name.partition(".")[0]) in self.tops:
            return importlib.import_module(f"{self.root}.{name}")
        if top != self.root:
            _warn_if_users(top)
        return importlib.import_module(name)


@cache
def _warn_if_users(name: str) -> None:
    if is_users(name):
        logging.getLogger("cohlab").warning(
            f"The model imports {name} by a computed name, so an edit of it goes unnoticed, and it is not stored. "
            f"Add `import {name}` to the model's file."
        )


def run(root: str, sources: Sequence[Source], view: FileView) -> ModuleType:
    """Import the first of `sources`, which see the disk through `view`. `root` must be a name for exactly these."""
    watch_opens()
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    imports = _Imports(root, {each.module.partition(".")[0] for each in sources})
    own_builtins = vars(builtins) | {"__import__": imports.statement, VIEW: view}
    for each in sources:
        _finder.loaders[f"{root}.{each.module}"] = _Loader(f"{root}.{each.module}", each, own_builtins)
    main = above = f"{root}.{sources[0].module}"
    while above := above.rpartition(".")[0]:
        if above not in _finder.loaders:
            sys.modules.setdefault(above, module_from_spec(ModuleSpec(above, None, is_package=True)))
    return importlib.import_module(main)


def discard(root: str) -> None:
    for name in [each for each in sys.modules if each.partition(".")[0] == root]:
        del sys.modules[name]
