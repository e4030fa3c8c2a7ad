"""What a stored model needs in a new environment: pinned libraries, and cohlab itself.

cohlab is not on PyPI, where its name could be anyone's. So each model carries a wheel of the code that saved it.
"""

import io
import logging
import os
import sys
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from cohlab.models.loading import registry
from cohlab.platform.corpus.text import parser
from cohlab.platform.corpus.vectors.encoders import downloaded
from cohlab.platform.tracking.provenance import is_one_version, training_versions
from cohlab.platform.training.job import Job

# All that loading and predicting import, beside MLflow, which adds itself.
LIBRARIES = ("defusedxml", "filelock", "nltk", "numpy", "pandas", "pyarrow", "scipy", "sentencex", "torch")
PARSER_WHEEL = "https://github.com/explosion/spacy-models/releases/download/{0}/{0}-py3-none-any.whl"
WHEEL_TAG = "py3-none-any"


class Wheel(NamedTuple):
    """A package file that pip can install."""

    path: str  # within a model, where MLflow's environment managers look for it
    content: bytes


class Requirements(NamedTuple):
    """The libraries of a model's requirements.txt."""

    lines: list[str]
    not_recorded: list[str]  # the libraries whose version in training is unknown, and that have the installed one


def requirements(job: Job) -> Requirements:
    """Return the libraries that the job's model needs, pinned to the versions that trained it."""
    names = {*LIBRARIES, *_libraries_of(job)}
    featurizer = job.corpus.featurizer
    if downloaded(featurizer):
        names.add("transformers")
    parser_release = featurizer.get("parser")
    if parser_release:
        names.add("spacy")
    recorded = {name: version for name, version in training_versions(job).items() if is_one_version(version)}
    lines = [_pin(name, recorded.get(name) or metadata.version(name)) for name in sorted(names)]
    if parser_release:
        lines.append(f"{parser.MODEL} @ {PARSER_WHEEL.format(parser_release)}")
    return Requirements(lines, sorted(names - recorded.keys()))


def _pin(name: str, version: str) -> str:
    return f"{name}=={version.partition('+')[0]}"  # an index has no local builds, such as torch's +cpu


def _libraries_of(job: Job) -> Iterator[str]:
    """Yield what the job's model and its base need beyond `LIBRARIES`."""
    if registry.model_type(job.model, job.config).downloads(job.config):
        yield "transformers"
    if plugin := registry.plugin_of(job.model, job.config):
        stored = {source.module.partition(".")[0] for source in plugin.sources}
        imported = {module.partition(".")[0] for module in plugin.imports}
        for module in sorted(imported - {"cohlab", *stored, *LIBRARIES, *sys.stdlib_module_names}):
            yield from _providers(module)
    if job.base:
        yield from _libraries_of(job.base)


@cache
def _packages_by_module() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


@cache
def _providers(module: str) -> list[str]:
    """Return the packages that provide a module. One from a folder or URL is left out: its name may be anyone's."""
    names = sorted(set(_packages_by_module().get(module, ())))
    private = [name for name in names if _is_private(metadata.distribution(name))]
    for name in private:
        logging.getLogger("cohlab").warning(
            f"{name} was not installed from an index, so the stored model's requirements leave it out. "
            "Install it wherever the model is served."
        )
    return [name for name in names if name not in private]


def _is_private(package: metadata.Distribution) -> bool:
    by_conda = (package.read_text("INSTALLER") or "").strip() == "conda"  # whose builds all record a folder
    return package.read_text("direct_url.json") is not None and not by_conda


def _package_files() -> dict[str, bytes]:
    """Return cohlab's files by name: the same from a checkout, whose folders are links, as from an installed wheel."""
    root = registry.FOLDER.parent
    files = {}
    for folder, subfolders, names in os.walk(root, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__pycache__"))]
        for name in names:
            if name.endswith((".py", ".yaml", ".html", ".typed")) and not name.startswith("."):
                path = Path(folder, name)
                files[f"cohlab/{path.relative_to(root).as_posix()}"] = path.read_bytes()
    return dict(sorted(files.items()))


@cache
def own_wheel() -> Wheel:
    """Return a wheel of the running cohlab. It requires nothing, so that serving installs no Ray.

    Its build tag is a hash of the code, because MLflow reuses an environment whose requirements read the same.
    """
    files = _package_files()
    version = metadata.version("cohlab")
    build = "0" + sha256(_record_lines(files)).hexdigest()[:12]
    info = f"cohlab-{version}.dist-info"
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: cohlab\nVersion: {version}\n".encode()
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: cohlab\nRoot-Is-Purelib: true\nBuild: {build}\nTag: {WHEEL_TAG}\n".encode()
    )
    files[f"{info}/RECORD"] = _record_lines(files) + f"{info}/RECORD,,\n".encode()
    packed = io.BytesIO()
    with ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(ZipInfo(name), content, ZIP_DEFLATED, compresslevel=1)
    return Wheel(f"wheels/cohlab-{version}-{build}-{WHEEL_TAG}.whl", packed.getvalue())


def _record_lines(files: dict[str, bytes]) -> bytes:
    """Return the lines that a wheel's RECORD has for these files."""
    lines = []
    for name, content in files.items():
        content_hash = urlsafe_b64encode(sha256(content).digest()).decode().rstrip("=")
        lines.append(f"{name},sha256={content_hash},{len(content)}\n")
    return "".join(lines).encode()
