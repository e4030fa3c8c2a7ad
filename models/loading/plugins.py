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
    """A user's model as it was read: its file, the modules that it imports, and the files that it opens."""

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
        """All of its modules, the model's own file first."""
        return Source(self.module, self.path, self.source), *self.others

    @property
    def imports(self) -> set[str]:
        """Every dotted name that its modules may import."""
        return {isolation.todays_name(name) for source in self.sources for name in source.imports}

    @property
    def digest(self) -> str:
        """A hash of the text of the model's own file and of its package's version: a saved model's `source`."""
        return sha256((self.source + self.version).encode()).hexdigest()[:20]

    @cached_property
    def code(self) -> str:
        """A hash of its code for a job's key. Comments, layout, and the project's place and name do not count."""
        top_level = self.module.partition(".")[0]
        hashes = {
            f".{source.module}.".removeprefix(f".{top_level}."): code_hash(source.text) for source in self.sources
        }
        modules_with_code = sorted((name, code) for name, code in hashes.items() if code)
        return _hash([modules_with_code, self.module[len(top_level) :], self.wanted, self.version])

    @property
    def unstored_packages(self) -> dict[str, str]:
        """A hash of each of the user's packages that it imports, and that is compiled or too large to store."""
        return sources.hash_unstored_packages({name.partition(".")[0] for name in self.imports})

    @cached_property
    def fingerprint(self) -> str:
        """A hash of its exact text, paths and opened files. A home trusts a stored model by this."""
        code = [self.name, self.wanted, self.version, self.sources]
        return _hash([*code, self.files.as_json()] if self.files else code)

    @property
    def root(self) -> str:
        """The name of the private package under which its modules run."""
        return f"own_{self.fingerprint}_{self.mode}"


def _hash(value: Any) -> str:
    return sha256(json.dumps(value, default=str).encode()).hexdigest()[:32]


_by_name: dict[str, Plugin] = {}  # as this command read them
_model_types: "dict[Plugin, type[Model[Any]]]" = {}
_by_config_type: dict[type[Config], Plugin] = {}
_views: dict[Plugin, FileView] = {}
rehearsed: dict[Hashable, ModelFiles] = {}  # the files that each config was found to open in this command


def is_file(name: str) -> bool:
    """Return whether `model=name` names a Python file."""
    return name.endswith(".py")


def entry_points() -> "dict[str, EntryPoint]":
    """Return the models that installed packages offer, by name."""
    from importlib import metadata

    return {point.name.lower(): point for point in metadata.entry_points(group=GROUP)}


def find(name: str) -> Plugin | None:
    """Return the plug-in that `model=name` stands for, if any. Its files are read but not run."""
    name = os.path.abspath(os.path.expanduser(name)) if is_file(name) else name.lower()
    if name not in _by_name:
        if is_file(name):
            main, *others = sources.of_file(Path(name), sources.read(Path(name), MAX_BYTES))
            _by_name[name] = Plugin(
                name, main.path, main.text, main.module, others=tuple(others), files=files_stored_with(main.path)
            )
        elif point := entry_points().get(name):
            _by_name[name] = _read_entry_point(name, point)
    return _by_name.get(name)


def by_config(config: Config) -> Plugin | None:
    """Return the plug-in that a config was made for, whatever its files hold by now."""
    return _by_config_type.get(type(config))


def forget() -> None:
    """Read files anew when they are next named, as each call from Python does."""
    _by_name.clear()
    rehearsed.clear()
    forget_files()
    forget_hashes()
    for plugin, view in list(_views.items()):
        if view.is_recording and view.record():  # its modules may hold on to what they read
            _unload(plugin)


def _unload(plugin: Plugin) -> None:
    isolation.discard(plugin.root)
    _model_types.pop(plugin, None)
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


def _read_entry_point(name: str, point: "EntryPoint") -> Plugin:
    """Read an installed model. All the modules of its distribution count as the user's code."""
    installed_files = point.dist.files if point.dist and point.dist.read_text("RECORD") else None
    top_level_names = {path.parts[0].removesuffix(".py") for path in installed_files or () if path.suffix == ".py"}
    modules = sources.of_module(point.module, top_level_names, MAX_BYTES)
    if not modules:
        raise UserError(f"The entry point '{name}' names the module {point.module}, but there is no such Python file.")
    main, *others = modules
    version = point.dist.version if point.dist else ""
    return Plugin(name, main.path, main.text, main.module, point.attr, version, tuple(others))


def model_type(plugin: Plugin) -> "type[Model[Any]]":
    """Return the plug-in's model class. Its code is run and checked the first time."""
    from cohlab.models.loading.plugin_checks import checked_model

    if plugin not in _model_types:
        module = _run(plugin)
        if complete := _with_modules_from_sys_path(plugin):
            _unload(plugin)
            return model_type(complete)
        kind = checked_model(module, plugin)
        # A config's class must identify its plug-in, and the declared class may be shared with a built-in model.
        declared = kind.config_type
        if declared.__module__ != module.__name__:
            kind.config_type = type(declared.__name__, (declared,), {"__module__": module.__name__})
        imported = plugin if plugin.files else with_files_so_far(plugin)  # a worker needs these files to import it
        copyreg.pickle(kind.config_type, lambda config: (_unpickle_config, (imported, config.values())))
        _model_types[plugin], _by_config_type[kind.config_type] = kind, plugin
    return _model_types[plugin]


def _with_modules_from_sys_path(plugin: Plugin) -> Plugin | None:
    """Read the plug-in again if running it added a folder with more of its modules to `sys.path`. Else return None."""
    imported = {name.partition(".")[0] for name in plugin.imports}
    not_read = imported - {source.module for source in plugin.sources}
    if _by_name.get(plugin.name) is not plugin or not any(map(sources.is_users, not_read)):
        return None
    del _by_name[plugin.name]
    complete = find(plugin.name)
    return complete if complete != plugin else None


def _unpickle_config(plugin: Plugin, values: dict[str, Any]) -> Config:
    """Build a config that another process sent, and make its model known to this one."""
    kind = model_type(plugin)
    _by_name.setdefault(plugin.name, plugin)
    return kind.config_type(**values)


def _run(plugin: Plugin, mentioned: str = "") -> ModuleType:
    """Import the plug-in. An error in it becomes a `UserError` that names the user's line."""
    if plugin.files or plugin.mode == "rehearsal" or file_clues.mentions_files(plugin.sources):
        file_hooks.redirect_files({name.partition(".")[0] for name in plugin.imports})
    mentioned += "".join(source.text for source in plugin.sources)
    _views[plugin] = FileView(plugin.path, mentioned, plugin.files, plugin.mode)
    try:
        return isolation.run(plugin.root, plugin.sources, _views[plugin])
    except (Exception, SystemExit) as error:
        paths = {str(source.path) for source in plugin.sources}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in paths]
        where = f"{frames[-1].filename}, line {frames[-1].lineno}," if frames else plugin.path
        cause = str(error).replace(f"{plugin.root}.", "")
        hint = ""
        if isinstance(error, ModuleNotFoundError):
            hint = " What a model imports must be installed, or lie beside it."
        raise UserError(f"{where} cannot be loaded: {type(error).__name__}: {cause}.{hint}") from error
