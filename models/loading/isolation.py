"""Run a model's sources from memory, as submodules of a package of their own.

So a process can hold two models that each have a `utils.py`, or two states of one model, and needs none of the files.
Each module gets an `__import__` that turns the names of the model's other modules into their private ones. It also
turns the names that cohlab's modules once had into today's, since the code of a stored model cannot be edited.
"""

import builtins
import importlib
import linecache
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, resolve_name, spec_from_file_location
from types import ModuleType
from typing import Any

from cohlab.models.loading.file_hooks import VIEW, callers_view, watch_opens
from cohlab.models.loading.file_view import FileView, UntrackableFile
from cohlab.models.loading.sources import Source, is_users

# Add a line here when a module moves that a user's model could import in a release.
MOVED_MODULES = {
    "cohlab.models.cues": "cohlab.models.parts.cues",
    "cohlab.models.decoders": "cohlab.models.parts.decoders",
    "cohlab.models.documentwise": "cohlab.models.parts.documentwise",
    "cohlab.models.encoders": "cohlab.models.parts.encoders",
    "cohlab.models.evolution": "cohlab.models.parts.evolution",
    "cohlab.models.layers": "cohlab.models.parts.layers",
    "cohlab.models.links": "cohlab.models.parts.links",
    "cohlab.models.markov": "cohlab.models.parts.markov",
    "cohlab.models.pairs": "cohlab.models.parts.pairs",
    "cohlab.models.parses": "cohlab.models.parts.parses",
    "cohlab.models.pretrained": "cohlab.models.parts.pretrained",
    "cohlab.models.regression": "cohlab.models.parts.regression",
    "cohlab.models.sets": "cohlab.models.parts.sets",
    "cohlab.models.windows": "cohlab.models.parts.windows",
    "cohlab.models.plugin_checks": "cohlab.models.loading.plugin_checks",
    "cohlab.models.plugins": "cohlab.models.loading.plugins",
    "cohlab.models.registry": "cohlab.models.loading.registry",
    "cohlab.platform.corpus.prepare": "cohlab.platform.execution.preparing",
    "cohlab.platform.corpus.store": "cohlab.platform.corpus.prepared_corpus",
}


def todays_name(name: str) -> str:
    """Return the name that a module has today, which is `name` unless it is one of cohlab's that has moved."""
    return MOVED_MODULES.get(name, name)


def _with_moved_modules(value: Any) -> Any:
    """Return `value`; or, for a package from which modules have moved, a stand-in that has them as attributes."""
    if not isinstance(value, ModuleType) or not any(old.startswith(f"{value.__name__}.") for old in MOVED_MODULES):
        return value

    def attribute(name: str) -> Any:
        if new_name := MOVED_MODULES.get(f"{value.__name__}.{name}"):
            return importlib.import_module(new_name)
        return _with_moved_modules(getattr(value, name))

    stand_in = ModuleType(value.__name__)
    vars(stand_in).update(__getattr__=attribute, __spec__=value.__spec__)
    return stand_in


class _Loader(SourceFileLoader):
    """Runs one module from the text that was read earlier, whatever its file holds now."""

    def __init__(self, name: str, source: Source, private_builtins: dict[str, Any]) -> None:
        super().__init__(name, str(source.path))
        self.text, self.private_builtins = source.text, private_builtins

    def get_source(self, fullname: str) -> str:
        return self.text

    def exec_module(self, module: ModuleType) -> None:
        linecache.cache[self.path] = (len(self.text), None, self.text.splitlines(True), self.path)  # for tracebacks
        vars(module)["__builtins__"] = self.private_builtins
        exec(compile(self.text, self.path, "exec", dont_inherit=True), vars(module))


class _Finder:
    """Tells Python's import system about the private modules."""

    def __init__(self) -> None:
        self.loaders: dict[str, _Loader] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        loader = self.loaders.get(name)
        return spec_from_file_location(name, loader.path, loader=loader) if loader else None


_finder = _Finder()


class _Imports:
    """The `import` statement and `importlib.import_module`, as the modules of one model see them."""

    def __init__(self, root: str, top_level_names: set[str], view: FileView) -> None:
        self.root, self.top_level_names, self.view = root, top_level_names, view
        self.libraries = {root}  # the other top-level names that have been found safe to import
        self.importlib = ModuleType("importlib")
        vars(self.importlib).update(__getattr__=partial(getattr, importlib), import_module=self.import_module)

    def statement(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """Stand in for `__import__`."""
        top_level = name.partition(".")[0]
        if level:  # a relative import stays within the private package by itself
            return builtins.__import__(name, globals, locals, fromlist, level)
        if top_level not in self.top_level_names:
            self._refuse_untracked(top_level)
            module = builtins.__import__(todays_name(name), globals, locals, fromlist)
            return self.importlib if module is importlib else _with_moved_modules(module)
        module = builtins.__import__(f"{self.root}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.root}.{top_level}"]

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        name = resolve_name(name, package)
        top_level = name.partition(".")[0]
        if top_level in self.top_level_names:
            return importlib.import_module(f"{self.root}.{name}")
        self._refuse_untracked(top_level)
        return importlib.import_module(todays_name(name))

    def _refuse_untracked(self, name: str) -> None:
        """Refuse to train with a module of the user's that is not among the model's sources."""
        if self.view.mode != "training" or name in self.libraries:
            return
        with callers_view():  # the search for the module is not the model's own reading
            is_untracked = is_users(name)
        if is_untracked:
            raise UntrackableFile(
                f"{self.view.model_file.name} imports {name} in a way that its source does not show, so that module "
                f"is neither in the job's key nor stored. Add `import {name}` at the top of the model's file."
            )
        self.libraries.add(name)


def run(root: str, sources: Sequence[Source], view: FileView) -> ModuleType:
    """Import the first of `sources`, which see the disk through `view`. No other sources may have this `root`."""
    watch_opens()
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    imports = _Imports(root, {source.module.partition(".")[0] for source in sources}, view)
    private_builtins = vars(builtins) | {"__import__": imports.statement, VIEW: view}
    for source in sources:
        name = f"{root}.{source.module}"
        _finder.loaders[name] = _Loader(name, source, private_builtins)
    main = package = f"{root}.{sources[0].module}"
    while package := package.rpartition(".")[0]:
        if package not in _finder.loaders:  # it has no file, so it is empty
            sys.modules.setdefault(package, module_from_spec(ModuleSpec(package, None, is_package=True)))
    return importlib.import_module(main)


def discard(root: str) -> None:
    """Forget the modules under `root`, so that they run again when they are next imported."""
    for name in list(sys.modules):
        if name.partition(".")[0] == root:
            del sys.modules[name]
