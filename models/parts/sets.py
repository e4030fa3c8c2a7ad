"""Read a document as a set: a vector for each sentence and for each pair, in whatever order they came."""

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
        query, key, value = self.project(sentences).chunk(3, dim=1)
        products = (take(query, pairs.first) * take(key, pairs.second)).unflatten(1, (self.heads, -1))
        logits, values = wide(products).sum(2) / products.shape[2] ** 0.5, take(value, pairs.second)
        if self.from_links:
            bias, seen = self.from_links(links).split([self.heads, values.shape[1]], dim=1)
            logits, values = logits + bias, values + seen
        cells = pairs.first, pairs.within[pairs.second]
        rows = logits.new_full((len(sentences), pairs.mask.shape[1], self.heads), -torch.inf)
        weights = rows.index_put(cells, logits).softmax(1)[cells]
        weighted = (weights[..., None] * values.view_as(products)).flatten(1)
        sentences = sentences + self.mix(torch.zeros_like(sentences).index_add(0, pairs.first, weighted))
        return sentences + self.feed(sentences)


def _encoder(config: SetConfig, lexicon: Lexicon) -> Encoder:
    if not config.pretrained:
        return build_encoder(config, lexicon)
    name = lexicon.revisions.get(config.pretrained, config.pretrained)
    return Together(name) if config.together else Pretrained(name, first_piece=lexicon.first_piece)


S = TypeVar("S", bound=SetConfig)


class SetModel(Model[S]):
    """A model that starts with `read`. Its step size rises briefly, then falls in a line to zero."""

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
        own = {"encoder.across": ACROSS_RATE, "encoder.": self.config.pretrained_rate}
        return own if self.config.pretrained else {}

    def pace(self, progress: float) -> float:
        return min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))

    def read(self, batch: Batch) -> Reading:
        pairs, encoded = Pairs.of(batch), wide(self.encoder(batch))
        counts = torch.stack([batch.sizes[batch.cells[0]], batch.lengths], dim=1)
        sentences = wide(self.enter(torch.cat([encoded, counts.to(encoded.dtype).log() - 2], dim=1)))
        links = self.links(batch, pairs) if self.links else None
        for layer in self.attention:
            sentences = layer(sentences, pairs, links)
        sentences = self.norm(sentences)
        ends = self.ends(sentences).chunk(2, dim=1)
        (first, first_factor), (second, second_factor) = (
            take(end, rows).chunk(2, dim=1) for end, rows in zip(ends, (pairs.first, pairs.second), strict=True)
        )
        joined = first + second + first_factor * second_factor
        relations = self.relate(joined if links is None else joined + self.join_links(links))
        leaning = wide(self.precedence(relations)[:, 0])
        return Reading(pairs, sentences, relations, pairs.by_document(leaning - take(leaning, pairs.mirror)))


def log_precedence(batch: Batch, reading: Reading) -> Tensor:
    """[D, N, N] the log-probability that i is before j; zero on the diagonal and for padding."""
    return functional.logsigmoid(reading.precedes) * (reading.pairs.mask & (batch.places[:, None] != batch.places))


def sum_in_order(terms: Tensor, orders: Tensor) -> Tensor:
    """[D, P] the sum of `terms` [D, N, N] over each pair (i, j) that `orders` [D, P, N] has with i first."""
    position = orders.argsort(dim=2)
    return (terms[:, None] * (position[..., :, None] < position[..., None, :])).sum((2, 3))
