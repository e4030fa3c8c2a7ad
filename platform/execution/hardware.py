"""Describe the machines that this command trains on, for a paper's appendix."""

import platform
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from cohlab.platform.execution.machine import cores, on_cluster
from cohlab.platform.execution.session import ray_session
from cohlab.platform.store.gpu_access import may_use_gpus

GIB = 1 << 30


def hardware() -> list[str]:
    """Return a line for each kind of machine: this one, or those that the cluster is running now."""
    return _cluster_nodes() if on_cluster() else [_this_machine()]


def _this_machine() -> str:
    parts = [f"{cores()} cores of {_processor()}", f"{psutil.virtual_memory().total / GIB:.0f} GiB of memory"]
    if may_use_gpus() and torch.cuda.is_available():
        gpus = Counter(torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count()))
        parts += [f"{count} x {name}" for name, count in gpus.items()]
    return ", ".join(parts)


def _processor() -> str:
    with suppress(OSError):  # only Linux has this file
        if match := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text("utf-8"), re.MULTILINE):
            return match[1]
    return platform.processor() or platform.machine()


def _cluster_nodes() -> list[str]:
    from cohlab.platform.execution import nodes  # which imports Ray

    with ray_session():
        running = nodes.running()
    kinds: Counter[str] = Counter()
    for resources in running:
        kind = f"{resources.get('CPU', 0):g} cores"
        if gpus := resources.get("GPU"):
            names = [key.partition(":")[2] for key in resources if key.startswith("accelerator_type:")]
            kind += f", {gpus:g} x {names[0] if names else 'GPU'}"
        kinds[kind] += 1
    return [f"{count} x a node with {kind}" for kind, count in kinds.items()]
