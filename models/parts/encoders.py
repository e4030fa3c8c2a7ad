"""Sentence encoders: a batch in, [S, F] out. Any neural model can take any of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from cohlab.models.base import GradientConfig, Lexicon, Model, Reads
from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.errors import UserError
from cohlab.models.parts.devices import on_host, to_device
from cohlab.models.parts.layers import SequenceEncoder, in_length_groups

EncoderName = Literal["cbow", "cnn", "lstm", "bilstm", "precomputed"]


@dataclass(frozen=True, kw_only=True)
class NeuralConfig(GradientConfig):
    """The settings of a model that starts from a sentence encoder."""

    encoder: EncoderName = option("cnn", "the sentence encoder")
    filters: int = option(128, "feature maps of the cnn encoder", low=1, high=4096)
    filter_width: int = option(3, "words that a filter sees", low=1, high=32)
    lstm_size: int = option(64, "cells of the lstm encoders, in each direction", low=1, high=4096)
    pooling: Literal["last", "max"] = option("last", "how the lstm encoders sum up their states")
    freeze_embeddings: bool = option(False, "keep the word vectors as prepared")
    hidden_size: int = option(128, "width of the hidden layers", low=1, high=8192)
    dropout: float = option(0.1, "share of units dropped in training", low=0, high=0.95)


N = TypeVar("N", bound=NeuralConfig)


class NeuralModel(Model[N]):
    """A model that starts from one of these encoders."""

    @classmethod
    def reads(cls, config: N) -> Reads:
        return frozenset({"vectors" if config.encoder == "precomputed" else "tokens"})


class Words(nn.Module):
    """The word vectors. Frozen ones stay in the corpus's mapped file and out of the saved weights."""

    def __init__(self, lexicon: Lexicon, frozen: bool) -> None:
        super().__init__()
        matrix = torch.from_numpy(lexicon.embeddings)
        self.size = matrix.shape[1]
        self.weight: Tensor
        if frozen:
            self.register_buffer("weight", matrix, persistent=False)
        else:
            self.weight = nn.Parameter(matrix.clone())

    def forward(self, tokens: Tensor) -> Tensor:
        """Return [..., E] the vectors of `tokens` [...]; zero for padding."""
        vectors = self.weight.index_select(0, tokens.flatten())
        is_word = (tokens != 0)[..., None]
        return vectors.view(*tokens.shape, self.size) * is_word


class Encoder(nn.Module):
    """A module that turns a `Batch` into sentence vectors [S, F]."""

    size: int  # F
    alone = True  # a sentence's vector depends on no other sentence


class Cbow(Encoder):
    """The mean of a sentence's word vectors."""

    def __init__(self, words: Words) -> None:
        super().__init__()
        self.words, self.size = words, words.size

    def forward(self, batch: Batch) -> Tensor:
        starts = batch.lengths.cumsum(0) - batch.lengths
        return functional.embedding_bag(batch.tokens, self.words.weight, starts, mode="mean")


class Cnn(Encoder):
    """Convolution, max over positions, activation (which commutes with the max, and is cheaper after it).

    `margin` zero vectors are added at both ends of a sentence, and more at its end if it is still
    shorter than the filter.
    """

    def __init__(
        self, words: Words, filters: int, width: int, margin: int, activation: Callable[[Tensor], Tensor]
    ) -> None:
        super().__init__()
        self.words, self.size, self.width, self.margin = words, filters, width, margin
        self.activation = activation
        self.bank = nn.Linear(width * words.size, filters)

    def forward(self, batch: Batch) -> Tensor:
        starts = batch.lengths.cumsum(0) - batch.lengths  # [S] index into T
        # One look-up for the whole batch; the last row is the zero vector.
        vectors = functional.pad(self.words(batch.tokens), (0, 0, 0, 1))  # [T + 1, E]
        zero_row = len(batch.tokens)
        window_counts = (on_host(batch.lengths) + 2 * self.margin - self.width + 1).clamp(min=1)  # [S]
        window_counts = to_device(window_counts, batch.device)
        groups, restore = in_length_groups(window_counts)

        # Gather the words of every window. Shorter sentences repeat their last one, which leaves the max as it is.
        shifts = torch.arange(self.width, device=starts.device) - self.margin
        rows = []
        for group, longest in groups:
            window = torch.arange(longest, device=starts.device).minimum(window_counts[group, None] - 1)
            offsets = window[..., None] + shifts  # [sentences, windows, width]
            inside = (offsets >= 0) & (offsets < batch.lengths[group, None, None])
            rows.append(torch.where(inside, starts[group, None, None] + offsets, zero_row).flatten())
        windows = vectors.index_select(0, torch.cat(rows)).view(-1, self.bank.in_features)  # [all windows, width * E]

        pooled = []
        windows_by_group = windows.split([len(group) * longest for group, longest in groups])
        for (group, longest), group_windows in zip(groups, windows_by_group, strict=True):
            # Channels-last pooling is the one max with indices that torch vectorises on CPUs.
            maps = (group_windows @ self.bank.weight.T).view(len(group), longest, 1, self.size).permute(0, 3, 1, 2)
            pooled.append(functional.max_pool2d(maps, (longest, 1)).flatten(1))  # [sentences, F]
        return self.activation(torch.cat(pooled).index_select(0, restore) + self.bank.bias)


class Lstm(Encoder):
    """An LSTM over a sentence's words, summed up by its last state or by the maximum of its states."""

    def __init__(self, words: Words, cells: int, bidirectional: bool, pooling: str) -> None:
        super().__init__()
        self.words = words
        self.reader = SequenceEncoder(words.size, cells, bidirectional, pooling)
        self.size = self.reader.size

    def forward(self, batch: Batch) -> Tensor:
        rows = torch.arange(len(batch.tokens), device=batch.tokens.device)
        return self.reader(self.words(batch.tokens), rows, batch.lengths)


class Precomputed(Encoder):
    """The sentence vectors that were stored with the corpus."""

    def __init__(self, size: int) -> None:
        super().__init__()
        if not size:
            raise UserError(
                "model.encoder=precomputed needs sentence vectors. Add data.sentence_vectors=mean, "
                "or name a Hugging Face encoder there."
            )
        self.size = size

    def forward(self, batch: Batch) -> Tensor:
        assert batch.vectors is not None
        return functional.layer_norm(batch.vectors, (self.size,))  # encoders differ widely in scale


def build_encoder(config: NeuralConfig, lexicon: Lexicon) -> Encoder:
    """Return the encoder that `config.encoder` names."""
    if config.encoder == "precomputed":
        return Precomputed(lexicon.vector_size)
    words = Words(lexicon, config.freeze_embeddings)
    if config.encoder == "cbow":
        return Cbow(words)
    if config.encoder == "cnn":  # Context is Key, IV-C: one zero vector on each side, and tanh
        return Cnn(words, config.filters, config.filter_width, margin=1, activation=torch.tanh)
    return Lstm(words, config.lstm_size, config.encoder == "bilstm", config.pooling)
