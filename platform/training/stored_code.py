"""A user's code in a stored model, with the files that it opens, and when it may run.

A model from elsewhere could hold any code, or give the path of any file. So code runs only if this home folder has
stored a model of exactly that code and those files, if it is an installed entry point, or if the user names or
trusts it.
Models of the first release hold no code; for them the home has recorded the file's path.
"""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cohlab.models.base import Model
from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.models.loading.file_contents import TrackedFile
from cohlab.models.loading.model_files import ModelFiles, stored_model_around
from cohlab.models.loading.plugins import Plugin
from cohlab.models.loading.registry import checked_name, model_names, model_type, plugin_of
from cohlab.models.loading.sources import INIT, Source
from cohlab.platform.corpus.vectors.encoders import encoder_folders
from cohlab.platform.store.file_copies import keep
from cohlab.platform.store.storage import digest, home, read_json, write_json
from cohlab.platform.training.job import Job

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


def store_job(job: Job, folder: Path) -> dict[str, Any]:
    """Write a job's code and files below `folder`. Returns what the model's description must add."""
    encoders = sorted({*job.encoder_folders, *encoder_folders(job.corpus.featurizer.get("sentence_vectors"))})
    for encoder in encoders:
        keep(encoder)  # finds the home's copy, if the original has changed since the corpus was prepared
    _store_files(encoders, folder)
    entries: dict[str, Any] = {"encoders": [f"{file.path}@{file.hash}" for file in encoders]} if encoders else {}
    if plugin := plugin_of(job.model, job.config):
        entries |= _store_plugin(replace(plugin, files=job.files), folder)
    return entries


def store_running_code(name: str, model: Model[Any], folder: Path) -> dict[str, Any]:
    """Like `store_job`, for a loaded model: with the files that it has opened so far."""
    plugin = plugin_of(name, model.config)
    return _store_plugin(plugins.with_files_so_far(plugin), folder) if plugin else {}


def _store_files(files: Iterable[TrackedFile], folder: Path) -> None:
    for file in files:
        if not (folder / file.stored_path).exists():
            file.copy_to(folder / file.stored_path)


def _store_plugin(plugin: Plugin, folder: Path) -> dict[str, Any]:
    """Write a user's code and its files below `folder`, and record them as trusted."""
    for source in plugin.sources:
        _file(folder, source).parent.mkdir(parents=True, exist_ok=True)
        _file(folder, source).write_bytes(source.text.encode())
    _store_files(plugin.files.opened, folder)
    for trusted in ([plugin.fingerprint], [plugin.code, plugin.files.key]):
        write_json(_record(trusted), {"model": plugin.name, "fingerprint": plugin.fingerprint})
    code = {
        "fingerprint": plugin.fingerprint,
        "key": plugin.code,
        "class": plugin.wanted,
        "version": plugin.version,
        "modules": [[each.module, str(each.path)] for each in plugin.sources],  # the paths give `__file__`
        "files": plugin.files.as_json(),
        "unstored_packages": plugin.unstored_packages,
    }
    return {"source": plugin.digest, "code": code}


def is_known(name: str) -> bool:
    """Return whether this home has stored a model of the code in the file `name`, and of the files stored with it.

    None of the code is run, and it does not matter where it lies.
    """
    if not (plugin := plugin_of(name)) or _record([plugin.code, plugin.files.key]).exists():
        return True
    if folder := stored_model_around(plugin.path):  # an earlier release recorded only the fingerprint
        with suppress(KeyError, TypeError, ValueError):
            description = read_json(folder / "model.json")
            stored = _stored(description["model"], description["code"], folder)
            return stored.code == plugin.code and _record([stored.fingerprint]).exists()
    return False


def offer_encoders(folder: Path) -> None:
    """If `folder` is a stored model, let FOLDER@HASH stand for its copy of that encoder."""
    if (folder / "model.json").is_file():
        _use_encoders(read_json(folder / "model.json"), folder)


def _use_encoders(description: dict[str, Any], folder: Path) -> None:
    for pin in description.get("encoders", ()):
        path, _, content_hash = pin.rpartition("@")
        TrackedFile(path, content_hash, "encoder").use_stored(folder)


def with_code(
    description: dict[str, Any], folder: Path, named: str | None = None, trusted: bool = False
) -> dict[str, Any]:
    """The description, with each model's class as `kind`. `named` stands for the outermost that is not built in."""
    if named == STORED:
        named, trusted = None, True
    name, code = description["model"], description.get("code")
    _use_encoders(description, folder)
    if name in model_names():
        kind = model_type(name)
    elif code and not named and (trusted or _record([code["fingerprint"]]).exists()):
        kind = plugins.model_type(_stored(name, code, folder))
    else:
        name, named = checked_name(named) if named else _usable(name, bool(code), trusted), None
        kind, now = model_type(name), plugin_of(name)
        if not now or (now.code != code["key"] if code else now.digest != description.get("source")):
            logging.getLogger("cohlab").warning(f"{name} is not as it was in training, so results may differ.")
        elif code and (changed := _changed_files(now, code, folder)):
            logging.getLogger("cohlab").warning(
                f"{name} reads {', '.join(changed)}, which is not as it was in training, so results may differ."
            )
    found = description | {"model": name, "kind": kind}
    if "base" in description:
        return found | {"base": with_code(description["base"], folder / "base", named, trusted)}
    if named and named.lower() != name:
        raise UserError(f"This run's model is the built-in {name}. model= only says where a model of your own now is.")
    return found


def _changed_files(plugin: Plugin, code: dict[str, Any], folder: Path) -> list[str]:
    """Return the files of training that `plugin`, which runs in place of the stored code, would find otherwise."""
    if not code.get("files") or plugin.files:
        return []
    files, changed = ModelFiles.from_json(code["files"], folder), []
    for file in files.opened:
        assert files.anchors
        moves = ((files.anchors.model, plugin.path.parent), (files.anchors.working, Path.cwd()))
        places = [now / os.path.relpath(file.path, then) for then, now in moves] + [Path(file.path)]
        if not file.is_at(next(filter(Path.exists, places), places[0])):
            changed.append(os.path.basename(file.path))
    return changed


def _stored(name: str, code: dict[str, Any], folder: Path) -> Plugin:
    listed = [Source(module, Path(path), "") for module, path in code["modules"]]
    advice = f"Restore it from a copy, or name the model's file with {HOW}."
    for source in listed:
        if not _file(folder, source).resolve().is_relative_to(folder.resolve()):
            raise UserError(f"The module {source.module} of the model at {folder} lies outside that folder. {advice}")
    try:
        main, *others = (
            each._replace(text=_file(folder, each).read_bytes().decode(errors="replace")) for each in listed
        )
    except OSError as error:
        raise UserError(f"The stored model's code lacks {error.filename}: {error.strerror}. {advice}") from error
    plugin = Plugin(name, main.path, main.text, main.module, code["class"], code["version"], tuple(others))
    if "files" in code:  # an earlier release's model has no record of its files, and reads them from the disk
        plugin = replace(plugin, files=ModelFiles.from_stored(code["files"], folder), mode="stored")
    if plugin.fingerprint != code["fingerprint"]:
        files = ", ".join(str(_file(Path(), each)) for each in listed)
        raise UserError(f"The code of the model at {folder} ({files}) is damaged or has been changed. {advice}")
    for package, trained_with in code.get("unstored_packages", {}).items():
        if plugin.unstored_packages.get(package, trained_with) != trained_with:
            raise UserError(
                f"The package {package} has changed since this model was trained, and is compiled or too large to have "
                f"been stored. Put it back as it was, or name the model's file with {HOW} to use it as it is now."
            )
    return plugin


def _usable(name: str, has_code: bool, trusted: bool) -> str:
    """`name`, if what it stands for on this machine may be run."""
    is_file = plugins.is_file(name)
    if (Path(name).is_file() and (trusted or _record(name).exists())) if is_file else name in plugins.entry_points():
        return name
    if has_code:
        raise UserError(
            f"This model holds code, that of {name}, which nothing in {home()} was trained with. Read it in the "
            f"model's folders code/ and files/. If you trust it, add model={STORED}; or name your own copy with {HOW}."
        )
    if not is_file:
        raise UserError(f"The model '{name}' is not installed. Install its package, or name its file with {HOW}.")
    if not Path(name).is_file():
        raise UserError(f"This model's code was in {name}, which is not there now. Name the file with {HOW}.")
    raise UserError(
        f"This model asks to run {name}, which nothing in {home()} was trained with. "
        f"If you trust that file, name it with {HOW}."
    )
