"""Context is Key, VII: regress a sentence onto its place, given the shuffled paragraph and its length.

The paper describes one paragraph vector for all sentences. Its authors' code runs the paragraph LSTM
once for each sentence, that sentence first; we call this priming.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cohlab.models.base import Lexicon
from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.parts.devices import counted_cells, on_host, to_device
from cohlab.models.parts.encoders import EncoderName, NeuralConfig, NeuralModel, build_encoder
from cohlab.models.parts.layers import SequenceEncoder, head, take
from cohlab.models.parts.regression import Regressor


@dataclass(frozen=True, kw_only=True)
class ContextConfig(NeuralConfig):
    paragraph_vector: bool = option(True, "join an LSTM's summary of the shuffled paragraph")
    priming: bool = option(True, "that LSTM reads the sentence to be placed first")
    sentence_count: bool = option(True, "join the number of sentences")
    context_size: int = option(64, "cells of the paragraph LSTM, in each direction", low=1, high=4096)
    layers: int = option(2, "hidden layers", low=1, high=16)
    encoder: EncoderName = "bilstm"
    epochs: int = 8


class Context(Regressor[ContextConfig], NeuralModel[ContextConfig]):
    config_type = ContextConfig

    def __init__(self, config: ContextConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        self.encoder = build_encoder(config, lexicon)
        size = self.encoder.size + config.sentence_count
        if config.paragraph_vector:
            self.reader = SequenceEncoder(self.encoder.size, config.context_size, bidirectional=True)
            size += self.reader.size
        self.network = nn.Sequential(
            nn.Linear(size, config.hidden_size), head(config.hidden_size, config.layers, config.dropout)
        )

    def encode(self, batch: Batch) -> Tensor:
        sentences = self.encoder(batch)
        document = batch.cells[0]  # [S]
        features = [sentences]
        if self.config.paragraph_vector:
            features.append(self.paragraphs(batch, sentences, document))
        if self.config.sentence_count:  # a tenth of it, to be on the scale of the other inputs
            features.append(batch.sizes[document, None] / 10)
        return self.network(torch.cat(features, dim=1))

    def paragraphs(self, batch: Batch, sentences: Tensor, document: Tensor) -> Tensor:
        """[S, 2 * context_size]. The paragraph is read in its order of arrival, which is a shuffle."""
        own = torch.arange(len(sentences), device=sentences.device)
        if not self.config.priming:
            return take(self.reader(sentences, own, batch.sizes), document)
        rows = torch.cat([own[:, None], batch.starts[document, None] + batch.places], dim=1)
        read = torch.cat([batch.mask[document, :1], batch.mask[document]], dim=1)
        sizes = on_host(batch.sizes)
        lengths = sizes.repeat_interleave(sizes) + 1
        return self.reader(sentences, rows[counted_cells(read, int(lengths.sum()))], to_device(lengths, batch.device))
