"""The locked copy of an experiment's file, which repeats it from the output folder in an empty home.

It spells out every default of the protocol, and holds fingerprints of the corpora and of the users' code. Spaces and
variants are written into it, and users' models and predictions are copied beside it. Corpora are not: they may be
large, or not the author's to pass on.
"""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cohlab.models.loading import plugins
from cohlab.platform.config.grammar import Choice, format_value
from cohlab.platform.config.requests import SHORT_NAMES, parse_value
from cohlab.platform.config.yaml_files import dump_yaml, read_yaml
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.experiments.entries import System
from cohlab.platform.experiments.experiment_file import ExperimentFile
from cohlab.platform.search.keys import model_arguments
from cohlab.platform.store.credentials import without_credentials
from cohlab.platform.store.storage import digest
from cohlab.platform.store.versions import versions
from cohlab.platform.training.job import Job

NAME = "locked.yaml"
HEADER = f"# Repeats the experiment: cohlab experiment file={NAME} out=FOLDER\n"
MOST_COPIED_BYTES = 50_000_000  # of one model; a larger one is named where it lies


def locked_files(
    file: ExperimentFile, corpora: Mapping[str, Corpus], jobs: Mapping[str, Iterable[Job]], folder: Path
) -> dict[str, bytes]:
    """Return the locked file and the copies that it names, by their paths within `folder`.

    `jobs` are those of each system, by its name. They tell which files a user's model opens.
    """
    copies: dict[str, bytes] = {}
    protocol = file.protocol.values() | {"title": file.title, "baseline": file.baseline}
    content: dict[str, Any] = {key: value for key, value in protocol.items() if value is not None}
    content["metrics"] = file.metrics
    content["corpora"] = {}
    for name, entry in file.corpora.items():
        content["corpora"][name] = _written(entry.keys, folder) | {"fingerprint": corpora[name].fingerprint}
        if entry.models_of:
            content["corpora"][name]["models_of"] = entry.models_of
    content["systems"] = {}
    for name, system in file.systems.items():
        content["systems"][name], system_copies = _locked_system(system, jobs.get(name, ()), folder)
        copies |= system_copies
    if ablation := file.ablation:
        content["ablate"] = {"system": ablation.system, "corpora": ablation.corpora} | _written(ablation.keys, folder)
    content["versions"] = versions()
    return {NAME: (HEADER + dump_yaml(content)).encode()} | copies


def version_warnings(file: ExperimentFile) -> list[str]:
    """Return a warning if a locked file was made with other versions of the packages that are installed."""
    installed = versions()
    changes = [
        f"{package} was {locked} and is {installed[package]}"
        for package, locked in file.locked_versions.items()
        if installed.get(package, locked) != locked
    ]
    return [f"The file was locked with other versions, so scores may differ: {'; '.join(changes)}."] if changes else []


def _locked_system(system: System, jobs: Iterable[Job], folder: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return a system's entry, and the copies that it names."""
    entry = _written(system.keys, folder)
    copies = {}
    system_folder = f"inputs/{_folder_name(system.name)}"
    model = system.keys.get("model", "")
    if plugins.is_file(model) and (project := _project_files(model, jobs)):
        copies = {f"{system_folder}/{name}": content for name, content in project.items()}
        entry["model"] = next(iter(copies))
    for corpus, path in system.prediction_files.items():
        name = f"{system_folder}/{_folder_name(corpus)}/{path.name}"
        copies[name] = path.read_bytes()
        entry.setdefault("predictions", {})[corpus] = name
    if system.published:
        entry["published"] = system.published
    if system.deterministic:
        entry["deterministic"] = True
    if system.fingerprint:
        entry["fingerprint"] = system.fingerprint
    return entry, copies


def _project_files(model: str, jobs: Iterable[Job]) -> dict[str, bytes]:
    """Return a user's model file, then its modules, its YAML and the files that it opens, by their relative paths.

    Return none if a copy would not stand alone, because some lie outside the model's folder or package.
    """
    plugin = plugins.find(model)
    if plugin is None:
        return {}
    package_depth = plugin.module.count(".") + int(plugin.path.name == "__init__.py")
    root = plugin.path.parents[package_depth]
    code = {source.path: source.text.encode() for source in plugin.sources if source.path.is_file()}
    opened = {Path(tracked.path) for job in jobs for tracked in job.files.opened}
    yamls = [path for suffix in (".yaml", ".yml") if (path := plugin.path.with_suffix(suffix)).is_file()]
    others = [*yamls, *sorted(opened)]
    if plugin.path not in code or not all(path.is_relative_to(root) and path.is_file() for path in (*code, *others)):
        return {}
    if sum(path.stat().st_size for path in others) > MOST_COPIED_BYTES:
        return {}
    contents = code | {path: path.read_bytes() for path in others}
    return {path.relative_to(root).as_posix(): content for path, content in contents.items()}


def _folder_name(label: str) -> str:
    words = re.findall(r"[a-z0-9]+", label.lower())
    return "-".join([*words, digest(label)[:6]])[-60:].lstrip("-")


def _written(keys: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Return an entry's keys as a file in `folder` would have them."""
    return {SHORT_NAMES.get(key, key): _written_value(key, value, folder) for key, value in keys.items()}


def _written_value(key: str, value: Any, folder: Path) -> Any:
    if key in ("space", "variants"):
        return value if value.lower() == "none" else read_yaml(value)
    if isinstance(value, Choice):
        return model_arguments({"field": value})[0].partition("=")[2]
    if not isinstance(value, str):
        return format_value(value)
    path = parse_value(key, value, None) if key.startswith("model.") else value
    if isinstance(path, str) and os.path.isabs(path):
        relative = os.path.relpath(path, folder)
        return relative if "/" in relative else f"./{relative}"  # so that it is not read as a name
    return without_credentials(value)
