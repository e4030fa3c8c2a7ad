"""The number formats of a training step. Weights, scoring and decoding are in fp32 whatever these are."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from cohlab.platform.config.training_settings import Precision


def autocast(device: torch.device, precision: Precision) -> AbstractContextManager[Any]:
    """Return the context for a forward pass. bf16 has the range of fp32, so gradients need no scaling."""
    return torch.autocast(device.type, torch.bfloat16) if precision == "bf16" else nullcontext()


@contextmanager
def tensor_float(device: torch.device) -> Iterator[None]:
    """Within the block, CUDA multiplies fp32 matrices in TF32."""
    if device.type != "cuda" or _user_has_chosen():
        yield
        return
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def _user_has_chosen() -> bool:
    try:
        return bool(torch.backends.cuda.matmul.allow_tf32)
    except RuntimeError:  # the caller has chosen through torch's newer `fp32_precision`
        return True
