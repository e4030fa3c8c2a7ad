"""The number formats of a training step. Weights, scoring and decoding are in fp32 whatever these are."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from cohlab.models.parts.devices import using_tf32
from cohlab.platform.config.training_settings import Precision


def autocast(device: torch.device, precision: Precision) -> AbstractContextManager[Any]:
    """Return the context for a forward pass. bf16 has the range of fp32, so gradients need no scaling."""
    return torch.autocast(device.type, torch.bfloat16) if precision == "bf16" else nullcontext()


def products(device: torch.device, precision: Precision) -> AbstractContextManager[None]:
    """Return the context for both passes. Under bf16, CUDA multiplies in TF32 what autocast leaves in fp32."""
    return using_tf32(device.type == "cuda" and precision == "bf16")
