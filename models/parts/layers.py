"""Building blocks that several models share."""

from collections.abc import Callable
from math import ceil
from typing import Any

import torch
from torch import Tensor, nn

from cohlab.models.parts.devices import on_host, recur, to_device, wide

GROUP_SIZE = 96  # sequences; smaller groups waste less on padding and more on calls
GPU_GROUP_SIZE = 2048  # there a call costs far more, and padding far less
MOST_GROUPS = 16


def in_length_groups(lengths: Tensor) -> tuple[list[tuple[Tensor, int]], Tensor]:
    """Group sequences of like length, so that little padding is computed.

    Returns each group's members with its greatest length, and the index that puts the groups'
    concatenated results back in the first order.
    """
    group_size = GROUP_SIZE if lengths.is_cpu else GPU_GROUP_SIZE
    group_count = min(MOST_GROUPS, ceil(len(lengths) / group_size))
    host_lengths = on_host(lengths)
    by_length = host_lengths.argsort(stable=True)
    last_members = torch.stack([group[-1] for group in by_length.tensor_split(group_count)])
    longest = host_lengths[last_members].tolist()
    by_length = to_device(by_length, lengths.device)
    return list(zip(by_length.tensor_split(group_count), longest, strict=True)), by_length.argsort()


def take(table: Tensor, rows: Tensor) -> Tensor:
    """Return `table[rows]`, with a backward pass that is much faster on CPUs."""
    return table.index_select(0, rows.flatten()).view(*rows.shape, *table.shape[1:])


class SequenceEncoder(nn.Module):
    """An LSTM that turns each of many sequences into one vector.

    Each direction is an LSTM of its own over right-padded input: packed sequences would miss
    torch's fused CPU kernel.
    """

    def __init__(self, input_size: int, cells: int, bidirectional: bool, pooling: str = "last") -> None:
        super().__init__()
        self.directions: Any = nn.ModuleList(nn.LSTM(input_size, cells) for _ in range(2 if bidirectional else 1))
        self.size, self.pooling = cells * len(self.directions), pooling

    def forward(self, table: Tensor, rows: Tensor, lengths: Tensor) -> Tensor:
        """Return [sequences, size]. `rows` lays the sequences of these `lengths` end to end, as rows of `table`."""
        starts = lengths.cumsum(0) - lengths
        groups, restore = in_length_groups(lengths)
        steps_by_group = [self._steps(lengths[group], longest) for group, longest in groups]
        summaries = []
        for backwards, lstm in enumerate(self.directions):
            indices = []  # into `rows`
            for (group, _), steps in zip(groups, steps_by_group, strict=True):
                offsets = lengths[group] - 1 - steps if backwards else steps
                indices.append((starts[group] + offsets).flatten())
            inputs = take(table, rows[torch.cat(indices)])  # one look-up for all groups
            inputs_by_group = inputs.split([steps.numel() for steps in steps_by_group])
            pooled = []
            for steps, group_inputs in zip(steps_by_group, inputs_by_group, strict=True):
                states = recur(lstm, group_inputs.view(*steps.shape, -1))  # [time, members, cells]
                pooled.append(self._pool(states, steps))
            summaries.append(torch.cat(pooled))
        return take(torch.cat(summaries, dim=1), restore)

    @staticmethod
    def _steps(lengths: Tensor, longest: int) -> Tensor:
        """Return [time, members] the step that is read at each time. A short sequence repeats its last."""
        return torch.arange(longest, device=lengths.device)[:, None].minimum(lengths - 1)

    def _pool(self, states: Tensor, steps: Tensor) -> Tensor:
        """Sum up `states` [time, members, cells] as [members, cells], by the last or the greatest real state."""
        if self.pooling == "max":
            padding = steps != torch.arange(len(steps), device=steps.device)[:, None]
            time = states.detach().masked_fill(padding[..., None], -torch.inf).max(0, keepdim=True).indices
        else:
            time = steps[-1:, :, None].expand(-1, -1, states.shape[2])
        return states.gather(0, time)[0]


class _Numbers(nn.Module):
    """Turns [..., 1] into [...], in full precision."""

    def forward(self, values: Tensor) -> Tensor:
        return wide(values.flatten(-2))


def head(size: int, layers: int, dropout: float, activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Sequential:
    """Return the rest of a network of `layers` hidden layers, from the first activation to one output number.

    The caller applies the first linear layer, which can often be computed for each sentence rather than each pair.
    """
    stack: list[nn.Module] = [activation()]
    for _ in range(layers - 1):
        stack += [nn.Linear(size, size), activation()]
    return nn.Sequential(*stack, nn.Dropout(dropout), nn.Linear(size, 1), _Numbers())
