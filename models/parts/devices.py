"""Move and select without waiting for a GPU, and keep what needs it in full precision. docs/gpu.md explains.

The host waits whenever it reads from a GPU: for `.item()` and `.tolist()`, and for `nonzero` and boolean indexing,
which must know their result's size. So sizes and indices are worked out on the host, and sent.
"""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

_ORIGIN = "_cohlab_origin"


def to_device(values: Tensor | NDArray[Any], device: torch.device) -> Tensor:
    """A copy that does not block, and that remembers its `values` for `on_host`. Do not change them afterwards."""
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(values)
    if not tensor.is_cpu or (device := torch.device(device)).type == "cpu":
        return tensor.to(device)
    sent = (tensor.contiguous().pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)
    setattr(sent, _ORIGIN, (tensor, _version(sent)))
    return sent


def on_host(tensor: Tensor) -> Tensor:
    """`tensor.cpu()`, which needs no wait if the tensor is as `to_device` gave it."""
    origin, version = getattr(tensor, _ORIGIN, (None, None))
    return origin if origin is not None and version == _version(tensor) else tensor.cpu()


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def cells_of(mask: Tensor, device: torch.device) -> tuple[Tensor, ...]:
    """`mask.nonzero(as_tuple=True)` on `device`, for a mask that the host knows."""
    return to_device(on_host(mask).nonzero(), device).unbind(1)


def counted_cells(mask: Tensor, count: int) -> tuple[Tensor, ...]:
    """`mask.nonzero(as_tuple=True)`, for a mask of which the host knows only that exactly `count` cells are true."""
    return (mask.nonzero() if mask.is_cpu else torch.nonzero_static(mask.contiguous(), size=count)).unbind(1)


def wide(tensor: Tensor) -> Tensor:
    """In at least single precision, as the input of a loss, a softmax or a long sum should be."""
    return tensor.float() if tensor.dtype in (torch.bfloat16, torch.float16) else tensor


def recur(network: nn.RNNBase, inputs: Tensor) -> Tensor:
    """The states of a recurrent network, outside autocast: a rounding error would be carried from step to step."""
    kind = inputs.device.type
    if not (torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)):
        return network(inputs)[0]
    with torch.autocast(kind, enabled=False):
        return network(wide(inputs))[0]
