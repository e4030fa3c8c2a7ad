"""Run and time cohlab's commands as a user does, each in a new process."""

import json
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter
from typing import Any

CORES = len(os.sched_getaffinity(0))
# Keys that make `tune` do only what the searches that it is compared with do: train every trial to its end.
# The targets were set with the CNN encoder.
TRIALS_ONLY = ["model.encoder=cnn", "pruner=none", "gain=false", "finalists=1"]


def run_command(command: str, *keys: str) -> dict[str, Any]:
    """Run a command, and return its JSON result."""
    return json.loads(subprocess.check_output([sys.executable, "-m", f"platform.{command}", *keys, "format=json"]))


def time_command(command: str, *keys: str) -> tuple[float, dict[str, Any]]:
    """Run a command, and return the wall seconds of its whole process and its JSON result."""
    start = perf_counter()
    result = run_command(command, *keys)
    return perf_counter() - start, result


def training_seconds(home: Path, since: float = 0) -> float:
    """Return the time spent in epochs, with their dev scoring, by the jobs stored after the Unix time `since`."""
    seconds = 0.0
    for history in home.glob("runs/*/history.json"):
        if history.stat().st_mtime > since:
            seconds += sum(epoch["seconds"] for epoch in json.loads(history.read_bytes()))
    return seconds


def epoch_share(home: Path, wall_seconds: float) -> float:
    """Return the share of all cores' time that the jobs of this home spent in epochs."""
    return training_seconds(home) / wall_seconds / CORES


def check_same_jobs(first_home: Path, second_home: Path) -> None:
    """Fail unless the two homes hold the same jobs, as they must for their times to be compared."""
    first, second = (set(os.listdir(home / "runs")) for home in (first_home, second_home))
    assert first == second, "the two searches did not train the same jobs"
