"""Find models by name. A model is `models/NAME.py` with `search_spaces/NAME.yaml`; no list is kept.

Any other name is that of a user's own model; see plugins.py.
"""

import ast
import inspect
import os
from functools import cache
from hashlib import sha256
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohlab.models.errors import UserError, unknown
from cohlab.models.loading import plugins

if TYPE_CHECKING:
    from cohlab.models.base import Model

FOLDER = Path(__file__).parents[1]
SPACES = FOLDER.parent / "search_spaces"


def model_names() -> list[str]:
    """The built-in models."""
    return sorted(path.stem for path in SPACES.glob("*.yaml"))


def plugin_of(name: str) -> plugins.Plugin | None:
    """None for a built-in model."""
    if name.lower() in model_names():
        return None
    if plugin := plugins.find(name):
        return plugin
    if os.sep in name or os.path.exists(f"{name}.py"):
        raise UserError(f"Unknown model '{name}'. Name a model of your own by its Python file, ending in .py.")
    raise unknown("model", name, [*model_names(), *plugins.entry_points()])


def checked_name(name: str) -> str:
    """The name that is stored: in lower case, or a file's absolute path."""
    return plugin.name if (plugin := plugin_of(name)) else name.lower()


def yaml_of(name: str) -> Path:
    if not (plugin := plugin_of(name)):
        return SPACES / f"{name.lower()}.yaml"
    paths = [plugin.path.with_suffix(suffix) for suffix in (".yaml", ".yml")]
    if not (found := next(filter(Path.exists, paths), None)):
        raise UserError(f"{paths[0]} is missing. It holds the model's search `space`, `ablation` and `presets`.")
    return found


def model_type(name: str) -> "type[Model[Any]]":
    return plugins.model_type(plugin) if (plugin := plugin_of(name)) else _built_in(name.lower())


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
    """A hash of these modules and of the files of `models/` that they import, directly or not."""
    pending, trees = list(modules), {}
    while pending:
        if (module := pending.pop()) in trees:
            continue
        if plugin := plugins.by_module(module):
            trees[module] = ast.parse(f"{plugin.source}\n{plugin.version!r}")
            pending += _models_imported(trees[module])
            continue
        spec = find_spec(module)
        assert spec is not None
        trees[module] = ast.parse(Path(str(spec.origin)).read_bytes())
        imports = (node.module or "" for node in trees[module].body if isinstance(node, ast.ImportFrom))
        pending += [each for each in imports if each.startswith("cohlab.models.")]
    return sha256("".join(ast.unparse(trees[each]) for each in sorted(trees)).encode()).hexdigest()[:20]


def _models_imported(tree: ast.Module) -> list[str]:
    """Users import in more ways than the built-in models do."""
    names: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            above = getattr(node, "module", None)
            names += [f"{above}.{each.name}" if above else each.name for each in node.names]
    modules = {
        ".".join(each.split(".")[: 3 + (".parts." in each)]) for each in names if each.startswith("cohlab.models.")
    }
    return [each for each in modules if find_spec(each)]
