"""Put the CUDA libraries that pip installed with torch ahead of the machine's own.

AWS's images and most `module load cuda` put theirs in `LD_LIBRARY_PATH`, where another cuDNN shadows torch's.
As a program, this prints the folders.
"""

import os
from importlib.util import find_spec
from pathlib import Path


def wheel_folders() -> list[str]:
    spec = find_spec("nvidia")
    roots = spec and spec.submodule_search_locations
    return [str(folder) for root in roots or () for folder in sorted(Path(root).glob("*/lib"))]


def library_path() -> str:
    """For the processes that this one starts. An empty entry would stand for the working directory."""
    return ":".join(filter(None, [*wheel_folders(), *os.environ.get("LD_LIBRARY_PATH", "").split(":")]))


if __name__ == "__main__":
    print(":".join(wheel_folders()))
