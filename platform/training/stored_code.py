"""Which code a stored model may run.

A stored model holds no code, only its name. For a user's file that is a path, and a model from elsewhere could give
the path of anything. So the file is run only if this home folder has stored a model of it, or if the user names it.
"""

import logging
from pathlib import Path
from typing import Any

from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.models.loading.registry import checked_name, model_names, plugin_of
from cohlab.platform.store.storage import digest, home, write_json

HOW = "model=PATH.py (model_file= from Python, COHLAB_MODEL_FILE through MLflow)"


def _record(name: str) -> Path:
    return home() / "own_models" / f"{digest(name)}.json"


def note_code(name: str) -> dict[str, str]:
    """Record that a model of this name is being stored; returns what its description must add."""
    if not (plugin := plugin_of(name)):
        return {}
    if plugins.is_file(name):
        write_json(_record(name), {"path": name})
    return {"source": plugin.digest}


def with_code(description: dict[str, Any], named: str | None = None, trusted: bool = False) -> dict[str, Any]:
    """The description, each `model` in it safe to load. `named` stands for the outermost that is not built in."""
    name = description["model"]
    if name not in model_names():
        name, named = checked_name(named) if named else _usable(name, trusted), None
        if (plugin := plugin_of(name)) is None or plugin.digest != description.get("source"):
            logging.getLogger("cohlab").warning(f"{name} is not as it was in training, so results may differ.")
    if "base" in description:
        return description | {"model": name, "base": with_code(description["base"], named, trusted)}
    if named and named.lower() != name:
        raise UserError(f"This run's model is the built-in {name}. model= only says where a model of your own now is.")
    return description | {"model": name}


def _usable(name: str, trusted: bool) -> str:
    if not plugins.is_file(name):
        if name not in plugins.entry_points():
            raise UserError(f"The model '{name}' is not installed. Install its package, or name its file with {HOW}.")
    elif not Path(name).is_file():
        raise UserError(f"This model's code was in {name}, which is not there now. Name the file with {HOW}.")
    elif not (trusted or _record(name).exists()):
        raise UserError(
            f"This model asks to run {name}, which nothing in {home()} was trained with. "
            f"If you trust that file, name it with {HOW}."
        )
    return name
