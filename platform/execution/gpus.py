"""Inspect this machine's GPUs: whether torch can use them, and how much of one's memory a job has taken."""

import gc
import os
import re
import socket
from collections.abc import Mapping, Sequence

import torch

from cohlab.platform.execution import gpu_listing
from cohlab.platform.execution.gpu_listing import AMPERE_CAPABILITY
from cohlab.platform.store.failure import StorageFailed, is_out_of_memory
from cohlab.platform.store.gpu_access import may_use_gpus

CONTEXT_BYTES = 600 << 20  # allowed for a process's CUDA context, which torch's own count leaves out
WITH_BF16 = re.compile(r"accelerator_type:(A|B|GB|GH|H|L)\d")  # Ray's names of Ampere and its successors


class GpuUnusable(StorageFailed):
    """A GPU does not work. Every job would meet the same fault, so it ends the command, as a storage failure does."""


def count() -> int:
    """Return the number of GPUs. Those that only nvidia-smi sees count too, since Ray would hand them out."""
    return (torch.cuda.device_count() or gpu_listing.count()) if may_use_gpus() else 0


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
    """Return `device` after running a kernel on it, since a build of torch may have no kernels for this GPU."""
    require_cuda()
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        if lacked_memory(error):
            raise
        raise _unusable(str(error)) from error
    return device


def _unusable(cause: str) -> GpuUnusable:
    short_cause = " ".join(cause.split())[:500].rstrip(".")
    remedy = "Set gpus=0 to train on the CPU."
    if "no kernel image" in cause:
        remedy = f"This build of torch does not support it; docs/gpu.md names one for older GPUs. {remedy}"
    elif gpu_listing.any_is_exclusive():
        remedy = f"In exclusive-process mode it takes one process: end any other, and give no fraction of it. {remedy}"
    return GpuUnusable(f"{socket.gethostname()} has a GPU that torch cannot use: {short_cause}. {remedy}")


def have_bf16() -> bool:
    """Return whether there are GPUs, and all have bfloat16 in hardware. Older ones emulate it, slower than fp32."""
    indices = range(torch.cuda.device_count() if may_use_gpus() and torch.cuda.is_available() else 0)
    return bool(indices) and all(torch.cuda.get_device_capability(index)[0] >= AMPERE_CAPABILITY for index in indices)


def named_for_bf16(nodes: Sequence[Mapping[str, float]]) -> bool:
    """Tell from the names of the GPUs on Ray's nodes whether all have bfloat16. An unknown name counts as no."""
    with_gpus = [node for node in nodes if node.get("GPU")]
    return bool(with_gpus) and all(any(map(WITH_BF16.match, node)) for node in with_gpus)


def lacked_memory(error: BaseException) -> bool:
    """Return whether `error` means that memory ran out. CUDA's own libraries say so only in a message."""
    return is_out_of_memory(error) or bool(re.search(r"CUDA error: out of memory|_ALLOC(ATION)?_FAILED", str(error)))


def spoils_the_process(error: BaseException) -> bool:
    """Return whether `error` came from CUDA itself, after which any use of the GPU in this process may fail."""
    return "CUDA error" in str(error)


def peak_share() -> float | None:
    """Return the largest share of its GPU's memory that this process has held since `release`, or None if none."""
    held_bytes = torch.cuda.max_memory_reserved() if torch.cuda.is_initialized() else 0
    if not held_bytes:
        return None
    total_bytes = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
    return (held_bytes + CONTEXT_BYTES) / total_bytes


def release() -> None:
    """Free this process's cached GPU memory between two jobs, for the others that share the GPU."""
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
