"""Users' own models: a Python file, named by its path or by an entry point. docs/own-model.md is the manual.

A process reads each file once, so an edit during a search changes nothing in it. The source travels inside every
pickled config of the model, which is how it reaches workers that cannot see the file.
"""

import copyreg
import linecache
import os
import sys
import traceback
from dataclasses import dataclass
from hashlib import sha256
from importlib import import_module
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from cohlab.models.config import Config
from cohlab.models.errors import UserError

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
    version: str = ""  # of an entry point's package, which stands for the package's other files

    @property
    def digest(self) -> str:
        return sha256((self.source + self.version).encode()).hexdigest()[:20]


_found: dict[str, Plugin] = {}
_types: "dict[Plugin, type[Model[Any]]]" = {}


def is_file(name: str) -> bool:
    return name.endswith(".py")


def entry_points() -> "dict[str, EntryPoint]":
    from importlib import metadata

    return {each.name.lower(): each for each in metadata.entry_points(group=GROUP)}


def find(name: str) -> Plugin | None:
    """The plug-in that `model=name` stands for, if any. The file is read but not run."""
    name = os.path.abspath(os.path.expanduser(name)) if is_file(name) else name.lower()
    if name not in _found:
        if is_file(name):
            source = _read(Path(name))
            _found[name] = Plugin(name, Path(name), source, f"own_{sha256((name + source).encode()).hexdigest()[:12]}")
        elif point := entry_points().get(name):
            _found[name] = _installed(name, point)
    return _found.get(name)


def by_module(module: str) -> Plugin | None:
    return next((each for each in _found.values() if each.module == module), None)


def forget() -> None:
    """Read files anew when they are next named; for a notebook or a test that edits one."""
    _found.clear()


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES:,} bytes, too large for a model's file.")
        return decode_source(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read the model's file {path}: {error.strerror}.") from error
    except (SyntaxError, UnicodeError) as error:
        raise UserError(f"{path} is not Python source in UTF-8: {error}.") from error


def _installed(name: str, point: "EntryPoint") -> Plugin:
    try:
        spec = find_spec(point.module)
    except Exception as error:  # its package's __init__ has run
        raise UserError(f"The entry point '{name}' cannot be imported: {type(error).__name__}: {error}.") from error
    if spec is None or not is_file(spec.origin or ""):
        raise UserError(f"The entry point '{name}' names the module {point.module}, but there is no such Python file.")
    path = Path(str(spec.origin))
    return Plugin(name, path, _read(path), point.module, point.attr, point.dist.version if point.dist else "")


def model_type(plugin: Plugin) -> "type[Model[Any]]":
    """Run the plug-in, once, and check what it defines."""
    from cohlab.models.loading.plugin_checks import checked_model

    if plugin not in _types:
        kind = checked_model(_run(plugin), plugin)
        # A class for this plug-in alone: the declared one may be shared with a built-in model.
        declared = kind.config_type
        if declared.__module__ != plugin.module or declared in copyreg.dispatch_table:
            kind.config_type = type(declared.__name__, (declared,), {"__module__": plugin.module})
        copyreg.pickle(kind.config_type, lambda config: (_arrived, (plugin, config.values())))
        _types[plugin] = kind
    return _types[plugin]


def _arrived(plugin: Plugin, values: dict[str, Any]) -> Config:
    """Unpickling a config makes its model known to this process."""
    _found[plugin.name] = plugin
    return model_type(plugin).config_type(**values)


def _run(plugin: Plugin) -> ModuleType:
    try:
        if not is_file(plugin.name) and find_spec(plugin.module.partition(".")[0]):
            return import_module(plugin.module)
        return _from_source(plugin)
    except (Exception, SystemExit) as error:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == str(plugin.path)]
        where = f"{plugin.path}, line {lines[-1]}," if lines else plugin.path
        hint = " What a model's file imports must be installed." if isinstance(error, ModuleNotFoundError) else ""
        raise UserError(f"{where} cannot be loaded: {type(error).__name__}: {error}.{hint}") from error


def _from_source(plugin: Plugin) -> ModuleType:
    file = str(plugin.path)
    linecache.cache[file] = (len(plugin.source), None, plugin.source.splitlines(True), file)  # for tracebacks
    module = sys.modules[plugin.module] = ModuleType(plugin.module)  # dataclasses look their module up
    module.__file__ = file
    try:
        exec(compile(plugin.source, file, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[plugin.module]
        raise
    return module
