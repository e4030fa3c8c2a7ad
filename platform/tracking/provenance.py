"""What is needed, beside its config, to repeat a run."""

import platform
import subprocess
from functools import cache
from importlib.metadata import version

from cohlab.models.loading import registry

PACKAGES = (
    "cohlab",
    "gensim",
    "mlflow",
    "nltk",
    "numpy",
    "optuna",
    "pyarrow",
    "ray",
    "scipy",
    "sentencex",
    "torch",
)


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
    checkout = registry.FOLDER.resolve().parent
    if (checkout / ".git").exists():
        described = subprocess.run(
            ["git", "describe", "--always", "--dirty"],
            cwd=checkout,
            capture_output=True,
            text=True,
            check=False,
        )
        found["commit"] = described.stdout.strip()
    return found
