"""Attention over the set of sentences, then a pointer that picks them one by one.

It is trained on two losses at once: the likelihood of the whole order under the pointer, which is listwise,
and that of each pair's precedence. The beam search adds up the same two.
"""

from dataclasses import dataclass
from functools import partial
from math import log
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from cohlab.models.base import Lexicon, Loss
from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.parts.decoders import Beams, Extend, SearchConfig, search
from cohlab.models.parts.devices import counted_cells, on_host
from cohlab.models.parts.layers import head, take
from cohlab.models.parts.pairs import Pairs
from cohlab.models.parts.sets import Reading, SetConfig, SetModel, log_precedence, sum_in_order

POOLED = 8  # numbers for each pair that the pointer sums over the free sentences, and over the placed
CELLS = 1 << 19  # (order, step, candidate) triples scored at once; bounds the memory


@dataclass(frozen=True, kw_only=True)
class TransformerConfig(SetConfig, SearchConfig):
    head: Literal["pointer", "pairwise"] = option("pointer", "both losses, or that of the pairs alone")
    pair_weight: float = option(2.0, "weight of the pairs beside the pointer in decoding", low=0, decoding=True)
    epochs: int = 12
    patience: int = 0


class Cues(NamedTuple):
    """The terms of the pointer's first layer, which are the same for every order."""

    pairs: Pairs
    own: Tensor  # [S, H] for a candidate
    after: Tensor  # [2Q + 1, H] for it with the last sentence placed; with the one before; zeros for none
    pooled: Tensor  # [D, N, N, 2, POOLED] for it with a free sentence, and with a placed one


class Pointer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        size = config.pair_size
        self.own = nn.Linear(config.hidden_size, size)
        self.after, self.pooled = nn.Linear(size, 2 * size), nn.Linear(size, 2 * POOLED)
        self.state = nn.Linear(2 * POOLED + 3, size, bias=False)
        self.head = head(size, 2, config.dropout)
        self.head[-2].register_parameter("bias", None)  # the softmax would cancel it

    def cues(self, reading: Reading) -> Cues:
        after = self.after(reading.relations).chunk(2, dim=1)
        pooled = reading.pairs.by_document(self.pooled(reading.relations).sigmoid()).unflatten(3, (2, POOLED))
        return Cues(reading.pairs, self.own(reading.sentences), torch.cat([*after, after[0][:1] * 0]), pooled)

    def forward(
        self, batch: Batch, cues: Cues, documents: Tensor, last: Tensor, free: Tensor, cells: tuple[Tensor, ...] = ()
    ) -> Tensor:
        """[G, K, n] the log-probability of each `free` [G, K, n] sentence to come next; meaningless for the others.

        `last` [G, K, 2] holds the last two sentences placed, the latest first, and -1 where there is none.
        A caller that has the true `cells` of `free` may pass them.
        """
        size, count = free.shape[2], len(cues.pairs.first)
        group, beam, within = cells = cells or free.nonzero(as_tuple=True)
        start = batch.starts[documents[group]]
        candidate, previous = start + within, last[group, beam]
        rows = cues.pairs.index(start[:, None] + previous.clamp(min=0), candidate[:, None])
        rows = torch.where(previous < 0, 2 * count, rows + count * torch.arange(2, device=rows.device))

        pooled, placed = take(cues.pooled, documents)[:, :size, :size], batch.mask[documents, None, :size] & ~free
        sums = [
            torch.einsum("gkr,gjrf->gkjf", among.to(pooled.dtype), pooled[:, :, :, side])[cells]
            for side, among in enumerate((free, placed))
        ]
        left, done = (among.sum(2)[group, beam, None] for among in (free, placed))
        state = torch.cat([torch.cat([*sums, left, done], dim=1).log1p(), done == 0], dim=1)
        logits = self.head(take(cues.own, candidate) + take(cues.after, rows).sum(1) + self.state(state))
        return logits.new_full(free.shape, -1e9).index_put(cells, logits).log_softmax(2)

    def likelihood(self, batch: Batch, cues: Cues, orders: Tensor) -> Tensor:
        """[D, P] the log-probability of `orders` [D, P, N]."""
        free = batch.mask[:, None, None] & (orders.argsort(dim=2)[:, :, None] >= batch.places[:, None])
        shifted = nn.functional.pad(orders, (2, 0), value=-1)
        last = torch.stack([shifted[..., 1:-1], shifted[..., :-2]], dim=3)
        documents, sizes = torch.arange(len(orders), device=orders.device), on_host(batch.sizes)
        cells = counted_cells(free.flatten(1, 2), orders.shape[1] * int((sizes * (sizes + 1)).sum()) // 2)
        steps = self(batch, cues, documents, last.flatten(1, 2), free.flatten(1, 2), cells).view_as(free)
        return (steps.gather(3, orders[..., None])[..., 0] * batch.mask[:, None]).sum(2)


class Encoded(NamedTuple):
    precedence: Tensor  # [D, N, N] log-probabilities, over half the number of sentences
    cues: Cues | None


class Transformer(SetModel[TransformerConfig]):
    config_type = TransformerConfig

    def __init__(self, config: TransformerConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        self.pointer = Pointer(config) if config.head == "pointer" else None
        self.pair_weight = config.pair_weight if self.pointer else 1.0

    def encode(self, batch: Batch) -> Encoded:
        reading = self.read(batch)
        # Thus a document's n(n - 1)/2 pairs weigh as much as its n - 1 choices.
        precedence = log_precedence(batch, reading) * 2 / batch.sizes[:, None, None]
        return Encoded(precedence, self.pointer.cues(reading) if self.pointer else None)

    def objective(self, batch: Batch, encoded: Encoded, orders: Tensor, pair_weight: float) -> Tensor:
        total = pair_weight * sum_in_order(encoded.precedence, orders)
        return total + self.pointer.likelihood(batch, encoded.cues, orders) if self.pointer and encoded.cues else total

    def loss(self, batch: Batch, gold: Tensor) -> Loss:
        return Loss(-self.objective(batch, self.encode(batch), gold[:, None], 2.0).sum(), (batch.sizes - 1).sum())

    def score(self, batch: Batch, encoded: Encoded, orders: Tensor) -> Tensor:
        """0 for an order of which the model is sure, and -1 for what it would give by guessing."""
        parts = orders.split(max(1, CELLS // encoded.precedence.numel()), dim=1)
        total = torch.cat([self.objective(batch, encoded, each, self.pair_weight) for each in parts], dim=1)
        sizes = batch.sizes[:, None].to(total.dtype)
        guess = self.pair_weight * (sizes - 1) * log(2) + (torch.lgamma(sizes + 1) if self.pointer else 0)
        return total / guess.clamp(min=1e-9)

    def order(self, batch: Batch, encoded: Encoded) -> Tensor:
        return search(batch, self.config, self.extension(batch, encoded), partial(self.score, batch, encoded))

    def extension(self, batch: Batch, encoded: Encoded) -> Extend:
        return partial(self.extend, batch, encoded)

    def extend(self, batch: Batch, encoded: Encoded, beams: Beams) -> Tensor:
        size = beams.free.shape[2]
        pairs = encoded.precedence[beams.documents, :size, :size]
        totals = beams.totals[..., None] + self.pair_weight * beams.free.to(pairs.dtype) @ pairs.mT
        if self.pointer:
            last = nn.functional.pad(beams.prefix, (2, 0), value=-1)[..., -2:].flip(2)
            totals = totals + self.pointer(batch, encoded.cues, beams.documents, last, beams.free, beams.cells)
        return totals
