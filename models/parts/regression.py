"""Coherence as regression (McClure, O'Brien and Roy, section III): predict each sentence's place, sort."""

from dataclasses import dataclass
from typing import TypeVar

from torch import Tensor, nn

from cohlab.models.base import C, Lexicon, Loss, Model
from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.parts.decoders import sort
from cohlab.models.parts.encoders import NeuralConfig, NeuralModel, build_encoder
from cohlab.models.parts.layers import head


def even_targets(batch: Batch) -> Tensor:
    """[D, N] evenly spaced on [-1, 1]; zero for padding and for a lone sentence."""
    last = batch.sizes[:, None] - 1
    return (2 * batch.places - last) / last.clamp(min=1) * batch.mask


def true_positions(batch: Batch, gold: Tensor) -> Tensor:
    """[S] each sentence's target."""
    return even_targets(batch).gather(1, gold.argsort(dim=1))[batch.cells]


class Regressor(Model[C]):
    """A model whose `encode` gives [S] predicted positions."""

    def loss(self, batch: Batch, gold: Tensor) -> Loss:
        return Loss((self.encode(batch) - true_positions(batch, gold)).square().sum(), batch.sizes.sum())

    def score(self, batch: Batch, encoded: Tensor, orders: Tensor) -> Tensor:
        """The dot product of predictions and targets, over that of the targets with themselves."""
        targets = even_targets(batch).double()[:, None]
        predicted = batch.by_document(encoded)[:, None].expand_as(orders).gather(2, orders)
        return (predicted * targets).sum(2) / targets.square().sum(2).clamp(min=1)

    def order(self, batch: Batch, encoded: Tensor) -> Tensor:
        return sort(batch, encoded)


@dataclass(frozen=True, kw_only=True)
class SentenceRegressorConfig(NeuralConfig):
    layers: int = option(1, "hidden layers", low=1, high=16)


R = TypeVar("R", bound=SentenceRegressorConfig)


class SentenceRegressor(Regressor[R], NeuralModel[R]):
    """The neural baselines of section IV: an encoder and a tanh network see each sentence alone."""

    def __init__(self, config: R, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        self.encoder = build_encoder(config, lexicon)
        self.network = nn.Sequential(
            nn.Linear(self.encoder.size, config.hidden_size),
            head(config.hidden_size, config.layers, config.dropout, nn.Tanh),
        )

    def encode(self, batch: Batch) -> Tensor:
        return self.network(self.encoder(batch))
