"""The versions of Python, cohlab and the libraries that a result can depend on."""

import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

PACKAGES = (
    "cohlab",
    "defusedxml",
    "filelock",
    "gensim",
    "mlflow",
    "nltk",
    "numpy",
    "optuna",
    "pandas",
    "pyarrow",
    "ray",
    "scipy",
    "sentencex",
    "spacy",
    "torch",
    "transformers",
)


@cache
def versions() -> dict[str, str]:
    """Return the versions that this process runs, with cohlab's commit if it runs from a checkout."""
    installed = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(PackageNotFoundError):  # an extra, or a GPU host that has torch and little else
            installed[package] = version(package)
    checkout = Path(__file__).resolve().parents[2]
    if (checkout / ".git").exists():
        describe = ["git", "describe", "--always", "--dirty"]
        installed["commit"] = subprocess.run(describe, cwd=checkout, capture_output=True, text=True).stdout.strip()
    return installed
