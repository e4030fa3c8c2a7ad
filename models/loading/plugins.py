"""Users' own models: a Python file, named by its path or by an entry point. docs/own-model.md is the manual.

A command reads a model's files once, so an edit during a search changes nothing in it. The sources travel inside every
pickled config of the model, which is how they reach workers that cannot see the files.
"""

import copyreg
import json
import os
import traceback
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading import file_clues, file_hooks, isolation, sources
from cohlab.models.loading.file_contents import forget_hashes
from cohlab.models.loading.file_view import FileView, Mode, forget_files
from cohlab.models.loading.model_files import ModelFiles, files_stored_with
from cohlab.models.loading.sources import Source
from cohlab.models.loading.syntax import code_hash

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from cohlab.models.base import Model

GROUP = "cohlab.models"
MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class Plugin:
    name: str  # the file's absolute path, or the entry point's name
    path: Path
    source: str
    module: str
    wanted: str | None = None  # the class that an entry point names
    version: str = ""  # of an entry point's package, which stands for its data and compiled files
    others: tuple[Source, ...] = ()  # the user's modules that it imports, directly or not
    files: ModelFiles = field(default_factory=ModelFiles)  # what its code is known to open
    mode: Mode = "recording"  # what happens when it opens any other file

    @property
    def sources(self) -> tuple[Source, ...]:
        return Source(self.module, self.path, self.source), *self.others

    @property
    def imports(self) -> set[str]:
        return {name for each in self.sources for name in each.imports}

    @property
    def digest(self) -> str:
        """Of the text of the model's own file."""
        return sha256((self.source + self.version).encode()).hexdigest()[:20]

    @cached_property
    def code(self) -> str:
        """Of what all its files do, wherever they lie and whatever their top folder is called."""
        top = self.module.partition(".")[0]
        hashes = {f".{each.module}.".removeprefix(f".{top}."): code_hash(each.text) for each in self.sources}
        return _hash(
            [sorted(each for each in hashes.items() if each[1]), self.module[len(top) :], self.wanted, self.version]
        )

    @cached_property
    def fingerprint(self) -> str:
        """Of everything, to the letter."""
        code = [self.name, self.wanted, self.version, self.sources]
        return _hash([*code, self.files.as_json()] if self.files else code)

    @property
    def root(self) -> str:
        """The package under which its modules run."""
        return f"own_{self.fingerprint}_{self.mode}"


def _hash(value: Any) -> str:
    return sha256(json.dumps(value, default=str).encode()).hexdigest()[:32]


_found: dict[str, Plugin] = {}
_types: "dict[Plugin, type[Model[Any]]]" = {}
_owners: dict[type[Config], Plugin] = {}
_views: dict[Plugin, FileView] = {}
rehearsed: dict[Hashable, ModelFiles] = {}  # the files that each config was found to open in this command


def is_file(name: str) -> bool:
    return name.endswith(".py")


def entry_points() -> "dict[str, EntryPoint]":
    from importlib import metadata

    return {each.name.lower(): each for each in metadata.entry_points(group=GROUP)}


def find(name: str) -> Plugin | None:
    """The plug-in that `model=name` stands for, if any. Its files are read but not run."""
    name = os.path.abspath(os.path.expanduser(name)) if is_file(name) else name.lower()
    if name not in _found:
        if is_file(name):
            main, *others = sources.of_file(Path(name), sources.read(Path(name), MAX_BYTES))
            _found[name] = Plugin(
                name, main.path, main.text, main.module, others=tuple(others), files=files_stored_with(main.path)
            )
        elif point := entry_points().get(name):
            _found[name] = _installed(name, point)
    return _found.get(name)


def by_module(module: str) -> Plugin | None:
    known = [*_found.values(), *_types]
    return next((each for each in known if module in (each.module, f"{each.root}.{each.module}")), None)


def by_config(config: Config) -> Plugin | None:
    """The code that a config was made for, whatever its files hold by now."""
    return _owners.get(type(config))


def forget() -> None:
    """Read files anew when they are next named, as each call from Python does."""
    _found.clear()
    rehearsed.clear()
    forget_files()
    forget_hashes()
    for plugin, view in list(_views.items()):
        if view.is_recording and view.record():  # its modules may hold on to what they read
            _unload(plugin)


def _unload(plugin: Plugin) -> None:
    isolation.discard(plugin.root)
    _types.pop(plugin, None)
    _views.pop(plugin, None)


def with_files_so_far(plugin: Plugin) -> Plugin:
    """Return the plug-in with the files that its code has opened in this process."""
    view = _views.get(plugin)
    return replace(plugin, files=view.record()) if view and view.is_recording else plugin


@contextmanager
def rehearsing(plugin: Plugin, config: Config) -> "Iterator[tuple[type[Model[Any]], FileView]]":
    """Run the plug-in anew, so that no cache of its own hides a file. Yields its class, and the view that records."""
    from cohlab.models.loading.plugin_checks import checked_model

    fresh = replace(plugin, mode="rehearsal")
    try:
        module = _run(fresh, mentioned=str(config.values()))
        yield checked_model(module, fresh), _views[fresh]
    finally:
        _unload(fresh)


def _installed(name: str, point: "EntryPoint") -> Plugin:
    listed = point.dist.files if point.dist and point.dist.read_text("RECORD") else None
    own = {each.parts[0].removesuffix(".py") for each in listed or () if each.suffix == ".py"}
    if not (found := sources.of_module(point.module, own, MAX_BYTES)):
        raise UserError(f"The entry point '{name}' names the module {point.module}, but there is no such Python file.")
    main, *others = found
    version = point.dist.version if point.dist else ""
    return Plugin(name, main.path, main.text, main.module, point.attr, version, tuple(others))


def model_type(plugin: Plugin) -> "type[Model[Any]]":
    """Run the plug-in, once, and check what it defines."""
    from cohlab.models.loading.plugin_checks import checked_model

    if plugin not in _types:
        module = _run(plugin)
        if wider := _with_what_it_reached(plugin):
            _unload(plugin)
            return model_type(wider)
        kind = checked_model(module, plugin)
        # A class for this plug-in alone: the declared one may be shared with a built-in model.
        declared = kind.config_type
        if declared.__module__ != module.__name__:
            kind.config_type = type(declared.__name__, (declared,), {"__module__": module.__name__})
        imported = plugin if plugin.files else with_files_so_far(plugin)  # a worker needs these files to import it
        copyreg.pickle(kind.config_type, lambda config: (_arrived, (imported, config.values())))
        _types[plugin], _owners[kind.config_type] = kind, plugin
    return _types[plugin]


def _with_what_it_reached(plugin: Plugin) -> Plugin | None:
    """Code that adds to `sys.path` shows only by running which of the user's files it imports."""
    missed = {each.partition(".")[0] for each in plugin.imports} - {each.module for each in plugin.sources}
    if _found.get(plugin.name) is not plugin or not any(map(sources.is_users, missed)):
        return None
    del _found[plugin.name]
    return wider if (wider := find(plugin.name)) != plugin else None


def _arrived(plugin: Plugin, values: dict[str, Any]) -> Config:
    """Unpickling a config makes its model known to this process."""
    kind = model_type(plugin)
    _found.setdefault(plugin.name, plugin)
    return kind.config_type(**values)


def _run(plugin: Plugin, mentioned: str = "") -> ModuleType:
    if plugin.files or plugin.mode == "rehearsal" or file_clues.mentions_files(plugin.sources):
        file_hooks.redirect_files({name.partition(".")[0] for name in plugin.imports})
    mentioned += "".join(source.text for source in plugin.sources)
    _views[plugin] = FileView(plugin.path, mentioned, plugin.files, plugin.mode)
    try:
        return isolation.run(plugin.root, plugin.sources, _views[plugin])
    except (Exception, SystemExit) as error:
        files = {str(each.path) for each in plugin.sources}
        frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename in files]
        where = f"{frames[-1].filename}, line {frames[-1].lineno}," if frames else plugin.path
        cause = str(error).replace(f"{plugin.root}.", "")
        hint = " What a model imports must be installed, or lie beside it." * isinstance(error, ModuleNotFoundError)
        raise UserError(f"{where} cannot be loaded: {type(error).__name__}: {cause}.{hint}") from error
