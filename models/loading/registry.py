"""Find models by name. A model is `models/NAME.py` with `search_spaces/NAME.yaml`; no list is kept.

Any other name is that of a user's own model; see plugins.py.
"""

import inspect
import os
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohlab.models.config import Config
from cohlab.models.errors import UserError, unknown
from cohlab.models.loading import plugins

if TYPE_CHECKING:
    from cohlab.models.base import Model

FOLDER = Path(__file__).parents[1]
SPACES = FOLDER.parent / "search_spaces"


def model_names() -> list[str]:
    """Return the names of the built-in models."""
    return sorted(path.stem for path in SPACES.glob("*.yaml"))


def plugin_of(name: str, config: Config | None = None) -> plugins.Plugin | None:
    """Return the user's code for a model's name, or None for a built-in model.

    Given a config of the model, it is the code that the config was made for, even if the files have changed since.
    """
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
    """Return a model's name as it is stored: in lower case, or a file's absolute path. Refuse an unknown one."""
    return plugin.name if (plugin := plugin_of(name)) else name.lower()


def short_name(name: str) -> str:
    """Return a checked name without its folder, which is the same wherever the user's project lies."""
    return os.path.basename(name)


def yaml_of(name: str) -> Path:
    """Return the file that holds a model's search space, ablation and presets."""
    if not (plugin := plugin_of(name)):
        return SPACES / f"{name.lower()}.yaml"
    paths = [plugin.path.with_suffix(suffix) for suffix in (".yaml", ".yml")]
    if not (existing := next(filter(Path.exists, paths), None)):
        raise UserError(f"{paths[0]} is missing. It holds the model's search `space`, `ablation` and `presets`.")
    return existing


def model_type(name: str, config: Config | None = None) -> "type[Model[Any]]":
    """Return a model's class. `config` is as for `plugin_of`."""
    return plugins.model_type(plugin) if (plugin := plugin_of(name, config)) else _built_in(name.lower())


@cache
def _built_in(name: str) -> "type[Model[Any]]":
    from cohlab.models.base import Model  # brings in torch, which listing the names must not

    module = import_module(f"cohlab.models.{name}")
    (kind,) = (
        member
        for _, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, Model) and member.__module__ == module.__name__
    )
    return kind
