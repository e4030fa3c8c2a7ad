"""A Hugging Face encoder that reads all the sentences of a document as one sequence.

Each sentence keeps its own first marker and counts its positions from zero, so the order in which they came has no
effect. Positions then no longer say which pieces form a sentence. So each head learns a bias for looking at other
sentences, which starts low: at first the network reads much as it was pretrained to.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cohlab.models.batch import Batch
from cohlab.models.errors import UserError
from cohlab.models.parts import hub
from cohlab.models.parts.devices import on_host, to_device, wide
from cohlab.models.parts.encoders import Encoder
from cohlab.models.parts.layers import take
from cohlab.models.parts.pretrained import pieces_of

MOST_TOGETHER = 1024  # pieces; a longer document is read in several such sequences
PADDING = 1.2  # a group's longest sequence over its shortest
FIRST_BIAS = -3.0
ATTENTION = "cohlab_together"


class Group(NamedTuple):
    """G sequences, padded to L pieces."""

    rows: Tensor  # [G, L] index into the batch's pieces
    apart: Tensor  # [G, 1, L, L] 1 for pieces of different sentences
    padding: Tensor  # [G, 1, 1, L] -inf for padding


class Layout(NamedTuple):
    groups: list[Group]
    restore: Tensor  # for each piece, its place among the groups' rows
    biases: Iterator[Tensor]  # [heads] for each layer in turn


def _attend(module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any) -> tuple[Tensor, None]:
    """The rest of the network gets the batch as one sequence [1, heads, pieces, size], so it computes no padding."""
    layout, parts = options["layout"], []
    bias, pieces = next(layout.biases)[:, None, None], torch.stack([query[0], key[0], value[0]]).permute(2, 0, 1, 3)
    gathered = take(pieces, torch.cat([each.rows.flatten() for each in layout.groups]))
    for group, own in zip(layout.groups, gathered.split([each.rows.numel() for each in layout.groups]), strict=True):
        q, k, v = own.unflatten(0, group.rows.shape).permute(2, 0, 3, 1, 4)
        added = (group.apart * bias + group.padding).to(q.dtype)
        attended = functional.scaled_dot_product_attention(q, k, v, added, scale=options.get("scaling"))
        parts.append(attended.transpose(1, 2).flatten(0, 1))
    return take(torch.cat(parts), layout.restore)[None], None


def sequences(pieces: Sequence[list[int]], sizes: Sequence[int]) -> Iterator[list[int]]:
    """The sentences of each sequence. Their own pieces decide which go together, not their order of arrival."""
    start = 0
    for size in sizes:
        current: list[int] = []
        length = 0
        for sentence in sorted(range(start, start + size), key=pieces.__getitem__):
            if length + len(pieces[sentence]) > MOST_TOGETHER:
                yield current
                current, length = [], 0
            current.append(sentence)
            length += len(pieces[sentence])
        yield current
        start += size


class Together(Encoder):
    """The last hidden state of a sentence's marker, joined with the mean of its pieces'."""

    alone = False

    def __init__(self, name: str) -> None:
        super().__init__()
        self.tokenizer, self.network = hub.load(name)
        config = self.network.config
        takes_positions = "position_ids" in signature(self.network.forward).parameters
        if not (takes_positions and self.network.is_backend_compatible()) or hub.is_causal(self.network):
            raise UserError(
                f"model.together=true needs an encoder like BERT, RoBERTa or ELECTRA; {name} is a {config.model_type}."
            )
        from transformers import AttentionInterface

        AttentionInterface.register(ATTENTION, _attend)
        self.network.set_attn_implementation(ATTENTION)
        padding = getattr(getattr(self.network, "embeddings", None), "padding_idx", None)
        self.first_position = 0 if padding is None else padding + 1  # RoBERTa counts on from its padding's id
        self.across = nn.Parameter(torch.full((config.num_hidden_layers, config.num_attention_heads), FIRST_BIAS))
        self.size = 2 * config.hidden_size

    def forward(self, batch: Batch) -> Tensor:
        pieces, tensor = pieces_of(self.tokenizer, batch.text), partial(to_device, device=batch.device)
        lengths = np.array([len(each) for each in pieces])
        starts, sentence = np.cumsum(lengths) - lengths, np.repeat(np.arange(len(pieces)), lengths)
        lines = [
            np.concatenate([starts[each] + np.arange(lengths[each]) for each in line])
            for line in sequences(pieces, on_host(batch.sizes).tolist())
        ]
        groups, flat = [], []
        for rows in _padded(lines):
            of = tensor(sentence[rows])[:, None]
            padding = tensor(np.where(rows < 0, -np.inf, 0).astype(np.float32))[:, None, None]
            groups.append(Group(tensor(rows.clip(0)), (of[..., None] != of[..., None, :]).float(), padding))
            flat.append(rows.ravel())
        restore = np.argsort(np.concatenate(flat))[-len(sentence) :]
        output = self.network(
            input_ids=tensor(np.concatenate(pieces))[None],
            position_ids=tensor(np.arange(len(sentence)) - starts[sentence] + self.first_position)[None],
            layout=Layout(groups, tensor(restore), iter(self.across)),
        )
        states = wide(output.last_hidden_state[0])
        sums = states.new_zeros(len(pieces), states.shape[1]).index_add(0, tensor(sentence), states)
        return torch.cat([take(states, tensor(starts)), sums / tensor(lengths)[:, None]], dim=1)


def _padded(lines: list[Any]) -> Iterator[Any]:
    """Lines of like length as the rows of a matrix, filled up with -1."""
    lines = sorted(lines, key=len)
    while lines:
        count = sum(len(each) <= PADDING * len(lines[0]) for each in lines)
        some, lines = lines[:count], lines[count:]
        yield np.stack([np.pad(each, (0, len(some[-1]) - len(each)), constant_values=-1) for each in some])
