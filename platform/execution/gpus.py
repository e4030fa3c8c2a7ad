"""This machine's GPUs: whether torch can use them, and how much of one a job has taken."""

import gc
import os
import re
import shutil
import socket
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache

import torch

from cohlab.platform.store.failure import StorageFailed, is_out_of_memory

CONTEXT_BYTES = 600 << 20  # allowed for a process's CUDA context, which torch's own count leaves out
WITH_BF16 = re.compile(r"accelerator_type:(A|B|GB|GH|H|L)\d")  # Ray's names of Ampere and its successors


class GpuUnusable(StorageFailed):
    """As with the storage, no configuration is to blame and all would meet it, so it ends the command."""


def count() -> int:
    """The driver's GPUs count even if torch cannot use them: Ray would hand them out."""
    return torch.cuda.device_count() or _listed()


def _listed() -> int:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles") or not (tool := shutil.which("nvidia-smi")):
        return 0
    return _listed_by(tool)


@cache
def _listed_by(tool: str) -> int:
    try:
        listing = subprocess.run([tool, "-L"], capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return 0
    return sum(line.startswith("GPU ") for line in listing.splitlines())


def require_cuda() -> None:
    """Raise `GpuUnusable` with the cause, unless CUDA starts. This takes no memory of any GPU."""
    if torch.cuda.is_available():
        return
    if not torch.backends.cuda.is_built():
        raise _unusable(f"torch {torch.__version__} was built without CUDA. Install a build that has it")
    try:
        torch.cuda.init()  # `is_available` only warns of the cause
    except (RuntimeError, AssertionError) as error:
        raise _unusable(str(error)) from error
    raise _unusable(f"it finds none, with CUDA_VISIBLE_DEVICES={os.environ.get('CUDA_VISIBLE_DEVICES', '(not set)')}")


def checked(device: torch.device) -> torch.device:
    """`device`, once a kernel has run on it: a build of torch may have none for this GPU."""
    require_cuda()
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        if lacked_memory(error):
            raise
        raise _unusable(str(error)) from error
    return device


def _unusable(cause: str) -> GpuUnusable:
    return GpuUnusable(
        f"{socket.gethostname()} has a GPU that torch cannot use: {' '.join(cause.split())[:500].rstrip('.')}. "
        "gpus=0 trains on the cores alone."
    )


def have_bf16() -> bool:
    """In hardware. Older GPUs emulate it, more slowly than they do fp32."""
    found = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    return bool(found) and all(torch.cuda.get_device_capability(each)[0] >= 8 for each in found)


def named_for_bf16(nodes: Sequence[Mapping[str, float]]) -> bool:
    """The same for Ray's nodes, which need not be running. A GPU of no known name is taken to lack it."""
    with_gpus = [node for node in nodes if node.get("GPU")]
    return bool(with_gpus) and all(any(map(WITH_BF16.match, node)) for node in with_gpus)


def lacked_memory(error: BaseException) -> bool:
    """CUDA and its libraries allocate outside torch, and have only a message."""
    return is_out_of_memory(error) or bool(re.search(r"CUDA error: out of memory|_ALLOC(ATION)?_FAILED", str(error)))


def spoils_the_process(error: BaseException) -> bool:
    """After an error of CUDA's own, every later use of the GPU in this process may fail."""
    return "CUDA error" in str(error)


def peak_share() -> float | None:
    """The most of its GPU's memory that this process has held since `release`; None if it has held none."""
    if not torch.cuda.is_initialized() or not (held := torch.cuda.max_memory_reserved()):
        return None
    return (held + CONTEXT_BYTES) / torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory


def release() -> None:
    """Between two jobs of one process: leave the memory to those that share the GPU."""
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
