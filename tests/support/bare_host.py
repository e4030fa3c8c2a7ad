"""A Python that has only torch, NumPy and PyArrow. `python tests/support/bare_host.py FOLDER` makes one."""

import sys
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement


def _installed_names(package):
    """The files and folders of a package, and of those that it requires, by their paths."""
    installed = distribution(package)
    tops = {file.parts[0] for file in installed.files} - {"..", "__pycache__"}
    paths = {Path(installed.locate_file(top)) for top in tops}
    for requirement in map(Requirement, installed.requires or []):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            paths |= _installed_names(requirement.name)
    return paths


def create(folder):
    """Make an environment with links to this one's copies of the three packages, and return its Python."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for path in set().union(*map(_installed_names, ("torch", "numpy", "pyarrow"))):
        (packages / path.name).symlink_to(path)
    return Path(folder, "bin/python")


if __name__ == "__main__":
    print(create(sys.argv[1]))
