"""A user's code in a saved model, with the files that it opens, and when it may run.

A model from elsewhere could hold any code, or give the path of any file. So code runs only if this home has saved a
model of exactly that code and those files, if it is an installed entry point, or if the user names or trusts it.
A model that holds no code names the file that it was in, which runs if this home has recorded that path.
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
from cohlab.platform.store.storage import digest, home, write_json
from cohlab.platform.trained.model_description import DESCRIPTION, read_description
from cohlab.platform.training.job import Job

STORED = "stored"  # given in place of a file, it trusts the code that the model holds

_HOW_TO_NAME = "model=PATH.py (model_file= from Python, COHLAB_MODEL_FILE through MLflow)"

logger = logging.getLogger("cohlab")


# Saving


def store_job_code(job: Job, folder: Path) -> dict[str, Any]:
    """Write a job's code, files and local encoders below `folder`. Return their entries for the description."""
    entries: dict[str, Any] = {}
    encoders = sorted({*job.encoder_folders, *encoder_folders(job.corpus.featurizer.get("sentence_vectors"))})
    if encoders:
        for encoder in encoders:
            keep(encoder)  # finds the home's copy, if the original has changed since the corpus was prepared
        _store_files(encoders, folder)
        entries["encoders"] = [f"{encoder.path}@{encoder.hash}" for encoder in encoders]
    if plugin := plugin_of(job.model, job.config):
        entries |= _store_plugin(replace(plugin, files=job.files), folder)
    return entries


def store_running_code(name: str, model: Model[Any], folder: Path) -> dict[str, Any]:
    """Write a loaded model's code below `folder`, with the files that it has opened so far. Return their entries."""
    plugin = plugin_of(name, model.config)
    return _store_plugin(plugins.with_files_so_far(plugin), folder) if plugin else {}


def main_file(code: dict[str, Any]) -> Path:
    """Return where the file that defines the model lies within its saved folder."""
    return _stored_path(Path(), _listed_sources(code)[0])


def _store_plugin(plugin: Plugin, folder: Path) -> dict[str, Any]:
    """Write a user's code and its files below `folder`, and record them as trusted."""
    for source in plugin.sources:
        path = _stored_path(folder, source)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source.text.encode())
    _store_files(plugin.files.opened, folder)
    for key in ([plugin.fingerprint], [plugin.code, plugin.files.key]):
        write_json(_trust_record(key), {"model": plugin.name, "fingerprint": plugin.fingerprint})
    code = {
        "fingerprint": plugin.fingerprint,
        "key": plugin.code,
        "class": plugin.wanted,
        "version": plugin.version,
        "modules": [[source.module, str(source.path)] for source in plugin.sources],  # the paths give `__file__`
        "files": plugin.files.as_json(),
        "unstored_packages": plugin.unstored_packages,
    }
    return {"source": plugin.digest, "code": code}


def _store_files(files: Iterable[TrackedFile], folder: Path) -> None:
    for file in files:
        if not (folder / file.stored_path).exists():
            file.copy_to(folder / file.stored_path)


def _stored_path(folder: Path, source: Source) -> Path:
    *packages, module = source.module.split(".")
    return folder.joinpath("code", *packages, f"{module}/{INIT}" if source.is_package else f"{module}.py")


def _listed_sources(code: dict[str, Any]) -> list[Source]:
    """Return the modules that a description lists, without their text. The model's own file is the first."""
    return [Source(module, Path(path), "") for module, path in code["modules"]]


# Trust


def is_known(name: str) -> bool:
    """Return whether this home has saved a model of the code in the file `name`, and of the files stored with it.

    None of the code is run, and it does not matter where it lies.
    """
    plugin = plugin_of(name)
    if not plugin or _trust_record([plugin.code, plugin.files.key]).exists():
        return True
    if folder := stored_model_around(plugin.path):  # the home may have recorded only that model's fingerprint
        with suppress(KeyError, TypeError, ValueError):
            description = read_description(folder)
            stored = _stored_plugin(description["model"], description["code"], folder)
            return stored.code == plugin.code and _trust_record([stored.fingerprint]).exists()
    return False


def trusted_file(path: Path, is_trusted: bool) -> str:
    """Return the name of a file that an exported folder asks to run, if the user trusts it or has trained its code."""
    if is_trusted or is_known(str(path)):
        return str(path)
    raise UserError(
        f"This asks to run {path}, which nothing in {home()} was trained with. Read it, and the files that it imports. "
        f"If you trust them, add model={STORED}."
    )


def _trust_record(key: str | list[str]) -> Path:
    """Return the file whose presence says that this home has saved a model of that code, or of that path."""
    return home() / "own_models" / f"{digest(key)}.json"


def _check_may_run(name: str, has_code: bool, is_trusted: bool) -> None:
    """Raise a `UserError` unless the file or entry point that `name` stands for on this machine may be run."""
    is_file = plugins.is_file(name)
    if is_file and Path(name).is_file() and (is_trusted or _trust_record(name).exists()):
        return
    if not is_file and name in plugins.entry_points():
        return
    if has_code:
        raise UserError(
            f"This model holds code, that of {name}, which nothing in {home()} was trained with. Read it in the "
            f"model's folders code/ and files/. If you trust it, add model={STORED}; "
            f"or name your own copy with {_HOW_TO_NAME}."
        )
    if not is_file:
        raise UserError(
            f"The model '{name}' is not installed. Install its package, or name its file with {_HOW_TO_NAME}."
        )
    if not Path(name).is_file():
        raise UserError(f"This model's code was in {name}, which is not there now. Name the file with {_HOW_TO_NAME}.")
    raise UserError(
        f"This model asks to run {name}, which nothing in {home()} was trained with. "
        f"If you trust that file, name it with {_HOW_TO_NAME}."
    )


# Loading


def with_model_classes(description: dict[str, Any], folder: Path, model_file: str | None) -> dict[str, Any]:
    """Return the description with a `model_class` for the model and for its base. This runs a user's code.

    `model_file` replaces the code of the outermost model that is not built in, or is "stored".
    """
    if model_file == STORED:
        return _with_classes(description, folder, None, is_trusted=True)
    return _with_classes(description, folder, model_file, is_trusted=False)


def offer_encoders(folder: Path) -> None:
    """If `folder` is a saved model, let FOLDER@HASH stand for its copy of that encoder."""
    if (folder / DESCRIPTION).is_file():
        _use_encoders(read_description(folder), folder)


def _with_classes(
    description: dict[str, Any], folder: Path, model_file: str | None, is_trusted: bool
) -> dict[str, Any]:
    name = description["model"]
    code = description.get("code")
    _use_encoders(description, folder)
    if name in model_names():
        model_class = model_type(name)
    elif code and not model_file and (is_trusted or _trust_record([code["fingerprint"]]).exists()):
        model_class = plugins.model_type(_stored_plugin(name, code, folder))
    else:
        if model_file:
            name = checked_name(model_file)
            model_file = None  # it is used up, so the base runs its own code
        else:
            _check_may_run(name, bool(code), is_trusted)
        model_class = model_type(name)
        _warn_if_changed(name, description, folder)

    resolved = description | {"model": name, "model_class": model_class}
    if "base" in description:
        resolved["base"] = _with_classes(description["base"], folder / "base", model_file, is_trusted)
    elif model_file and model_file.lower() != name:
        raise UserError(f"This run's model is the built-in {name}. model= only says where a model of your own now is.")
    return resolved


def _use_encoders(description: dict[str, Any], folder: Path) -> None:
    for pin in description.get("encoders", ()):
        path, _, content_hash = pin.rpartition("@")
        TrackedFile(path, content_hash, "encoder").use_stored(folder)


def _warn_if_changed(name: str, description: dict[str, Any], folder: Path) -> None:
    """Warn if the code in `name`, which runs in place of any stored code, or a file that it reads has changed."""
    plugin = plugin_of(name)
    code = description.get("code")
    if plugin and code:
        is_same_code = plugin.code == code["key"]
    else:
        is_same_code = plugin is not None and plugin.digest == description.get("source")
    if not is_same_code:
        logger.warning(f"{name} is not as it was in training, so results may differ.")
    elif plugin and code and (changed := _changed_files(plugin, code, folder)):
        logger.warning(f"{name} reads {', '.join(changed)}, which is not as it was in training, so results may differ.")


def _changed_files(plugin: Plugin, code: dict[str, Any], folder: Path) -> list[str]:
    """Return the names of the files of training that differ at the places where `plugin` would now look for them."""
    if not code["files"] or plugin.files:
        return []
    files = ModelFiles.from_json(code["files"], folder)
    changed = []
    for file in files.opened:
        assert files.anchors
        places = [
            plugin.path.parent / os.path.relpath(file.path, files.anchors.model),
            Path.cwd() / os.path.relpath(file.path, files.anchors.working),
            Path(file.path),
        ]
        if not file.is_at(next(filter(Path.exists, places), places[0])):
            changed.append(os.path.basename(file.path))
    return changed


def _stored_plugin(name: str, code: dict[str, Any], folder: Path) -> Plugin:
    """Read the code that a saved model holds, without running it. Refuse it if it is not as it was saved."""
    listed = _listed_sources(code)
    advice = f"Restore it from a copy, or name the model's file with {_HOW_TO_NAME}."
    file_names = ", ".join(str(_stored_path(Path(), source)) for source in listed)
    damaged = UserError(f"The code of the model at {folder} ({file_names}) is damaged or has been changed. {advice}")

    sources = []
    for source in listed:
        path = _stored_path(folder, source)
        if not path.resolve().is_relative_to(folder.resolve()):
            raise UserError(f"The module {source.module} of the model at {folder} lies outside that folder. {advice}")
        try:
            sources.append(source._replace(text=path.read_bytes().decode()))
        except OSError as error:
            raise UserError(f"The stored model's code lacks {error.filename}: {error.strerror}. {advice}") from error
        except UnicodeDecodeError as error:
            raise damaged from error

    main, *helpers = sources
    plugin = Plugin(name, main.path, main.text, main.module, code["class"], code["version"], tuple(helpers))
    if code["files"] is not None:  # without a record of its files, the code reads them from the disk
        plugin = replace(plugin, files=ModelFiles.from_stored(code["files"], folder), mode="stored")
    if plugin.fingerprint != code["fingerprint"]:
        raise damaged
    for package, trained_with in code["unstored_packages"].items():
        if plugin.unstored_packages.get(package, trained_with) != trained_with:
            raise UserError(
                f"The package {package} has changed since this model was trained, and is compiled or too large to have "
                f"been stored. Put it back as it was, or name the model's file with {_HOW_TO_NAME} to use it as it is."
            )
    return plugin
