"""Find models by name. A model is `models/NAME.py` with `search_spaces/NAME.yaml`; no list is kept."""

import ast
import inspect
from functools import cache
from hashlib import sha256
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohlab.models.errors import unknown

if TYPE_CHECKING:
    from cohlab.models.base import Model

FOLDER = Path(__file__).parent
SPACES = FOLDER.parent / "search_spaces"


def model_names() -> list[str]:
    return sorted(path.stem for path in SPACES.glob("*.yaml"))


def checked_name(name: str) -> str:
    if name.lower() not in model_names():
        raise unknown("model", name, model_names())
    return name.lower()


@cache
def model_type(name: str) -> "type[Model[Any]]":
    from cohlab.models.base import Model  # brings in torch, which listing the names must not

    module = import_module(f"cohlab.models.{checked_name(name)}")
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
        spec = find_spec(module)
        assert spec is not None
        trees[module] = ast.parse(Path(str(spec.origin)).read_bytes())
        imports = (node.module or "" for node in trees[module].body if isinstance(node, ast.ImportFrom))
        pending += [each for each in imports if each.startswith("cohlab.models.")]
    return sha256("".join(ast.unparse(trees[each]) for each in sorted(trees)).encode()).hexdigest()[:20]
