"""Find models by name. A model is `models/NAME.py` with `search_spaces/NAME.yaml`; no list is kept.

Any other name is that of a user's own model; see plugins.py.
"""

import inspect
import os
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohlab.models.config import Config
from cohlab.models.errors import UserError, unknown
from cohlab.models.loading import plugins
from cohlab.models.loading.syntax import code_hash, imported_names
from cohlab.models.loading.versions import built_in_modules, source_of

if TYPE_CHECKING:
    from cohlab.models.base import Model

FOLDER = Path(__file__).parents[1]
SPACES = FOLDER.parent / "search_spaces"


def model_names() -> list[str]:
    """The built-in models."""
    return sorted(path.stem for path in SPACES.glob("*.yaml"))


def plugin_of(name: str, config: Config | None = None) -> plugins.Plugin | None:
    """None for a built-in model. With a config of the model, the code that the config was made for."""
    if name.lower() in model_names():
        return None
    if config and (plugin := plugins.by_config(config)) and plugin.name == name:
        return plugin
    if plugin := plugins.find(name):
        return plugin
    if os.sep in name or os.path.exists(f"{name}.py"):
        raise UserError(f"Unknown model '{name}'. Name a model of your own by its Python file, ending in .py.")
    raise unknown("model", name, [*model_names(), *plugins.entry_points()])


def checked_name(name: str) -> str:
    """The name that is stored: in lower case, or a file's absolute path."""
    return plugin.name if (plugin := plugin_of(name)) else name.lower()


def short_name(name: str) -> str:
    """A checked name without its folder, which is the same wherever the user's project lies."""
    return os.path.basename(name)


def yaml_of(name: str) -> Path:
    if not (plugin := plugin_of(name)):
        return SPACES / f"{name.lower()}.yaml"
    paths = [plugin.path.with_suffix(suffix) for suffix in (".yaml", ".yml")]
    if not (found := next(filter(Path.exists, paths), None)):
        raise UserError(f"{paths[0]} is missing. It holds the model's search `space`, `ablation` and `presets`.")
    return found


def model_type(name: str, config: Config | None = None) -> "type[Model[Any]]":
    return plugins.model_type(plugin) if (plugin := plugin_of(name, config)) else _built_in(name.lower())


@cache
def _built_in(name: str) -> "type[Model[Any]]":
    from cohlab.models.base import Model  # brings in torch, which listing the names must not

    module = import_module(f"cohlab.models.{name}")
    (found,) = (
        each
        for _, each in inspect.getmembers(module, inspect.isclass)
        if issubclass(each, Model) and each.__module__ == module.__name__
    )
    return found


@cache
def code_digest(*modules: str) -> str:
    """A hash of the code of these modules, and of the user's and built-in models' files that they import."""
    own = {each: plugin for each in modules if (plugin := plugins.by_module(each))}
    named = {import_module(each) for each in modules if each not in own}
    imported = [
        *(name for each in own.values() for name in each.imports),
        *(name for each in named for name in imported_names(source_of(each))),
    ]
    hashes = [each.code for each in own.values()] + [
        code_hash(source_of(each)) for each in named | built_in_modules(imported)
    ]
    return sha256("".join(sorted(hashes)).encode()).hexdigest()[:20]
