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
TAG = "py3-none-any"


class Wheel(NamedTuple):
    path: str  # within a model, where MLflow's environment managers look for it
    content: bytes


class Requirements(NamedTuple):
    lines: list[str]
    not_recorded: list[str]  # the libraries whose version in training is unknown, and that have the installed one


def requirements(job: Job) -> Requirements:
    """Return the libraries that the job's model needs, pinned to the versions that trained it."""
    names, featurizer = {*LIBRARIES, *_libraries_of(job)}, job.corpus.featurizer
    if downloaded(featurizer):
        names.add("transformers")
    if parsed := featurizer.get("parser"):
        names.add("spacy")
    recorded = {name: version for name, version in training_versions(job).items() if is_one_version(version)}
    lines = [_pin(name, recorded.get(name) or metadata.version(name)) for name in sorted(names)]
    if parsed:
        lines.append(f"{parser.MODEL} @ {PARSER_WHEEL.format(parsed)}")
    return Requirements(lines, sorted(names - recorded.keys()))


def _pin(name: str, version: str) -> str:
    return f"{name}=={version.partition('+')[0]}"  # an index has no local builds, such as torch's +cpu


def _libraries_of(job: Job) -> Iterator[str]:
    if registry.model_type(job.model, job.config).downloads(job.config):
        yield "transformers"
    if plugin := registry.plugin_of(job.model, job.config):
        own = {each.module.partition(".")[0] for each in plugin.sources}
        imported = {each.partition(".")[0] for each in plugin.imports}
        for module in sorted(imported - {"cohlab", *own, *LIBRARIES, *sys.stdlib_module_names}):
            yield from _providers(module)
    if job.base:
        yield from _libraries_of(job.base)


@cache
def _installed() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


@cache
def _providers(module: str) -> list[str]:
    """The packages that give a module, but none that pip took from a folder or URL: its name may be a stranger's."""
    names = sorted(set(_installed().get(module, ())))
    private = [each for each in names if _is_private(metadata.distribution(each))]
    for each in private:
        logging.getLogger("cohlab").warning(
            f"{each} was not installed from an index, so the stored model's requirements leave it out. "
            "Install it wherever the model is served."
        )
    return [each for each in names if each not in private]


def _is_private(package: metadata.Distribution) -> bool:
    by_conda = (package.read_text("INSTALLER") or "").strip() == "conda"  # whose builds all record a folder
    return package.read_text("direct_url.json") is not None and not by_conda


def _package_files() -> dict[str, bytes]:
    """The same from a checkout, whose folders are links, as from an installed wheel."""
    root, found = registry.FOLDER.parent, {}
    for folder, folders, names in os.walk(root, followlinks=True):
        folders[:] = [each for each in folders if not each.startswith((".", "__pycache__"))]
        for path in (Path(folder, each) for each in names if each.endswith((".py", ".yaml", ".html", ".typed"))):
            if not path.name.startswith("."):
                found[f"cohlab/{path.relative_to(root).as_posix()}"] = path.read_bytes()
    return dict(sorted(found.items()))


@cache
def own_wheel() -> Wheel:
    """It requires nothing, so that serving installs no Ray.

    Its build tag is a hash of the code, because MLflow reuses an environment whose requirements read the same.
    """
    files, version = _package_files(), metadata.version("cohlab")
    build = "0" + sha256(_listing(files)).hexdigest()[:12]
    info = f"cohlab-{version}.dist-info"
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: cohlab\nVersion: {version}\n".encode()
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: cohlab\nRoot-Is-Purelib: true\nBuild: {build}\nTag: {TAG}\n".encode()
    )
    files[f"{info}/RECORD"] = _listing(files) + f"{info}/RECORD,,\n".encode()
    with ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(ZipInfo(name), content, ZIP_DEFLATED, compresslevel=1)
    return Wheel(f"wheels/cohlab-{version}-{build}-{TAG}.whl", packed.getvalue())


def _listing(files: dict[str, bytes]) -> bytes:
    """The lines of a wheel's RECORD."""
    hashes = {name: urlsafe_b64encode(sha256(each).digest()).decode().rstrip("=") for name, each in files.items()}
    return "".join(f"{name},sha256={hashes[name]},{len(each)}\n" for name, each in files.items()).encode()
