"""Context is Key's closing proposal: read an ordered paragraph, predict its tau, and search for a fitter order.

Tau is a mean over pairs, so the prediction starts as the mean of each pair's expected concordance. An LSTM that
reads the paragraph in its order adds what pairs alone miss. Sentences and pairs are encoded once for all orders.
Q counts the pairs of a batch, as in parts/pairs.py.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cohlab.models.base import Lexicon, Loss
from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.parts.decoders import sort
from cohlab.models.parts.devices import counted_cells, on_host, to_device
from cohlab.models.parts.evolution import EvolutionConfig, agreement, evolve
from cohlab.models.parts.layers import SequenceEncoder
from cohlab.models.parts.sets import Reading, SetConfig, SetModel, log_precedence, sum_in_order

CELLS = 1 << 21  # (order, sentence, sentence) triples scored at once; bounds the memory


@dataclass(frozen=True, kw_only=True)
class FitnessConfig(SetConfig, EvolutionConfig):
    """The settings of `fitness`."""

    base: str | None = option("context", "the model or run whose order the search starts from; null for its own")
    reader_size: int = option(16, "cells of the LSTM that reads an order; 0 leaves the pairs alone", low=0, high=4096)
    samples: int = option(8, "orders of each document in a training step", low=1, high=256)
    loyalty: float = option(
        0.1, "weight of an order's tau with the first one, beside its fitness", low=0, decoding=True
    )
    epochs: int = 5
    epoch_steps: int = 400
    patience: int = 0


class Encoded(NamedTuple):
    """What every order of a batch is scored from."""

    reading: Reading
    concordance: Tensor  # [D, N, N] what a pair is expected to add to tau if i is put before j
    steps: Tensor | None  # [Q, reader_size] the reader's input for j straight after i, or for i at the start


class Fitness(SetModel[FitnessConfig]):
    """Predicts an order's Kendall's tau, and improves a first order by an evolutionary search."""

    config_type = FitnessConfig

    def __init__(self, config: FitnessConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        if config.reader_size:
            self.step = nn.Linear(config.pair_size, config.reader_size)
            self.reader = SequenceEncoder(config.reader_size, config.reader_size, bidirectional=False)
            self.correction = nn.Linear(config.reader_size, 1)

    @classmethod
    def builds_on(cls, config: FitnessConfig) -> str | None:
        return config.base

    def encode(self, batch: Batch) -> Encoded:
        """Read the sentences as a set, and compute each pair's expected share of tau."""
        reading = self.read(batch)
        sizes = batch.sizes[:, None, None]
        # tanh(logit / 2) is p(i before j) - p(j before i), and tau is a mean over n(n - 1)/2 pairs.
        concordance = (reading.precedes / 2).tanh() * 2 / (sizes * (sizes - 1)).clamp(min=1)
        steps = self.step(reading.relations) if self.config.reader_size else None
        return Encoded(reading, concordance, steps)

    def score(self, batch: Batch, encoded: Encoded, orders: Tensor) -> Tensor:
        """Return [D, P] the predicted tau: that of the pairs, plus the LSTM's correction."""
        chunks = orders.split(max(1, CELLS // encoded.concordance.numel()), dim=1)
        tau = torch.cat([sum_in_order(encoded.concordance, chunk) for chunk in chunks], dim=1)
        if encoded.steps is None:
            return tau
        order_count = orders.shape[1]
        sentences = batch.starts[:, None, None] + orders  # [D, P, N] index into S
        previous = sentences[..., (batch.places - 1).clamp(min=0)]  # the first sentence is paired with itself
        real = counted_cells(batch.mask[:, None].expand_as(orders), len(batch.lengths) * order_count)
        rows = encoded.reading.pairs.index(previous[real], sentences[real])
        lengths = to_device(on_host(batch.sizes).repeat_interleave(order_count), batch.device)  # [D * P]
        summaries = self.reader(encoded.steps, rows, lengths)  # [D * P, reader_size]
        return tau + self.correction(summaries).view_as(tau)

    def loss(self, batch: Batch, gold: Tensor) -> Loss:
        """Return the squared error of tau plus the pairs' cross-entropy, from which the pairs learn far sooner."""
        encoded = self.encode(batch)
        orders = disturbed(batch, gold, self.config.samples)
        errors = (self.score(batch, encoded, orders) - agreement(batch, orders, gold)).square().mean(1)  # [D]
        pair_likelihood = sum_in_order(log_precedence(batch, encoded.reading), gold[:, None])[:, 0] * 2 / batch.sizes
        weights = batch.sizes - 1  # in both terms, a document of n sentences weighs n - 1
        return Loss((errors * weights - pair_likelihood).sum(), weights.sum())

    def order(self, batch: Batch, encoded: Encoded) -> Tensor:
        """Return [D, N] the fittest order found from the base model's, or else from that of the pairs."""
        if self.base:
            start = self.base.order(batch, self.base.encode(batch))
        else:
            start = sort(batch, encoded.concordance.sum(1)[batch.cells])

        def fitness(orders: Tensor) -> Tensor:
            return self.score(batch, encoded, orders) + self.config.loyalty * agreement(batch, orders, start)

        return evolve(batch, start, fitness, self.config)


def disturbed(batch: Batch, gold: Tensor, count: int) -> Tensor:
    """Return [D, count, N] noisy copies of the true order, from unchanged to shuffled. A quarter are reversed."""
    noise_share, reversal_draw = batch.random(0, count, 2)[..., None].unbind(2)  # each [D, count, 1]
    positions = gold.argsort(dim=1)[:, None] / batch.sizes[:, None, None]  # [D, 1, N] from 0 to 1
    positions = torch.where(reversal_draw < 0.25, -positions, positions)
    keys = (1 - noise_share) * positions + noise_share * batch.random(1, count, gold.shape[1])
    padding_keys = 2.0 + batch.places  # above every sentence's key
    return torch.where(batch.mask[:, None], keys, padding_keys).argsort(dim=2, stable=True)
