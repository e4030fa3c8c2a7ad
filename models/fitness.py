"""Context is Key's closing proposal: read an ordered paragraph, predict its tau, and search for a fitter order.

Tau is a mean over pairs, so the prediction starts as the mean of each pair's expected concordance. An LSTM that
reads the paragraph in its order adds what pairs alone miss. Sentences and pairs are encoded once for all orders.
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
    reading: Reading
    concordance: Tensor  # [D, N, N] what a pair is expected to add to tau if i is put before j
    steps: Tensor | None  # [Q, reader_size] the reader's input for j straight after i, or for i at the start


class Fitness(SetModel[FitnessConfig]):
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
        reading, sizes = self.read(batch), batch.sizes[:, None, None]
        concordance = (reading.precedes / 2).tanh() * 2 / (sizes * (sizes - 1)).clamp(min=1)
        return Encoded(reading, concordance, self.step(reading.relations) if self.config.reader_size else None)

    def score(self, batch: Batch, encoded: Encoded, orders: Tensor) -> Tensor:
        """The predicted tau."""
        parts = orders.split(max(1, CELLS // encoded.concordance.numel()), dim=1)
        tau = torch.cat([sum_in_order(encoded.concordance, each) for each in parts], dim=1)
        if encoded.steps is None:
            return tau
        sentences = batch.starts[:, None, None] + orders
        previous, count = sentences[..., (batch.places - 1).clamp(min=0)], orders.shape[1]
        real = counted_cells(batch.mask[:, None].expand_as(orders), len(batch.lengths) * count)
        rows = encoded.reading.pairs.index(previous[real], sentences[real])
        read = self.reader(encoded.steps, rows, to_device(on_host(batch.sizes).repeat_interleave(count), batch.device))
        return tau + self.correction(read).view_as(tau)

    def loss(self, batch: Batch, gold: Tensor) -> Loss:
        """The squared error of tau, and the pairs' own cross-entropy, from which they learn far sooner."""
        encoded, orders = self.encode(batch), disturbed(batch, gold, self.config.samples)
        errors = (self.score(batch, encoded, orders) - agreement(batch, orders, gold)).square().mean(1)
        pairs = sum_in_order(log_precedence(batch, encoded.reading), gold[:, None])[:, 0] * 2 / batch.sizes
        return Loss((errors * (batch.sizes - 1) - pairs).sum(), (batch.sizes - 1).sum())

    def order(self, batch: Batch, encoded: Encoded) -> Tensor:
        if self.base:
            start = self.base.order(batch, self.base.encode(batch))
        else:
            start = sort(batch, encoded.concordance.sum(1)[batch.cells])

        def fitness(orders: Tensor) -> Tensor:
            return self.score(batch, encoded, orders) + self.config.loyalty * agreement(batch, orders, start)

        return evolve(batch, start, fitness, self.config)


def disturbed(batch: Batch, gold: Tensor, count: int) -> Tensor:
    """[D, count, N] the true order with noise on each place, from none to a full shuffle; a quarter are reversed."""
    amount, turned = batch.random(0, count, 2)[..., None].unbind(2)
    places = gold.argsort(dim=1)[:, None] / batch.sizes[:, None, None]
    keys = (1 - amount) * torch.where(turned < 0.25, -places, places) + amount * batch.random(1, count, gold.shape[1])
    return torch.where(batch.mask[:, None], keys, 2.0 + batch.places).argsort(dim=2, stable=True)
