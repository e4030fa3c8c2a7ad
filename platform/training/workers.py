"""The processes that train one model together. Alone, every operation here is the identity."""

from dataclasses import dataclass, field
from inspect import signature
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

T = TypeVar("T")


@dataclass(frozen=True)
class WorkerGroup:
    """This process's place among the `count` that train a model."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    count: int = 1
    gpu_share: float = 1  # of its GPU, if `device` is one

    @property
    def cores(self) -> int:
        """The cores that the workers have in all."""
        return self.count * torch.get_num_threads()

    @property
    def gpus(self) -> float:
        """The GPUs that the workers have in all."""
        return self.count * self.gpu_share if self.device.type == "cuda" else 0

    def wrap(self, model: nn.Module) -> nn.Module:
        """Return the model, wrapped so that the workers' gradients are averaged."""
        if self.count == 1:
            return model
        # Frozen word vectors are a buffer, which DDP would otherwise send at every step. torch has renamed the option.
        has_new_name = "forward_sync_buffers" in signature(DistributedDataParallel).parameters
        option: dict[str, Any] = {"forward_sync_buffers" if has_new_name else "broadcast_buffers": False}
        return DistributedDataParallel(model, find_unused_parameters=True, **option)

    def sum(self, value: Tensor) -> Tensor:
        """Return the sum of every worker's `value`."""
        if self.count > 1:
            value = value.clone()
            distributed.all_reduce(value)
        return value

    def gather(self, value: T) -> list[T]:
        """Return every worker's `value`, by rank."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values
