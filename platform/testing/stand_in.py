"""A stand-in for a GPU, on which any machine can count a model's waits and find tensors on the wrong device.

Its tensors say that they are on torch's `meta` device, and compute on the CPU. It follows CUDA's rules for mixing
devices, and notes each operation for which CUDA makes the host wait. It cannot see a wait inside a library's kernel.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")

# torch's operations, by why CUDA may make the host wait for them.
READING = {"_local_scalar_dense", "equal", "allclose"}  # they return a Python value
SELECTING = {"nonzero", "masked_select", "masked_scatter_backward"}
SIZED_BY_VALUES = SELECTING | {"_unique2", "unique_dim", "unique_consecutive", "bincount"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}  # by a mask, or by indices on the host


class _Placed(Tensor):
    """A tensor on the stand-in. Its values are `held` on the CPU."""

    held: Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls, held: Tensor) -> "_Placed":
        placed = Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        placed.held = held
        return placed

    @classmethod
    def __torch_dispatch__(cls, *arguments: Any, **named: Any) -> Any:
        raise RuntimeError("A tensor of the stand-in was used outside its block.")

    def tolist(self) -> Any:
        return self.cpu().tolist()

    def __repr__(self) -> str:  # type: ignore[override]
        return f"on the stand-in: {self.held!r}"


class _Operations(TorchDispatchMode):
    """Runs every torch operation on the held tensors, and lists those for which CUDA would wait."""

    def __init__(self) -> None:
        super().__init__()
        self.waits: list[str] = []

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        has_placed_input = any(isinstance(tensor, _Placed) for tensor in tensors)
        target = kwargs.get("device")
        if not has_placed_input and target != DEVICE:
            return operation(*args, **kwargs)

        if _waits(name, args, kwargs):
            self.waits.append(f"{name} at {_caller()}")
        if has_placed_input and _mixes_devices(name, args, tensors):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name} at {_caller()}")
        if name == "nonzero_static" and int(args[0].held.sum()) != kwargs["size"]:
            raise RuntimeError(f"{int(args[0].held.sum())} cells are true, not {kwargs['size']}, at {_caller()}")

        held_args, held_kwargs = tree_map_only(_Placed, lambda placed: placed.held, (args, kwargs))
        if target:
            held_kwargs["device"] = torch.device("cpu")
        result = operation(*held_args, **held_kwargs)

        if operation._schema.is_mutable and isinstance(result, Tensor):
            changed = kwargs.get("out", args[0])
            if isinstance(changed, _Placed) and (changed.shape, changed.stride()) != (result.shape, result.stride()):
                with torch._C._DisableTorchDispatch():  # as after `squeeze_`
                    changed.as_strided_(result.shape, result.stride(), result.storage_offset())
            return changed
        if target and target != DEVICE:
            return result
        return tree_map_only(Tensor, _Placed, result)


def _mixes_devices(name: str, args: Any, tensors: list[Tensor]) -> bool:
    """Return whether CUDA would refuse one of these tensors for being on the host. It accepts scalars and indices."""
    may_be_on_host: Sequence[Tensor | None] = ()
    if name in INDEXING:
        may_be_on_host = args[1]
    elif name == "copy_":
        may_be_on_host = args[:2]
    allowed = {id(tensor) for tensor in may_be_on_host}
    return any(not isinstance(tensor, _Placed) and tensor.dim() > 0 and id(tensor) not in allowed for tensor in tensors)


def _waits(name: str, args: Any, kwargs: dict[str, Any]) -> bool:
    """Return whether CUDA would make the host wait for this operation."""
    if name in INDEXING:
        indices = [index for index in args[1] if index is not None]
        return any(index.dtype == torch.bool or not isinstance(index, _Placed) for index in indices)
    # A copy to the host always waits. A copy from it does not if it is non-blocking.
    if name == "_to_copy" and kwargs.get("device") not in (None, args[0].device):
        return isinstance(args[0], _Placed) or not kwargs.get("non_blocking")
    if name == "copy_" and args[0].device != args[1].device:
        non_blocking = len(args) > 2 and args[2]
        return isinstance(args[1], _Placed) or not non_blocking
    if name == "repeat_interleave":
        return kwargs.get("output_size") is None
    return name in READING | SIZED_BY_VALUES


def _caller() -> str:
    """Return the file and line, outside torch and this module, that the running operation was called from."""
    skipped = (__file__, str(Path(torch.__file__).parent))
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(skipped):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


class _Literals(TorchFunctionMode):
    """Keeps the values of lists and arrays. torch converts them below the dispatcher, where `meta` would lose them."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and torch.device(kwargs.get("device") or "cpu") == DEVICE:
            return function(*args, **kwargs | {"device": None}).to(DEVICE)
        if function is Tensor.new_tensor and isinstance(args[0], _Placed):
            return torch.tensor(args[1], **{"dtype": args[0].dtype} | kwargs).to(DEVICE)
        if function in (Tensor.__getitem__, Tensor.__setitem__) and isinstance(args[0], _Placed):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.as_tensor(part) if isinstance(part, list | np.ndarray) else part for part in index)
            if len(args) > 2 and not isinstance(args[2], Tensor):  # a number is assigned
                return function(args[0], index, args[0].new_full((), args[2]))
            return function(args[0], index, *args[2:])
        return function(*args, **kwargs)


@contextmanager
def stand_in_gpu() -> Iterator[list[str]]:
    """Make `DEVICE` act as a GPU within the block. Yield the list of waits so far, each with its line."""
    fusing = patch("torch.optim.optimizer._get_fused_kernels_supported_devices", return_value=["cpu", DEVICE.type])
    with fusing, _Literals(), _Operations() as operations:
        yield operations.waits
