"""Building blocks that several models share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from cohlab.models.parts.devices import on_host, recur, to_device, wide

GROUP_SIZE = 96  # sequences; smaller groups waste less on padding and more on calls
GPU_GROUP_SIZE = 2048  # there a call costs far more, and padding far less


def in_length_groups(lengths: Tensor) -> tuple[list[tuple[Tensor, int]], Tensor]:
    """Group sequences of like length, so that little padding is computed.

    Returns each group's members with its greatest length, and the index that puts the groups'
    concatenated results back in the first order.
    """
    known, size = on_host(lengths), GROUP_SIZE if lengths.is_cpu else GPU_GROUP_SIZE
    by_length, count = known.argsort(stable=True), min(16, -(-len(lengths) // size))
    longest = known[torch.stack([group[-1] for group in by_length.tensor_split(count)])].tolist()
    by_length = to_device(by_length, lengths.device)
    return list(zip(by_length.tensor_split(count), longest, strict=True)), by_length.argsort()


def take(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, with a backward pass that is much faster on CPUs."""
    return table.index_select(0, rows.flatten()).view(*rows.shape, *table.shape[1:])


class SequenceEncoder(nn.Module):
    """An LSTM that turns each of many sequences into one vector.

    Each direction is an LSTM of its own over right-padded input: packed sequences would miss
    torch's fused CPU kernel.
    """

    def __init__(self, input_size: int, cells: int, bidirectional: bool, pooling: str = "last") -> None:
        super().__init__()
        self.directions: Any = nn.ModuleList(nn.LSTM(input_size, cells) for _ in range(1 + bidirectional))
        self.size, self.pooling = cells * len(self.directions), pooling

    def forward(self, table: Tensor, rows: Tensor, lengths: Tensor) -> Tensor:
        """`rows` lays the sequences end to end, as rows of `table`. Returns [sequences, size]."""
        starts = lengths.cumsum(0) - lengths
        groups, restore = in_length_groups(lengths)
        summaries = []
        for backwards, lstm in enumerate(self.directions):
            steps = [self._steps(lengths[group], longest) for group, longest in groups]  # [time, members]
            read = [
                starts[group] + (lengths[group] - 1 - step if backwards else step)
                for (group, _), step in zip(groups, steps, strict=True)
            ]
            inputs = take(table, rows[torch.cat([each.flatten() for each in read])])
            pooled = [
                self._pool(recur(lstm, part.view(*step.shape, -1)), step)
                for step, part in zip(steps, inputs.split([step.numel() for step in steps]), strict=True)
            ]
            summaries.append(torch.cat(pooled))
        return take(torch.cat(summaries, dim=1), restore)

    @staticmethod
    def _steps(lengths: Tensor, longest: int) -> Tensor:
        return torch.arange(longest, device=lengths.device)[:, None].minimum(lengths - 1)

    def _pool(self, states: Tensor, steps: Tensor) -> Tensor:
        """[time, members, cells] to [members, cells]; `steps` repeats each member's last real step."""
        at = steps[-1:, :, None].expand(-1, -1, states.shape[2])
        if self.pooling == "max":
            padding = steps != torch.arange(len(steps), device=steps.device)[:, None]
            at = states.detach().masked_fill(padding[..., None], -torch.inf).max(0, keepdim=True).indices
        return states.gather(0, at)[0]


class _Numbers(nn.Module):
    """[..., 1] to [...], in full precision."""

    def forward(self, values: Tensor) -> Tensor:
        return wide(values.flatten(-2))


def head(size: int, layers: int, dropout: float, activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Sequential:
    """What follows the linear part of a first hidden layer: the rest of `layers` layers, then one number."""
    stack: list[nn.Module] = [activation()]
    for _ in range(layers - 1):
        stack += [nn.Linear(size, size), activation()]
    return nn.Sequential(*stack, nn.Dropout(dropout), nn.Linear(size, 1), _Numbers())
