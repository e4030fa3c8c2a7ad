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
    """Return [D, N] each position's target, evenly spaced on [-1, 1]; zero for padding and for a lone sentence."""
    last = batch.sizes[:, None] - 1
    return (2 * batch.places - last) / last.clamp(min=1) * batch.mask


def true_positions(batch: Batch, gold: Tensor) -> Tensor:
    """Return [S] the target of each sentence's true position."""
    return even_targets(batch).gather(1, gold.argsort(dim=1))[batch.cells]


class Regressor(Model[C]):
    """A model whose `encode` returns [S] predicted positions, from -1 to 1. Loss, score and order follow from them."""

    def loss(self, batch: Batch, gold: Tensor) -> Loss:
        """Return the squared error of the predicted positions."""
        errors = self.encode(batch) - true_positions(batch, gold)  # [S]
        return Loss(errors.square().sum(), batch.sizes.sum())

    def score(self, batch: Batch, encoded: Tensor, orders: Tensor) -> Tensor:
        """Return [D, P] the dot product of predictions and targets, over that of the targets with themselves."""
        targets = even_targets(batch).double()[:, None]  # [D, 1, N]
        predicted = batch.by_document(encoded)[:, None].expand_as(orders).gather(2, orders)  # [D, P, N]
        return (predicted * targets).sum(2) / targets.square().sum(2).clamp(min=1)

    def order(self, batch: Batch, encoded: Tensor) -> Tensor:
        """Return [D, N] the sentences sorted by predicted position."""
        return sort(batch, encoded)


@dataclass(frozen=True, kw_only=True)
class SentenceRegressorConfig(NeuralConfig):
    """The settings of the neural baselines."""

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
