"""Ask nvidia-smi about this machine's GPUs. That starts no CUDA, and works where the GPUs are hidden from CUDA."""

import re
import shutil
import subprocess
from functools import cache

AMPERE_CAPABILITY = 8  # the first generation with bfloat16


def count() -> int:
    """Return how many GPUs the machine has."""
    return sum(line.startswith("GPU ") for line in _ask("-L"))


def all_have_bf16() -> bool:
    """Return whether there are GPUs, and all have bfloat16 in hardware. An answer that is no number counts as no."""
    versions = [re.fullmatch(r"(\d+)\.\d+", line) for line in _of_each_gpu("compute_cap")]
    return bool(versions) and all(version and int(version[1]) >= AMPERE_CAPABILITY for version in versions)


def any_is_exclusive() -> bool:
    """Return whether a GPU is in exclusive-process mode, in which it refuses a second process."""
    return "Exclusive_Process" in _of_each_gpu("compute_mode")


def _of_each_gpu(field: str) -> list[str]:
    return _ask(f"--query-gpu={field}", "--format=csv,noheader")


def _ask(*arguments: str) -> list[str]:
    """Return the lines of nvidia-smi's answer, or none if the program is missing or fails."""
    tool = shutil.which("nvidia-smi")
    return _output(tool, *arguments).strip().splitlines() if tool else []


@cache
def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
