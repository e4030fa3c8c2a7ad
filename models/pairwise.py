"""Context is Key, V, after Chen, Qiu and Huang (2016): a classifier says which of two sentences is first.

The paper trains on adjacent pairs and sums adjacent transitions. The defaults are Chen et al.'s: all
pairs for both, which holds up better on long paragraphs.
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from cohlab.models.base import Lexicon, Loss
from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.parts.decoders import Beams, Extend, SearchConfig, search
from cohlab.models.parts.devices import cells_of, on_host, to_device
from cohlab.models.parts.encoders import EncoderName, NeuralConfig, NeuralModel, build_encoder
from cohlab.models.parts.layers import head, take

PAIRS_AT_ONCE = 1 << 16  # bounds the memory, except in training, which keeps every pair's activations


@dataclass(frozen=True, kw_only=True)
class PairwiseConfig(NeuralConfig, SearchConfig):
    """The settings of `pairwise`."""

    pairs: Literal["adjacent", "random", "all"] = option(
        "all", "train on neighbours and their reversal, neighbours and random others, or all pairs"
    )
    summing: Literal["adjacent", "all"] = option("all", "pairs that add to an order's score", decoding=True)
    layers: int = option(2, "hidden layers", low=1, high=16)
    encoder: EncoderName = "bilstm"
    epochs: int = 6
    beam_width: int = 16
    exhaustive_up_to: int = 5


class Pairwise(NeuralModel[PairwiseConfig]):
    """Classifies which of two sentences comes first, and searches for the order with the likeliest pairs."""

    config_type = PairwiseConfig

    def __init__(self, config: PairwiseConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        self.encoder = build_encoder(config, lexicon)
        # The first layer over two joined vectors is the sum of a term for each.
        self.first = nn.Linear(self.encoder.size, config.hidden_size)
        self.second = nn.Linear(self.encoder.size, config.hidden_size, bias=False)
        self.head = head(config.hidden_size, config.layers, config.dropout)

    def logits(self, batch: Batch, pairs: Tensor) -> Tensor:
        """Return the logit that i precedes j, for each true entry of `pairs` [D, N(i), N(j)]."""
        sentences = self.encoder(batch)  # [S, F]
        document, i, j = cells_of(pairs, batch.device)
        start = batch.starts[document]
        as_first, as_second = self.first(sentences), self.second(sentences)  # each [S, H]
        chunk_size = max(1, len(start)) if self.training else PAIRS_AT_ONCE
        chunks = zip((start + i).split(chunk_size), (start + j).split(chunk_size), strict=True)
        return torch.cat([self.head(take(as_first, first) + take(as_second, second)) for first, second in chunks])

    def examples(self, batch: Batch, gold: Tensor) -> tuple[Tensor, Tensor]:
        """Return masks [D, N, N] of the positive and of the negative training pairs."""
        distinct = distinct_pairs(batch)
        position = gold.argsort(dim=1)
        gap = position[:, None, :] - position[:, :, None]  # [D, N, N] how far j is after i
        follows = gap > 0 if self.config.pairs == "all" else gap == 1
        positive = distinct & follows
        if self.config.pairs != "random":
            return positive, positive.mT
        # For each sentence, one random other that does not follow it directly.
        wrong = distinct & ~positive
        draws = batch.random(0, *wrong.shape[1:]).masked_fill(~wrong, -1)
        return positive, wrong & (batch.places == draws.argmax(dim=2, keepdim=True))

    def loss(self, batch: Batch, gold: Tensor) -> Loss:
        """Return the binary cross-entropy of the training pairs."""
        positive, negative = self.examples(batch.host, on_host(gold))
        used = positive | negative
        labels = to_device(positive[used].float(), batch.device)
        used = to_device(used, batch.device)
        total = functional.binary_cross_entropy_with_logits(self.logits(batch, used), labels, reduction="sum")
        return Loss(total, used.sum())

    def encode(self, batch: Batch) -> Tensor:
        """Return [D, N, N] the log-probability that i precedes j; zero on the diagonal and for padding."""
        pairs = to_device(distinct_pairs(batch.host), batch.device)
        terms = functional.logsigmoid(self.logits(batch, pairs))
        return terms.new_zeros(pairs.shape).index_put(cells_of(pairs, batch.device), terms)

    def score(self, batch: Batch, encoded: Tensor, orders: Tensor) -> Tensor:
        """Return [D, P] the mean log-probability of an order's adjacent pairs, or of all its pairs."""
        transitions = batch.sizes[:, None] - 1
        if self.config.summing == "adjacent":
            cells = orders[..., :-1] * len(batch.places) + orders[..., 1:]  # [D, P, N - 1] index into N * N
            terms = encoded.flatten(1).gather(1, cells.flatten(1)).view_as(cells)
            return terms.double().sum(2) / transitions.clamp(min=1)
        position = orders.argsort(dim=2)
        before = position[..., :, None] < position[..., None, :]  # [D, P, N, N]
        total = (encoded[:, None] * before).sum((2, 3), dtype=torch.float64)
        pair_count = transitions * (transitions + 1) // 2
        return total / pair_count.clamp(min=1)

    def order(self, batch: Batch, encoded: Tensor) -> Tensor:
        return search(batch, self.config, self.extension(batch, encoded), partial(self.score, batch, encoded))

    def extension(self, batch: Batch, encoded: Tensor) -> Extend:
        return partial(self.extend, encoded)

    def extend(self, encoded: Tensor, beams: Beams) -> Tensor:
        """Return [G, K, n] the score of each prefix with each sentence added. `Beams` explains the shapes."""
        size = beams.free.shape[2]
        pairs = encoded[beams.documents, :size, :size]  # [G, n, n]
        totals = beams.totals[..., None]
        if self.config.summing == "all":
            # Chen et al. add a sentence's pairs with those already placed. Its pairs with those still
            # free give a whole order the same total, and tell the beam sooner.
            free = beams.free.view(torch.uint8).to(pairs.dtype)
            return (free @ pairs.mT).add_(totals)
        if beams.prefix.shape[2] == 0:
            return totals.expand(-1, -1, size)
        last_placed = beams.prefix[..., -1:].expand(-1, -1, size)
        return totals + pairs.gather(1, last_placed)


def distinct_pairs(batch: Batch) -> Tensor:
    """Return [D, N, N] true for two different sentences of a document."""
    return batch.mask[:, :, None] & batch.mask[:, None, :] & (batch.places[:, None] != batch.places)
