"""The versions of Python, cohlab and the libraries that a result can depend on."""

import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

PACKAGES = ("cohlab", "gensim", "mlflow", "nltk", "numpy", "optuna", "pyarrow", "ray", "scipy", "sentencex", "torch")


@cache
def versions() -> dict[str, str]:
    """Return the versions that this process runs, with cohlab's commit if it runs from a checkout."""
    installed = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(PackageNotFoundError):  # the training loop also runs on a host with torch and little else
            installed[package] = version(package)
    checkout = Path(__file__).resolve().parents[2]
    if (checkout / ".git").exists():
        describe = ["git", "describe", "--always", "--dirty"]
        installed["commit"] = subprocess.run(describe, cwd=checkout, capture_output=True, text=True).stdout.strip()
    return installed
