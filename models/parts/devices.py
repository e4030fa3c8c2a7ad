"""Move and select without waiting for a GPU, and keep what needs it in full precision. docs/gpu.md explains.

The host waits whenever it reads from a GPU: for `.item()` and `.tolist()`, and for `nonzero` and boolean indexing,
which must know their result's size. So sizes and indices are worked out on the host, and sent.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

_ORIGIN = "_cohlab_origin"  # the attribute in which a tensor on a device remembers its source on the host


def best_device(allow_gpu: bool) -> torch.device:
    """Return the GPU if a kernel runs on it, and otherwise the CPU. A build of torch may have none for an old GPU."""
    if not allow_gpu or not torch.cuda.is_available():
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        logging.getLogger("cohlab").warning(f"Running on the CPU, since torch cannot use the GPU: {cause}")
        return torch.device("cpu")
    return torch.device("cuda")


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


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the random numbers of the host and of `device` for the block, and restore them afterwards.

    `torch.manual_seed` would seed every GPU for good, even where the caller starts CUDA only later.
    """
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def using_tf32(allowed: bool) -> Iterator[None]:
    """Set for the block whether CUDA may round the factors of an fp32 product to TF32. By default cuDNN does.

    A caller's choice through torch's newer `fp32_precision` stays, since these switches then cannot be read.
    """
    cudnn = torch.backends.cudnn
    with ExitStack() as stack:
        with suppress(RuntimeError):
            if (matmul := torch.get_float32_matmul_precision()) != (wanted := "high" if allowed else "highest"):
                torch.set_float32_matmul_precision(wanted)
                stack.callback(torch.set_float32_matmul_precision, matmul)
        with suppress(RuntimeError):
            if cudnn.allow_tf32 != allowed:
                cudnn.allow_tf32 = allowed
                stack.callback(setattr, cudnn, "allow_tf32", not allowed)
        yield


@contextmanager
def scoring() -> Iterator[None]:
    """Within the block a model computes in full fp32, and keeps no gradients."""
    with torch.no_grad(), using_tf32(False):
        yield


def recur(network: nn.RNNBase, inputs: Tensor) -> Tensor:
    """Return a recurrent network's states, outside autocast, whose rounding would carry from step to step."""
    kind = inputs.device.type
    if not (torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)):
        return network(inputs)[0]
    with torch.autocast(kind, enabled=False):
        return network(wide(inputs))[0]
