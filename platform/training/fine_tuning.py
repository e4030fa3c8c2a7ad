"""Start a model from the weights of another, whose vocabulary is the first part of its own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from cohlab.models.base import GradientConfig, Model
from cohlab.models.errors import UserError

RATE_SHARE = 0.25  # of the learning rate from scratch, which would undo much of what the model has learnt
EPOCHS = 5
PATIENCE = 2


def fine_tuning_defaults(config: GradientConfig, was_fine_tuned: bool) -> GradientConfig:
    """Return a trained model's configuration with a lower learning rate, few epochs and early stopping.

    A model that was itself fine-tuned has the lower rate already.
    """
    rate = config.learning_rate if was_fine_tuned else config.learning_rate * RATE_SHARE
    lowest = GradientConfig.options()["learning_rate"].low
    return replace(config, learning_rate=max(rate, lowest or rate), epochs=EPOCHS, patience=PATIENCE)


@torch.no_grad()
def take_over(model: Model[Any], weights: Mapping[str, Tensor]) -> None:
    """Copy trained `weights` into the model. The rows of new words keep their initial values."""
    state = model.state_dict()
    for name in state.keys() | weights.keys():
        # Each field is checked alone before a job is made, so only a combination can fail here.
        if name not in state or name not in weights or not _fits_within(weights[name], state[name]):
            raise UserError(f"These fields together give {name} another shape than it has in the run of init=.")
        leading_part = tuple(slice(size) for size in weights[name].shape)
        state[name][leading_part] = weights[name]


def _fits_within(part: Tensor, whole: Tensor) -> bool:
    if part.dim() != whole.dim():
        return False
    return all(size <= whole_size for size, whole_size in zip(part.shape, whole.shape, strict=True))
