"""A Hugging Face encoder that reads all the sentences of a document as one sequence.

Each sentence keeps its own first marker and counts its positions from zero, so the order in which they came has no
effect. Positions then no longer say which pieces form a sentence. So each head learns a bias for looking at other
sentences, which starts low: at first the network reads much as it was pretrained to.
"""

from collections.abc import Callable, Iterator, Sequence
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
FIRST_BIAS = -3.0  # on attention to other sentences, before training
ATTENTION = "cohlab_together"  # the name under which the library knows `_attend`


class Group(NamedTuple):
    """G sequences, padded to L pieces."""

    rows: Tensor  # [G, L] index into the batch's pieces
    apart: Tensor  # [G, 1, L, L] 1 for pieces of different sentences
    padding: Tensor  # [G, 1, 1, L] -inf for padding


class Layout(NamedTuple):
    """How a batch's pieces form sequences. The network hands it on to `_attend` in every layer."""

    groups: list[Group]
    restore: Tensor  # for each piece, its place among the groups' rows
    biases: Iterator[Tensor]  # [heads] for each layer in turn


def _attend(module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any) -> tuple[Tensor, None]:
    """Compute attention within each sequence of the layout, in place of the library's own.

    The rest of the network gets the batch as one sequence [1, heads, pieces, size], so it computes no padding.
    """
    layout: Layout = options["layout"]
    bias = next(layout.biases)[:, None, None]  # [heads, 1, 1]
    pieces = torch.stack([query[0], key[0], value[0]]).permute(2, 0, 1, 3)  # [pieces, 3, heads, size]
    gathered = take(pieces, torch.cat([group.rows.flatten() for group in layout.groups]))
    pieces_by_group = gathered.split([group.rows.numel() for group in layout.groups])
    outputs = []
    for group, group_pieces in zip(layout.groups, pieces_by_group, strict=True):
        queries, keys, values = group_pieces.unflatten(0, group.rows.shape).permute(2, 0, 3, 1, 4)
        added = (group.apart * bias + group.padding).to(queries.dtype)  # [G, heads, L, L]
        attended = functional.scaled_dot_product_attention(queries, keys, values, added, scale=options.get("scaling"))
        outputs.append(attended.transpose(1, 2).flatten(0, 1))  # [G * L, heads, size]
    return take(torch.cat(outputs), layout.restore)[None], None


def use_attention(network: Any, attend: Callable[..., Any]) -> None:
    """Have every layer of a network of the library's call `attend`."""
    from transformers import AttentionInterface

    AttentionInterface.register(ATTENTION, attend)
    network.set_attn_implementation(ATTENTION)


def sequences(pieces: Sequence[list[int]], sizes: Sequence[int]) -> Iterator[list[int]]:
    """Yield the sentences of each sequence. Their pieces decide which go together, not their order of arrival."""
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
    """Encodes a sentence as its first marker's last hidden state, joined with the mean of its pieces'."""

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
        use_attention(self.network, _attend)
        padding = getattr(getattr(self.network, "embeddings", None), "padding_idx", None)
        self.first_position = 0 if padding is None else padding + 1  # RoBERTa counts on from its padding's id
        self.across = nn.Parameter(torch.full((config.num_hidden_layers, config.num_attention_heads), FIRST_BIAS))
        self.size = 2 * config.hidden_size

    def forward(self, batch: Batch) -> Tensor:
        send = partial(to_device, device=batch.device)
        pieces = pieces_of(self.tokenizer, batch.text)
        lengths = np.array([len(ids) for ids in pieces])  # [S]
        starts = np.cumsum(lengths) - lengths
        sentence = np.repeat(np.arange(len(pieces)), lengths)  # [pieces] index into S

        sequence_rows = []  # each sequence's pieces
        for members in sequences(pieces, on_host(batch.sizes).tolist()):
            sequence_rows.append(np.concatenate([starts[member] + np.arange(lengths[member]) for member in members]))
        groups, all_rows = [], []
        for rows in _padded(sequence_rows):
            sentence_of_piece = send(sentence[rows])[:, None]  # [G, 1, L]
            apart = (sentence_of_piece[..., None] != sentence_of_piece[..., None, :]).float()
            padding = send(np.where(rows < 0, -np.inf, 0).astype(np.float32))[:, None, None]
            groups.append(Group(send(rows.clip(0)), apart, padding))
            all_rows.append(rows.ravel())
        restore = np.argsort(np.concatenate(all_rows))[-len(sentence) :]  # the padding sorts first, and is dropped

        positions = np.arange(len(sentence)) - starts[sentence] + self.first_position
        output = self.network(
            input_ids=send(np.concatenate(pieces))[None],
            position_ids=send(positions)[None],
            layout=Layout(groups, send(restore), iter(self.across)),
        )
        states = wide(output.last_hidden_state[0])  # [pieces, F / 2]
        sums = states.new_zeros(len(pieces), states.shape[1]).index_add(0, send(sentence), states)
        return torch.cat([take(states, send(starts)), sums / send(lengths)[:, None]], dim=1)


def _padded(sequence_rows: list[Any]) -> Iterator[Any]:
    """Yield sequences of like length as the rows of a matrix, filled up with -1."""
    remaining = sorted(sequence_rows, key=len)
    while remaining:
        count = sum(len(rows) <= PADDING * len(remaining[0]) for rows in remaining)
        group, remaining = remaining[:count], remaining[count:]
        longest = len(group[-1])
        yield np.stack([np.pad(rows, (0, longest - len(rows)), constant_values=-1) for rows in group])
