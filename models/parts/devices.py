"""Move and select without waiting for a GPU, and keep what needs it in full precision. docs/gpu.md explains.

The host waits whenever it reads from a GPU: for `.item()` and `.tolist()`, and for `nonzero` and boolean indexing,
which must know their result's size. So sizes and indices are worked out on the host, and sent.
"""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

_ORIGIN = "_cohlab_origin"  # the attribute in which a tensor on a device remembers its source on the host


def to_device(values: Tensor | NDArray[Any], device: torch.device) -> Tensor:
    """Copy `values` to `device` without blocking. `on_host` gives them back, so do not change them afterwards."""
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(values)
    device = torch.device(device)
    if not tensor.is_cpu or device.type == "cpu":
        return tensor.to(device)
    source = tensor.contiguous().pin_memory() if device.type == "cuda" else tensor
    sent = source.to(device, non_blocking=True)
    setattr(sent, _ORIGIN, (tensor, _version(sent)))
    return sent


def on_host(tensor: Tensor) -> Tensor:
    """Return `tensor.cpu()`, with no wait if the tensor is still as `to_device` gave it."""
    origin, version = getattr(tensor, _ORIGIN, (None, None))
    return origin if origin is not None and version == _version(tensor) else tensor.cpu()


def _version(tensor: Tensor) -> int:
    """Return torch's count of the tensor's changes in place."""
    return 0 if tensor.is_inference() else tensor._version


def cells_of(mask: Tensor, device: torch.device) -> tuple[Tensor, ...]:
    """Return `mask.nonzero(as_tuple=True)` on `device`, for a mask that the host knows."""
    return to_device(on_host(mask).nonzero(), device).unbind(1)


def counted_cells(mask: Tensor, count: int) -> tuple[Tensor, ...]:
    """Return `mask.nonzero(as_tuple=True)`, when the host knows only that exactly `count` cells are true."""
    return (mask.nonzero() if mask.is_cpu else torch.nonzero_static(mask.contiguous(), size=count)).unbind(1)


def wide(tensor: Tensor) -> Tensor:
    """Return the tensor in at least single precision, as the input of a loss, softmax or long sum should be."""
    return tensor.float() if tensor.dtype in (torch.bfloat16, torch.float16) else tensor


def recur(network: nn.RNNBase, inputs: Tensor) -> Tensor:
    """Return a recurrent network's states, outside autocast, whose rounding would carry from step to step."""
    kind = inputs.device.type
    if not (torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)):
        return network(inputs)[0]
    with torch.autocast(kind, enabled=False):
        return network(wide(inputs))[0]
