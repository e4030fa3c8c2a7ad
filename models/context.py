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

STEPS_AT_ONCE = 1 << 17  # of the paragraph LSTM; bounds the memory, except in training, which keeps every state


@dataclass(frozen=True, kw_only=True)
class ContextConfig(NeuralConfig):
    """The settings of `context`."""

    paragraph_vector: bool = option(True, "join an LSTM's summary of the shuffled paragraph")
    priming: bool = option(True, "that LSTM reads the sentence to be placed first")
    sentence_count: bool = option(True, "join the number of sentences")
    context_size: int = option(64, "cells of the paragraph LSTM, in each direction", low=1, high=4096)
    layers: int = option(2, "hidden layers", low=1, high=16)
    encoder: EncoderName = "bilstm"
    epochs: int = 8


class Context(Regressor[ContextConfig], NeuralModel[ContextConfig]):
    """Predicts a sentence's position from its vector, the paragraph's vector and the number of sentences."""

    config_type = ContextConfig

    def __init__(self, config: ContextConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        self.encoder = build_encoder(config, lexicon)
        size = self.encoder.size
        if config.sentence_count:
            size += 1
        if config.paragraph_vector:
            self.reader = SequenceEncoder(self.encoder.size, config.context_size, bidirectional=True)
            size += self.reader.size
        self.network = nn.Sequential(
            nn.Linear(size, config.hidden_size), head(config.hidden_size, config.layers, config.dropout)
        )

    def encode(self, batch: Batch) -> Tensor:
        """Return [S] each sentence's predicted position."""
        sentences = self.encoder(batch)  # [S, F]
        document = batch.cells[0]  # [S]
        features = [sentences]
        if self.config.paragraph_vector:
            features.append(self.paragraphs(batch, sentences, document))
        if self.config.sentence_count:  # a tenth of it, to be on the scale of the other inputs
            features.append(batch.sizes[document, None] / 10)
        return self.network(torch.cat(features, dim=1))

    def paragraphs(self, batch: Batch, sentences: Tensor, document: Tensor) -> Tensor:
        """Return [S, 2 * context_size] each sentence's paragraph vector. The LSTM reads the paragraph shuffled."""
        every_sentence = torch.arange(len(sentences), device=sentences.device)
        if not self.config.priming:
            return take(self.reader(sentences, every_sentence, batch.sizes), document)
        # One sequence for each sentence: the sentence itself, then its whole paragraph.
        paragraph = batch.starts[document, None] + batch.places  # [S, N] index into S
        sequences = torch.cat([every_sentence[:, None], paragraph], dim=1)  # [S, 1 + N]
        is_real = torch.cat([batch.mask[document, :1], batch.mask[document]], dim=1)
        sizes = on_host(batch.sizes)
        lengths = sizes.repeat_interleave(sizes) + 1  # [S]
        rows = sequences[counted_cells(is_real, int(lengths.sum()))]
        lengths_by_chunk = lengths.split(len(lengths) if self.training else STEPS_AT_ONCE // sequences.shape[1])
        rows_by_chunk = rows.split([int(chunk.sum()) for chunk in lengths_by_chunk])
        chunks = zip(rows_by_chunk, lengths_by_chunk, strict=True)
        return torch.cat([self.reader(sentences, steps, to_device(counts, batch.device)) for steps, counts in chunks])
