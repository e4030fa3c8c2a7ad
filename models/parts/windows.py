"""The window network of Li and Hovy (2014), which their recurrent and recursive models share.

A window centred on each sentence, padded at the ends of the text, feeds a tanh layer and a sigmoid. That is
DCM's clique network with boundary padding and no similarities, so it is used here with another encoder.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

from torch import Tensor

from cohlab.models.base import GradientConfig, Lexicon, Loss, Model
from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.dcm import Dcm, DcmConfig, Encoded
from cohlab.models.parts.decoders import SearchConfig
from cohlab.models.parts.encoders import Encoder


@dataclass(frozen=True, kw_only=True)
class WindowConfig(GradientConfig, SearchConfig):
    """The settings of `recurrent` and `recursive`."""

    clique_size: int = option(3, "sentences in a window", low=2, high=16)
    boundary_padding: bool = option(True, "add windows that reach past the start and the end")
    negatives: int = option(20, "shuffles of each document that negatives are drawn from", low=1, high=1000)
    hidden_size: int = option(100, "width of the hidden layer", low=1, high=8192)
    dropout: float = option(0.1, "share of a sentence's units dropped in training", low=0, high=0.95)
    freeze_embeddings: bool = option(False, "keep the word vectors as prepared")
    identity_start: bool = option(True, "the composition starts as a weighted sum of its inputs; false is random")
    learning_rate: float = 5e-3
    batch_size: int = 8
    epochs: int = 9
    epoch_steps: int = 500
    patience: int = 0
    averaging: float = 0.98


W = TypeVar("W", bound=WindowConfig)


class WindowModel(Model[W]):
    """Classifies windows of sentences, which the given encoder has turned into vectors."""

    metric = "discrimination"

    def __init__(self, config: W, lexicon: Lexicon, encoder: Encoder) -> None:
        super().__init__(config, lexicon)
        shared = {name: value for name, value in config.values().items() if name in DcmConfig.options()}
        # "precomputed" builds an encoder with no weights, which the given one then replaces.
        settings = DcmConfig(**shared, encoder="precomputed", similarity=False)
        self.cliques = Dcm(settings, replace(lexicon, vector_size=encoder.size))
        self.cliques.encoder = encoder

    def loss(self, batch: Batch, gold: Tensor) -> Loss:
        return self.cliques.loss(batch, gold)

    def encode(self, batch: Batch) -> Encoded:
        return self.cliques.encode(batch)

    def score(self, batch: Batch, encoded: Encoded, orders: Tensor) -> Tensor:
        return self.cliques.score(batch, encoded, orders)

    def order(self, batch: Batch, encoded: Encoded) -> Tensor:
        return self.cliques.order(batch, encoded)
