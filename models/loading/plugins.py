"""Users' own models: a Python file, named by its path or by an entry point. docs/own-model.md is the manual.

A command reads a model's files once, so an edit during a search changes nothing in it. The sources travel inside every
pickled config of the model, which is how they reach workers that cannot see the files.
"""

import copyreg
import json
import os
import traceback
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading import isolation, sources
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
        return _hash([self.name, self.wanted, self.version, self.sources])

    @property
    def root(self) -> str:
        """The package under which its modules run."""
        return f"own_{self.fingerprint}"


def _hash(value: Any) -> str:
    return sha256(json.dumps(value, default=str).encode()).hexdigest()[:32]


_found: dict[str, Plugin] = {}
_types: "dict[Plugin, type[Model[Any]]]" = {}
_owners: dict[type[Config], Plugin] = {}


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
            _found[name] = Plugin(name, main.path, main.text, main.module, others=tuple(others))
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
            isolation.discard(plugin.root)
            return model_type(wider)
        kind = checked_model(module, plugin)
        # A class for this plug-in alone: the declared one may be shared with a built-in model.
        declared = kind.config_type
        if declared.__module__ != module.__name__:
            kind.config_type = type(declared.__name__, (declared,), {"__module__": module.__name__})
        copyreg.pickle(kind.config_type, lambda config: (_arrived, (plugin, config.values())))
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


def _run(plugin: Plugin) -> ModuleType:
    try:
        return isolation.run(plugin.root, plugin.sources)
    except (Exception, SystemExit) as error:
        files = {str(each.path) for each in plugin.sources}
        frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename in files]
        where = f"{frames[-1].filename}, line {frames[-1].lineno}," if frames else plugin.path
        cause = str(error).replace(f"{plugin.root}.", "")
        hint = " What a model imports must be installed, or lie beside it." * isinstance(error, ModuleNotFoundError)
        raise UserError(f"{where} cannot be loaded: {type(error).__name__}: {cause}.{hint}") from error
