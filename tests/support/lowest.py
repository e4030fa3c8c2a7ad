"""Print pip constraints that hold each direct dependency, torch aside, at the lowest release that cohlab allows."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
extras = [each for name, listed in project["optional-dependencies"].items() if name != "dev" for each in listed]
for each in project["dependencies"] + extras:
    if (found := re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", each)) and found[1] != "torch":
        print(f"{found[1]}=={found[2]}")
