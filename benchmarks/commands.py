"""Time cohlab's commands as a user runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter
from typing import Any

CORES = len(os.sched_getaffinity(0))
# The trials for which the targets were set, and nothing that a baseline lacks.
TRIALS_ALONE = ["model.encoder=cnn", "pruner=none", "gain=false", "finalists=1"]


def timed(command: str, *words: str) -> tuple[float, dict[str, Any]]:
    """Wall seconds of the whole process, and its JSON result."""
    start = perf_counter()
    printed = subprocess.check_output([sys.executable, "-m", f"platform.{command}", *words, "format=json"])
    return perf_counter() - start, json.loads(printed)


def training_seconds(home: Path, since: float = 0) -> float:
    """The time within epochs, their dev scoring included, of the runs stored after `since`."""
    histories = (path for path in home.glob("runs/*/history.json") if path.stat().st_mtime > since)
    return sum(epoch["seconds"] for path in histories for epoch in json.loads(path.read_bytes()))
