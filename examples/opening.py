"""Predict a sentence's place from its opening words and its mean vector, set against the rest of its paragraph."""

from dataclasses import dataclass

import torch
from torch import nn

from cohlab.models.base import GradientConfig
from cohlab.models.config import option
from cohlab.models.parts.regression import Regressor


@dataclass(frozen=True, kw_only=True)
class OpeningConfig(GradientConfig):
    words: int = option(3, "opening words that are read in their order", low=0)
    hidden_size: int = option(64, "width of the hidden layers", low=1)
    contrast: bool = option(True, "also show how a sentence differs from the paragraph's mean")
    learning_rate: float = 5e-3
    batch_size: int = 32


class Opening(Regressor):
    config_type = OpeningConfig

    def __init__(self, config, lexicon):
        super().__init__(config, lexicon)
        self.vectors = nn.Embedding.from_pretrained(torch.tensor(lexicon.embeddings), freeze=False)
        size = config.hidden_size
        self.sentence = nn.Linear((config.words + 1) * self.vectors.embedding_dim, size)
        self.head = nn.Sequential(nn.Linear(2 * size if config.contrast else size, size), nn.Tanh(), nn.Linear(size, 1))

    def encode(self, batch):
        """Return [S] the place of each sentence, from -1 to 1."""
        starts = batch.lengths.cumsum(0) - batch.lengths  # [S]
        means = nn.functional.embedding_bag(batch.tokens, self.vectors.weight, starts)  # [S, E]
        steps = torch.arange(self.config.words, device=batch.device)
        is_word = steps < batch.lengths[:, None]  # [S, words]
        tokens = batch.tokens[(starts[:, None] + steps).clamp(max=len(batch.tokens) - 1)]
        opening = self.vectors(tokens).masked_fill(~is_word[..., None], 0)  # [S, words, E]

        sentences = self.sentence(torch.cat([means, opening.flatten(1)], 1)).tanh()  # [S, H]
        if self.config.contrast:
            paragraphs = batch.by_document(sentences).sum(1) / batch.sizes[:, None]  # [D, H]
            sentences = torch.cat([sentences, sentences - paragraphs.repeat_interleave(batch.sizes, 0)], 1)
        return self.head(sentences)[:, 0]
