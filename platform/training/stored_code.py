"""A user's code in a stored model, and when it may run.

A model from elsewhere could hold any code, or give the path of any file. So code runs only if this home folder has
stored a model of exactly that code, if it is an installed entry point, or if the user names or trusts it.
Models of the first release hold no code; for them the home has recorded the file's path.
"""

import logging
from pathlib import Path
from typing import Any

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.models.loading.plugins import Plugin
from cohlab.models.loading.registry import checked_name, model_names, model_type, plugin_of
from cohlab.models.loading.sources import INIT, Source
from cohlab.platform.store.storage import digest, home, write_json

HOW = "model=PATH.py (model_file= from Python, COHLAB_MODEL_FILE through MLflow)"
STORED = "stored"  # given in place of a file, it trusts the code that the model holds


def _record(trusted: str | list[str]) -> Path:
    return home() / "own_models" / f"{digest(trusted)}.json"


def _file(folder: Path, source: Source) -> Path:
    *above, last = source.module.split(".")
    return folder.joinpath("code", *above, f"{last}/{INIT}" if source.is_package else f"{last}.py")


def main_file(code: dict[str, Any]) -> Path:
    """Where the model's own file lies within a stored model."""
    module, path = code["modules"][0]
    return _file(Path(), Source(module, Path(path), ""))


def store_code(name: str, config: Config, folder: Path) -> dict[str, Any]:
    """Write a user's code below `folder`, and record it as trusted. Returns what the model's description must add."""
    if not (plugin := plugin_of(name, config)):
        return {}
    for each in plugin.sources:
        _file(folder, each).parent.mkdir(parents=True, exist_ok=True)
        _file(folder, each).write_bytes(each.text.encode())
    write_json(_record([plugin.fingerprint]), {"model": plugin.name, "fingerprint": plugin.fingerprint})
    code = {
        "fingerprint": plugin.fingerprint,
        "key": plugin.code,
        "class": plugin.wanted,
        "version": plugin.version,
        "modules": [[each.module, str(each.path)] for each in plugin.sources],  # the paths give `__file__`
    }
    return {"source": plugin.digest, "code": code}


def with_code(
    description: dict[str, Any], folder: Path, named: str | None = None, trusted: bool = False
) -> dict[str, Any]:
    """The description, with each model's class as `kind`. `named` stands for the outermost that is not built in."""
    if named == STORED:
        named, trusted = None, True
    name, code = description["model"], description.get("code")
    if name in model_names():
        kind = model_type(name)
    elif code and not named and (trusted or _record([code["fingerprint"]]).exists()):
        kind = plugins.model_type(_stored(name, code, folder))
    else:
        name, named = checked_name(named) if named else _usable(name, bool(code), trusted), None
        kind, now = model_type(name), plugin_of(name)
        if not now or (now.code != code["key"] if code else now.digest != description.get("source")):
            logging.getLogger("cohlab").warning(f"{name} is not as it was in training, so results may differ.")
    found = description | {"model": name, "kind": kind}
    if "base" in description:
        return found | {"base": with_code(description["base"], folder / "base", named, trusted)}
    if named and named.lower() != name:
        raise UserError(f"This run's model is the built-in {name}. model= only says where a model of your own now is.")
    return found


def _stored(name: str, code: dict[str, Any], folder: Path) -> Plugin:
    listed = [Source(module, Path(path), "") for module, path in code["modules"]]
    advice = f"Restore it from a copy, or name the model's file with {HOW}."
    try:
        main, *others = (
            each._replace(text=_file(folder, each).read_bytes().decode(errors="replace")) for each in listed
        )
    except OSError as error:
        raise UserError(f"The stored model's code lacks {error.filename}: {error.strerror}. {advice}") from error
    plugin = Plugin(name, main.path, main.text, main.module, code["class"], code["version"], tuple(others))
    if plugin.fingerprint != code["fingerprint"]:
        files = ", ".join(str(_file(Path(), each)) for each in listed)
        raise UserError(f"The code of the model at {folder} ({files}) is damaged or has been changed. {advice}")
    return plugin


def _usable(name: str, has_code: bool, trusted: bool) -> str:
    """`name`, if what it stands for on this machine may be run."""
    is_file = plugins.is_file(name)
    if (Path(name).is_file() and (trusted or _record(name).exists())) if is_file else name in plugins.entry_points():
        return name
    if has_code:
        raise UserError(
            f"This model holds code, that of {name}, which nothing in {home()} was trained with. Read it in the "
            f"model's folder code/. If you trust it, add model={STORED}; or name your own copy with {HOW}."
        )
    if not is_file:
        raise UserError(f"The model '{name}' is not installed. Install its package, or name its file with {HOW}.")
    if not Path(name).is_file():
        raise UserError(f"This model's code was in {name}, which is not there now. Name the file with {HOW}.")
    raise UserError(
        f"This model asks to run {name}, which nothing in {home()} was trained with. "
        f"If you trust that file, name it with {HOW}."
    )
