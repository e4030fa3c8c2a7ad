"""Attention over the set of sentences, then a pointer that picks them one by one.

It is trained on two losses at once: the likelihood of the whole order under the pointer, which is listwise,
and that of each pair's precedence. The beam search adds up the same two.

Q counts the pairs of a batch, as in parts/pairs.py. Here H is `pair_size`. G, K and n are as in `Beams`.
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
TRAINING_PAIR_WEIGHT = 2.0  # of the pairs' loss beside the pointer's


@dataclass(frozen=True, kw_only=True)
class TransformerConfig(SetConfig, SearchConfig):
    """The settings of `transformer`."""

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
    """Chooses the next sentence, from its relations to the last two placed, to the free, and to all placed."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        size = config.pair_size
        self.own = nn.Linear(config.hidden_size, size)
        self.after, self.pooled = nn.Linear(size, 2 * size), nn.Linear(size, 2 * POOLED)
        self.state = nn.Linear(2 * POOLED + 3, size, bias=False)
        self.head = head(size, 2, config.dropout)
        self.head[-2].register_parameter("bias", None)  # the softmax would cancel it

    def cues(self, reading: Reading) -> Cues:
        """Compute the first layer's terms for every sentence and every pair."""
        after_last, after_second_last = self.after(reading.relations).chunk(2, dim=1)  # each [Q, H]
        pooled = reading.pairs.by_document(self.pooled(reading.relations).sigmoid()).unflatten(3, (2, POOLED))
        candidates = self.own(reading.sentences)
        after = torch.cat([after_last, after_second_last, after_last[:1] * 0])
        return Cues(reading.pairs, candidates, after, pooled)

    def forward(
        self, batch: Batch, cues: Cues, documents: Tensor, last: Tensor, free: Tensor, cells: tuple[Tensor, ...] = ()
    ) -> Tensor:
        """Return [G, K, n] the log-probability that each `free` [G, K, n] sentence comes next.

        The entries of placed sentences are meaningless. `last` [G, K, 2] holds the last two sentences placed, the
        latest first, and -1 where there is none. A caller that has the true `cells` of `free` may pass them.
        """
        size, pair_count = free.shape[2], len(cues.pairs.first)
        cells = cells or free.nonzero(as_tuple=True)
        group, beam, sentence = cells  # each [candidates]
        start = batch.starts[documents[group]]
        candidate = start + sentence  # index into S

        # The candidate's pairs with the last two sentences, as rows of `cues.after`.
        previous = last[group, beam]  # [candidates, 2]
        pair = cues.pairs.index(start[:, None] + previous.clamp(min=0), candidate[:, None])
        after_rows = pair + pair_count * torch.arange(2, device=pair.device)
        after_rows = torch.where(previous < 0, 2 * pair_count, after_rows)

        # Its pairs summed over the free sentences and over the placed ones, and how many there are of each.
        pooled = take(cues.pooled, documents)[:, :size, :size]  # [G, n, n, 2, POOLED]
        placed = batch.mask[documents, None, :size] & ~free
        with_free = torch.einsum("gkr,gjrf->gkjf", free.to(pooled.dtype), pooled[:, :, :, 0])[cells]
        with_placed = torch.einsum("gkr,gjrf->gkjf", placed.to(pooled.dtype), pooled[:, :, :, 1])[cells]
        free_count, placed_count = free.sum(2)[group, beam, None], placed.sum(2)[group, beam, None]
        sums = torch.cat([with_free, with_placed, free_count, placed_count], dim=1)
        state = torch.cat([sums.log1p(), placed_count == 0], dim=1)  # [candidates, 2 * POOLED + 3]

        logits = self.head(take(cues.own, candidate) + take(cues.after, after_rows).sum(1) + self.state(state))
        return logits.new_full(free.shape, -1e9).index_put(cells, logits).log_softmax(2)

    def likelihood(self, batch: Batch, cues: Cues, orders: Tensor) -> Tensor:
        """Return [D, P] the log-probability of `orders` [D, P, N]. Each step of each order is scored as one beam."""
        positions = orders.argsort(dim=2)
        free = batch.mask[:, None, None] & (positions[:, :, None] >= batch.places[:, None])  # [D, P, step, sentence]
        shifted = nn.functional.pad(orders, (2, 0), value=-1)
        last = torch.stack([shifted[..., 1:-1], shifted[..., :-2]], dim=3)  # [D, P, step, 2]
        sizes = on_host(batch.sizes)
        free_count = orders.shape[1] * int((sizes * (sizes + 1)).sum()) // 2  # n + (n - 1) + ... + 1 for an order
        cells = counted_cells(free.flatten(1, 2), free_count)
        documents = torch.arange(len(orders), device=orders.device)
        steps = self(batch, cues, documents, last.flatten(1, 2), free.flatten(1, 2), cells).view_as(free)
        chosen = steps.gather(3, orders[..., None])[..., 0]  # [D, P, N]
        return (chosen * batch.mask[:, None]).sum(2)


class Encoded(NamedTuple):
    """What every order of a batch is scored from."""

    precedence: Tensor  # [D, N, N] log-probabilities, over half the number of sentences
    cues: Cues | None


class Transformer(SetModel[TransformerConfig]):
    """Orders sentences by a pointer and by the precedence of pairs, over a transformer's sentence vectors."""

    config_type = TransformerConfig

    def __init__(self, config: TransformerConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        self.pointer = Pointer(config) if config.head == "pointer" else None
        self.pair_weight = config.pair_weight if self.pointer else 1.0

    def encode(self, batch: Batch) -> Encoded:
        """Read the sentences as a set, and compute what the pairs and the pointer need."""
        reading = self.read(batch)
        # Thus a document's n(n - 1)/2 pairs weigh as much as its n - 1 choices.
        precedence = log_precedence(batch, reading) * 2 / batch.sizes[:, None, None]
        return Encoded(precedence, self.pointer.cues(reading) if self.pointer else None)

    def objective(self, batch: Batch, encoded: Encoded, orders: Tensor, pair_weight: float) -> Tensor:
        """Return [D, P] the pointer's log-likelihood of `orders` plus `pair_weight` times that of their pairs."""
        total = pair_weight * sum_in_order(encoded.precedence, orders)
        if self.pointer and encoded.cues:
            total = total + self.pointer.likelihood(batch, encoded.cues, orders)
        return total

    def loss(self, batch: Batch, gold: Tensor) -> Loss:
        """Return the negative objective of the true orders, weighted by their number of choices."""
        objective = self.objective(batch, self.encode(batch), gold[:, None], TRAINING_PAIR_WEIGHT)
        return Loss(-objective.sum(), (batch.sizes - 1).sum())

    def score(self, batch: Batch, encoded: Encoded, orders: Tensor) -> Tensor:
        """Return [D, P] the objective, scaled so that 0 is certainty and -1 is guessing."""
        chunks = orders.split(max(1, CELLS // encoded.precedence.numel()), dim=1)
        total = torch.cat([self.objective(batch, encoded, chunk, self.pair_weight) for chunk in chunks], dim=1)
        sizes = batch.sizes[:, None].to(total.dtype)
        loss_of_guessing = self.pair_weight * (sizes - 1) * log(2)
        if self.pointer:
            loss_of_guessing = loss_of_guessing + torch.lgamma(sizes + 1)  # log n!
        return total / loss_of_guessing.clamp(min=1e-9)

    def order(self, batch: Batch, encoded: Encoded) -> Tensor:
        return search(batch, self.config, self.extension(batch, encoded), partial(self.score, batch, encoded))

    def extension(self, batch: Batch, encoded: Encoded) -> Extend:
        return partial(self.extend, batch, encoded)

    def extend(self, batch: Batch, encoded: Encoded, beams: Beams) -> Tensor:
        """Return [G, K, n] each prefix's total, plus a sentence's pairs with the free and the pointer's choice."""
        size = beams.free.shape[2]
        pairs = encoded.precedence[beams.documents, :size, :size]
        totals = beams.totals[..., None] + self.pair_weight * beams.free.to(pairs.dtype) @ pairs.mT
        if self.pointer:
            last = nn.functional.pad(beams.prefix, (2, 0), value=-1)[..., -2:].flip(2)
            totals = totals + self.pointer(batch, encoded.cues, beams.documents, last, beams.free, beams.cells)
        return totals
