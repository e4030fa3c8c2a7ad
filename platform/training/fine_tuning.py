"""Start a model from the weights of another, whose vocabulary is the first part of its own."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from cohlab.models.base import Model
from cohlab.models.errors import UserError


@torch.no_grad()
def take_over(model: Model[Any], weights: Mapping[str, Tensor]) -> None:
    """The rows of new words keep their first values. Shapes are checked by field before a job is made."""
    own = model.state_dict()
    for name in own.keys() | weights.keys():
        if name not in own or name not in weights or not _is_part(weights[name], own[name]):
            raise UserError(f"These fields together give {name} another shape than it has in the run of init=.")
        own[name][tuple(map(slice, weights[name].shape))] = weights[name]


def _is_part(part: Tensor, whole: Tensor) -> bool:
    return part.dim() == whole.dim() and all(a <= b for a, b in zip(part.shape, whole.shape, strict=True))
