"""Put the CUDA libraries that pip installed with torch ahead of the machine's own.

AWS's images and most `module load cuda` put theirs in `LD_LIBRARY_PATH`, where another cuDNN shadows torch's.
As a program, this prints the folders.
"""

import os
from importlib.util import find_spec
from pathlib import Path


def wheel_folders() -> list[str]:
    """Return the library folders of NVIDIA's pip packages."""
    spec = find_spec("nvidia")
    if spec is None or spec.submodule_search_locations is None:
        return []
    return [str(folder) for root in spec.submodule_search_locations for folder in sorted(Path(root).glob("*/lib"))]


def library_path() -> str:
    """Return the `LD_LIBRARY_PATH` for the processes that this one starts."""
    folders = [*wheel_folders(), *os.environ.get("LD_LIBRARY_PATH", "").split(":")]
    return ":".join(folder for folder in folders if folder)  # an empty entry would stand for the working directory


if __name__ == "__main__":
    print(":".join(wheel_folders()))
