"""A stand-in for a GPU, on which any machine can count a model's waits and find tensors on the wrong device.

Its tensors say that they are on torch's `meta` device, and compute on the CPU. It follows CUDA's rules for mixing
devices, and notes each operation for which CUDA makes the host wait. It cannot see a wait inside a library's kernel.
"""

import sys
from collections.abc import Iterator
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
READING = {"_local_scalar_dense", "equal", "allclose"}
SELECTING = {"nonzero", "masked_select", "masked_scatter_backward"}
SIZED_BY_VALUES = SELECTING | {"_unique2", "unique_dim", "unique_consecutive", "bincount"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


class _Placed(Tensor):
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
    def __init__(self) -> None:
        super().__init__()
        self.waits: list[str] = []

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        placed, target = any(isinstance(each, _Placed) for each in tensors), kwargs.get("device")
        if not placed and target != DEVICE:
            return operation(*args, **kwargs)
        if _waits(name, args, kwargs):
            self.waits.append(f"{name} at {_caller()}")
        crossing = args[1] if name in INDEXING else args[:2] if name == "copy_" else ()
        strays = [each for each in tensors if not isinstance(each, _Placed) and each.dim()]
        if placed and any(all(each is not other for other in crossing) for each in strays):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name} at {_caller()}")
        if name == "nonzero_static" and int(args[0].held.sum()) != kwargs["size"]:
            raise RuntimeError(f"{int(args[0].held.sum())} cells are true, not {kwargs['size']}, at {_caller()}")
        held, options = tree_map_only(_Placed, lambda each: each.held, (args, kwargs))
        result = operation(*held, **options | ({"device": torch.device("cpu")} if target else {}))
        if operation._schema.is_mutable and isinstance(result, Tensor):
            args = kwargs.get("out", args[0])
            if isinstance(args, _Placed) and (args.shape, args.stride()) != (result.shape, result.stride()):
                with torch._C._DisableTorchDispatch():  # as after `squeeze_`
                    args.as_strided_(result.shape, result.stride(), result.storage_offset())
            return args
        return result if target and target != DEVICE else tree_map_only(Tensor, _Placed, result)


def _waits(name: str, args: Any, kwargs: dict[str, Any]) -> bool:
    if name in INDEXING:
        return any(each.dtype == torch.bool or not isinstance(each, _Placed) for each in args[1] if each is not None)
    if name == "_to_copy" and kwargs.get("device") not in (None, args[0].device):
        return isinstance(args[0], _Placed) or not kwargs.get("non_blocking")
    if name == "copy_" and args[0].device != args[1].device:
        return isinstance(args[1], _Placed) or not (args[2:] and args[2])
    return name in READING | SIZED_BY_VALUES or (name == "repeat_interleave" and kwargs.get("output_size") is None)


def _caller() -> str:
    frame, own = sys._getframe(), (__file__, str(Path(torch.__file__).parent))
    while frame.f_back and frame.f_code.co_filename.startswith(own):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


class _Literals(TorchFunctionMode):
    """torch makes tensors of lists and arrays below the dispatcher, where `meta` would lose their values."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and torch.device(kwargs.get("device") or "cpu") == DEVICE:
            return function(*args, **kwargs | {"device": None}).to(DEVICE)
        if function is Tensor.new_tensor and isinstance(args[0], _Placed):
            return torch.tensor(args[1], **{"dtype": args[0].dtype} | kwargs).to(DEVICE)
        if function in (Tensor.__getitem__, Tensor.__setitem__) and isinstance(args[0], _Placed):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.as_tensor(each) if isinstance(each, list | np.ndarray) else each for each in index)
            if args[2:] and not isinstance(args[2], Tensor):
                return function(args[0], index, args[0].new_full((), args[2]))
            return function(args[0], index, *args[2:])
        return function(*args, **kwargs)


@contextmanager
def stand_in_gpu() -> Iterator[list[str]]:
    """Within the block `DEVICE` acts as a GPU. Yields the list of waits so far, each with the line that caused it."""
    fusing = patch("torch.optim.optimizer._get_fused_kernels_supported_devices", return_value=["cpu", DEVICE.type])
    with fusing, _Literals(), _Operations() as operations:
        yield operations.waits
