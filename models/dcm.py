"""The deep coherence model (Cui, Li, Zhang and Zhang 2017). Equation numbers are the paper's.

A clique is a window of L sentences. The paper gives no hidden size or activation; we use tanh. It
calls its convolution wide while equation 2 is narrow; we follow the equation.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cohlab.models.base import Lexicon, Loss
from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.parts.decoders import Beams, Extend, SearchConfig, search
from cohlab.models.parts.devices import cells_of, on_host, to_device, wide
from cohlab.models.parts.encoders import Cnn, Encoder, NeuralConfig, NeuralModel, Words, build_encoder
from cohlab.models.parts.layers import take


@dataclass(frozen=True, kw_only=True)
class DcmConfig(NeuralConfig, SearchConfig):
    clique_size: int = option(3, "sentences in a window", low=2, high=16)
    similarity: bool = option(True, "join bilinear similarities of neighbours; false is DCM_Nosim")
    shared_filters: bool = option(False, "one filter bank for all places of the clique")
    boundary_padding: bool = option(False, "add windows that reach past the start and the end")
    negatives: int = option(20, "shuffles of each document that negatives are drawn from", low=1, high=1000)
    negative_sampling: Literal["shuffle", "nearby", "replace"] = option(
        "shuffle", "windows of whole shuffles, of shuffles that move no sentence far, or true ones with one replaced"
    )
    word_dropout: float = option(0.0, "share of words read as unknown in training", low=0, high=0.95)
    filters: int = 100
    filter_width: int = 4
    hidden_size: int = 100
    dropout: float = 0.3
    batch_size: int = 4
    epochs: int = 20
    epoch_steps: int = 500
    patience: int = 4
    averaging: float = 0.98


class Encoded(NamedTuple):
    """Everything that depends on one sentence or one pair, computed once for all cliques.

    Each document has two more slots than N: the marks for before its start and after its end.
    """

    shares: Tensor  # [L, D * (N + 2), H] each sentence's part of W_h x_join + b_h, in each place
    similarities: Tensor | None  # [L - 1, D * (N + 2) * (N + 2)] equation 4, for each pair


class Dcm(NeuralModel[DcmConfig]):
    config_type = DcmConfig
    metric = "discrimination"

    def __init__(self, config: DcmConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        places = config.clique_size
        self.margin = places // 2 if config.boundary_padding else 0
        # Equation 7 has a filter bank for each place; stacked, they are a single convolution.
        self.banks = places if config.encoder == "cnn" and not config.shared_filters else 1
        self.encoder: Encoder
        if config.encoder == "cnn":
            words = Words(lexicon, config.freeze_embeddings)
            self.encoder = Cnn(words, self.banks * config.filters, config.filter_width, 0, torch.relu)
        else:
            self.encoder = build_encoder(config, lexicon)
        size = self.encoder.size // self.banks
        # Learnt only for boundary padding; otherwise they are zeros that fill up short documents.
        self.marks = nn.Parameter(torch.zeros(places, 2, size), requires_grad=config.boundary_padding)
        self.bilinear = nn.Parameter(torch.zeros(places - 1, size, size)) if config.similarity else None
        # Equation 5, with the similarities after the sentences rather than between them.
        self.hidden = nn.Linear(places * size + (places - 1) * config.similarity, config.hidden_size)
        self.output = nn.Linear(config.hidden_size, 1)
        self.dropout = nn.Dropout(config.dropout)
        if self.bilinear is not None:
            nn.init.normal_(self.bilinear, std=1 / size)

    def encode(self, batch: Batch) -> Encoded:
        places, _, size = self.marks.shape
        if self.training and self.config.word_dropout:
            dropped = torch.rand_like(batch.tokens, dtype=torch.float) < self.config.word_dropout
            batch = replace(batch, tokens=batch.tokens.masked_fill(dropped, 1))
        sentences = self.dropout(self.encoder(batch)).view(-1, self.banks, size).expand(-1, places, -1)
        sentences = batch.by_document(sentences).permute(2, 0, 1, 3)  # [L, D, N, F]
        slots = torch.cat([sentences, self.marks[:, None].expand(-1, len(batch.sizes), -1, -1)], dim=2)
        weights = self.hidden.weight[:, : places * size].view(-1, places, size).permute(1, 2, 0)  # [L, F, H]
        shares = slots.flatten(1, 2) @ weights + self.hidden.bias / places
        if self.bilinear is None:
            return Encoded(shares, None)
        left = (slots[:-1].flatten(1, 2) @ self.bilinear).view_as(slots[1:])
        return Encoded(shares, (left @ slots[1:].mT).flatten(1))

    def clique_logits(self, batch: Batch, encoded: Encoded, documents: Tensor, cliques: Tensor) -> Tensor:
        """[Q] equation 6 before the sigmoid, for `cliques` [Q, L] of slots in `documents` [Q]."""
        places, slots = self.config.clique_size, len(batch.places) + 2
        rows = documents[:, None] * slots + cliques
        place = torch.arange(places, device=rows.device)
        shares = encoded.shares.flatten(0, 1)
        hidden = functional.embedding_bag(place * encoded.shares.shape[1] + rows, shares, mode="sum")
        if encoded.similarities is not None:
            pairs = place[:-1] * encoded.similarities.shape[1] + rows[:, :-1] * slots + cliques[:, 1:]
            similarities = take(encoded.similarities.flatten(), pairs)
            hidden = hidden.addmm(similarities, self.hidden.weight[:, 1 - places :].T)
        return wide(self.output(hidden.tanh())[:, 0])

    def windows(self, batch: Batch, orders: Tensor) -> tuple[Tensor, Tensor]:
        """The cliques [D, P, W, L] of `orders` (equation 3), and which of them exist [D, P, W].

        A document shorter than the clique has one, filled up with end marks.
        """
        places, start = self.config.clique_size, len(batch.places)
        line = orders.masked_fill(~batch.mask[:, None], start + 1)
        line = functional.pad(line, (self.margin, 0), value=start)
        line = functional.pad(line, (0, max(self.margin, places - line.shape[2])), value=start + 1)
        cliques = line.unfold(2, places, 1)
        counts = (on_host(batch.sizes) + 2 * self.margin - places + 1).clamp(min=1)
        exists = torch.arange(cliques.shape[2]) < counts[:, None]
        return cliques, to_device(exists[:, None].expand(cliques.shape[:3]), batch.device)

    def shuffles(self, batch: Batch, gold: Tensor) -> Tensor:
        """[D, P, N] the orders that negatives come from."""
        if self.config.negative_sampling != "nearby":
            return batch.shuffles(0, self.config.negatives)
        # A sentence can overtake those that are fewer than 2L places ahead of it.
        delays = 2 * self.config.clique_size * batch.random(0, self.config.negatives, len(batch.places))
        moves = (batch.places + delays).masked_fill(~batch.mask[:, None], torch.inf).argsort(dim=2, stable=True)
        return gold[:, None].expand_as(moves).gather(2, moves)

    def examples(self, batch: Batch, gold: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Training cliques [D, P, W, L], and masks [D, P, W] of the positives and of the negatives."""
        cliques, exists = self.windows(batch, torch.cat([gold[:, None], self.shuffles(batch, gold)], dim=1))
        if self.config.negative_sampling == "replace":  # as Li and Hovy (2014) do
            cliques = one_replaced(batch, cliques)
        # A window of a shuffle that happens to be a true clique is no negative.
        position = torch.cat([gold.argsort(dim=1), -torch.ones_like(gold[:, :1]), batch.sizes[:, None]], dim=1)
        gaps = position.gather(1, cliques.flatten(1)).view_as(cliques).diff(dim=3)
        true = ((gaps == 1) | (gaps == 0)).all(dim=3)  # only a repeated mark has no gap
        positive = exists.clone()
        positive[:, 1:] = False
        return cliques, positive, exists & ~true

    def loss(self, batch: Batch, gold: Tensor) -> Loss:
        """Equation 8, with the negatives weighted so that both classes count about equally."""
        cliques, positive, negative = self.examples(batch.host, on_host(gold))
        used = (positive | negative).nonzero(as_tuple=True)
        chosen = used[0], cliques[used], positive[used].float()
        documents, cliques, labels = (to_device(each, batch.device) for each in chosen)
        logits = self.clique_logits(batch, self.encode(batch), documents, cliques)
        weights = labels + (1 - labels) / self.config.negatives
        total = functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")
        return Loss(total, weights.sum())

    def score(self, batch: Batch, encoded: Encoded, orders: Tensor) -> Tensor:
        """The logarithm of equation 9, divided by the number of cliques."""
        cliques, exists = self.windows(batch, orders)
        cells = cells_of(exists, batch.device)
        logits = self.clique_logits(batch, encoded, cells[0], cliques[cells])
        # In doubles: the log-probability of a sure clique would vanish beside the others in a float sum.
        terms = functional.logsigmoid(logits.double())
        return terms.new_zeros(exists.shape).index_put(cells, terms).sum(2) / exists.sum(2)

    def order(self, batch: Batch, encoded: Encoded) -> Tensor:
        return search(batch, self.config, self.extension(batch, encoded), partial(self.score, batch, encoded))

    def extension(self, batch: Batch, encoded: Encoded) -> Extend:
        return partial(self.extend, batch, encoded)

    def extend(self, batch: Batch, encoded: Encoded, beams: Beams) -> Tensor:
        places, start = self.config.clique_size, len(batch.places)
        size, placed = beams.free.shape[2], beams.prefix.shape[2] + 1
        history = functional.pad(beams.prefix, (self.margin, 0), value=start)[..., 1 - places :]
        history = history[:, :, None].expand(-1, -1, size, -1)
        lines = torch.cat([history, batch.places[:size, None].expand(*beams.free.shape, 1)], dim=3)[beams.cells]
        if placed == size:
            lines = functional.pad(lines, (0, max(self.margin, places - lines.shape[1])), value=start + 1)
        elif lines.shape[1] < places:
            # No clique is complete yet. Rank the prefixes by one that the start mark fills up: its
            # vector is zero there, so this is the opinion of the places that are known.
            lines = functional.pad(lines, (0, places - lines.shape[1]), value=start)
        cliques = lines.unfold(1, places, 1)
        documents = beams.documents[beams.cells[0]].repeat_interleave(cliques.shape[1])
        logits = self.clique_logits(batch, encoded, documents, cliques.flatten(0, 1))
        gains = functional.logsigmoid(logits.double()).view(len(lines), -1).sum(1)
        gains = gains.new_zeros(beams.free.shape).index_put(beams.cells, gains)
        return gains + beams.totals[..., None] if placed + self.margin > places else gains


def one_replaced(batch: Batch, cliques: Tensor) -> Tensor:
    """Each true clique of `cliques[:, 0]`, with one random place taken from the same window of each shuffle.

    If that sentence is in the clique already, the two change places, so that none occurs twice.
    """
    true = cliques[:, :1].expand_as(cliques)
    place = (batch.random(1, *cliques.shape[1:3]) * cliques.shape[3]).long()[..., None]
    leaving, entering = true.gather(3, place), cliques.gather(3, place)
    return torch.where(true == entering, leaving, true).scatter(3, place, entering)
