"""Tell from the environment whether this process may use the machine's GPUs."""

import os
import sys


def may_use_gpus() -> bool:
    """Return whether any GPUs that this machine has are for cohlab. Apple's is not, though Ray would count it."""
    all_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles")
    return sys.platform != "darwin" and not all_hidden and not _slurm_gave_none()


def _slurm_gave_none() -> bool:
    """Return whether this is a Slurm job without GPUs. Slurm then unsets the variable that would hide the node's."""
    names = os.environ.keys()
    return "SLURMD_NODENAME" in names and names.isdisjoint(("CUDA_VISIBLE_DEVICES", "SLURM_GPUS_ON_NODE"))
