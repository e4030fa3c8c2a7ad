"""Read a document as a set: a vector for each sentence and for each pair, in whatever order they came.

Q counts the pairs of a batch, as in pairs.py, and H is `hidden_size`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from cohlab.models.base import Lexicon, Model, Reads
from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.errors import UserError
from cohlab.models.parts.devices import wide
from cohlab.models.parts.encoders import Encoder, EncoderName, NeuralConfig, Words, build_encoder
from cohlab.models.parts.layers import take
from cohlab.models.parts.links import WordLinks
from cohlab.models.parts.pairs import Pairs
from cohlab.models.parts.pretrained import Pretrained
from cohlab.models.parts.together import Together

WARM_UP = 0.03  # share of the steps
ACROSS_RATE = 0.02  # step size of the biases of `Together`, which must move by whole units


@dataclass(frozen=True, kw_only=True)
class SetConfig(NeuralConfig):
    """The settings of a model that reads a document as a set."""

    layers: int = option(2, "layers of attention over the sentences", low=0, high=24)
    heads: int = option(4, "attention heads; they must divide hidden_size", low=1, high=64)
    pair_size: int = option(64, "width of the vector of a sentence pair", low=1, high=2048)
    word_links: bool = option(True, "describe a pair by the words that its sentences share")
    pretrained: str | None = option(None, "a Hugging Face encoder to fine-tune, in place of `encoder`")
    pretrained_rate: float = option(1e-4, "step size of that encoder", low=0)
    together: bool = option(False, "that encoder reads a whole document at once, not each sentence", added=True)
    encoder: EncoderName = "bilstm"
    learning_rate: float = 4e-3
    dropout: float = 0.0
    averaging: float = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hidden_size % self.heads:
            raise UserError(f"model.heads={self.heads} must divide model.hidden_size={self.hidden_size}.")
        if self.together and not self.pretrained:
            raise UserError("model.together=true needs a Hugging Face encoder: name one with model.pretrained=.")


class Reading(NamedTuple):
    """What `SetModel.read` makes of a batch."""

    pairs: Pairs
    sentences: Tensor  # [S, hidden_size]
    relations: Tensor  # [Q, pair_size]
    precedes: Tensor  # [D, N, N] the logit that i is anywhere before j; antisymmetric, zero for padding


class Attention(nn.Module):
    """A pre-norm transformer layer with no positions. A pair's links bias the attention, and are attended to."""

    def __init__(self, config: SetConfig) -> None:
        super().__init__()
        size, self.heads = config.hidden_size, config.heads
        self.project = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 3 * size, bias=False))
        self.from_links = nn.Linear(config.pair_size, size + self.heads, bias=False) if config.word_links else None
        self.mix = nn.Sequential(nn.Linear(size, size), nn.Dropout(config.dropout))
        self.feed = nn.Sequential(
            nn.LayerNorm(size), nn.Linear(size, 2 * size), nn.GELU(), nn.Linear(2 * size, size), self.mix[1]
        )

    def forward(self, sentences: Tensor, pairs: Pairs, links: Tensor | None) -> Tensor:
        """Return [S, H] the updated `sentences`, given the `links` [Q, pair_size] of their pairs."""
        # In each pair, the first sentence attends to the second.
        query, key, value = self.project(sentences).chunk(3, dim=1)
        products = take(query, pairs.first) * take(key, pairs.second)
        products = products.unflatten(1, (self.heads, -1))  # [Q, heads, H / heads]
        logits = wide(products).sum(2) / products.shape[2] ** 0.5  # [Q, heads]
        values = take(value, pairs.second)  # [Q, H]
        if self.from_links:
            link_logits, link_values = self.from_links(links).split([self.heads, values.shape[1]], dim=1)
            logits, values = logits + link_logits, values + link_values

        # The softmax runs over each sentence's document.
        cells = pairs.first, pairs.within[pairs.second]
        padded = logits.new_full((len(sentences), pairs.mask.shape[1], self.heads), -torch.inf)  # [S, N, heads]
        weights = padded.index_put(cells, logits).softmax(1)[cells]  # [Q, heads]
        weighted = (weights[..., None] * values.view_as(products)).flatten(1)
        attended = torch.zeros_like(sentences).index_add(0, pairs.first, weighted)

        sentences = sentences + self.mix(attended)
        return sentences + self.feed(sentences)


def _encoder(config: SetConfig, lexicon: Lexicon) -> Encoder:
    if not config.pretrained:
        return build_encoder(config, lexicon)
    name = lexicon.revisions.get(config.pretrained, config.pretrained)
    return Together(name) if config.together else Pretrained(name, first_piece=lexicon.first_piece)


S = TypeVar("S", bound=SetConfig)


class SetModel(Model[S]):
    """A model that starts with `read`. Its step size rises briefly, then falls in a line to zero."""

    most_sentences = 400  # each pair holds several vectors, so this many take about 400 MB

    def __init__(self, config: S, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        size, pair_size = config.hidden_size, config.pair_size
        self.encoder = _encoder(config, lexicon)
        self.enter = nn.Linear(self.encoder.size + 2, size)
        self.links = None
        if config.word_links:
            words = getattr(self.encoder, "words", None) or Words(lexicon, config.freeze_embeddings)
            self.links = WordLinks(lexicon, words, pair_size)
            self.join_links = nn.Linear(pair_size, pair_size, bias=False)
        self.attention = nn.ModuleList(Attention(config) for _ in range(config.layers))
        self.norm, self.ends = nn.LayerNorm(size), nn.Linear(size, 4 * pair_size)
        self.relate = nn.Sequential(nn.ReLU(), nn.Dropout(config.dropout), nn.Linear(pair_size, pair_size), nn.ReLU())
        self.precedence = nn.Linear(pair_size, 1, bias=False)

    @classmethod
    def reads(cls, config: S) -> Reads:
        return frozenset({"tokens", "text", "vectors"})

    @classmethod
    def downloads(cls, config: S) -> Sequence[str]:
        return [config.pretrained] if config.pretrained else []

    def step_sizes(self) -> dict[str, float]:
        if not self.config.pretrained:
            return {}
        return {"encoder.across": ACROSS_RATE, "encoder.": self.config.pretrained_rate}

    def pace(self, progress: float) -> float:
        return min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))

    def read(self, batch: Batch) -> Reading:
        """Encode the sentences, let them attend to each other, and describe each pair."""
        pairs = Pairs.of(batch)
        encoded = wide(self.encoder(batch))  # [S, F]
        # The document's length in sentences and the sentence's in tokens, as logarithms near zero.
        counts = torch.stack([batch.sizes[batch.cells[0]], batch.lengths], dim=1)
        sentences = wide(self.enter(torch.cat([encoded, counts.to(encoded.dtype).log() - 2], dim=1)))  # [S, H]
        links = self.links(batch, pairs) if self.links else None
        for layer in self.attention:
            sentences = layer(sentences, pairs, links)
        sentences = self.norm(sentences)

        # A pair's vector sums a term for each of its sentences, a product of the two, and its links.
        as_first, as_second = self.ends(sentences).chunk(2, dim=1)
        first, first_factor = take(as_first, pairs.first).chunk(2, dim=1)  # each [Q, pair_size]
        second, second_factor = take(as_second, pairs.second).chunk(2, dim=1)
        joined = first + second + first_factor * second_factor
        if links is not None:
            joined = joined + self.join_links(links)
        relations = self.relate(joined)

        logits = wide(self.precedence(relations)[:, 0])  # [Q]
        precedes = pairs.by_document(logits - take(logits, pairs.mirror))
        return Reading(pairs, sentences, relations, precedes)


def log_precedence(batch: Batch, reading: Reading) -> Tensor:
    """Return [D, N, N] the log-probability that i is before j; zero on the diagonal and for padding."""
    distinct = reading.pairs.mask & (batch.places[:, None] != batch.places)
    return functional.logsigmoid(reading.precedes) * distinct


def sum_in_order(terms: Tensor, orders: Tensor) -> Tensor:
    """Return [D, P] the sum of `terms` [D, N, N] over the pairs (i, j) in which `orders` [D, P, N] has i first."""
    position = orders.argsort(dim=2)
    before = position[..., :, None] < position[..., None, :]  # [D, P, N, N]
    return (terms[:, None] * before).sum((2, 3))
