"""The deep coherence model (Cui, Li, Zhang and Zhang 2017). Equation numbers are the paper's.

A convolution encodes each sentence (equations 2 and 7). A clique is a window of L sentences (3). Its sentences and
the similarities of its neighbours (4) are joined (5), and a hidden layer gives the probability that it is coherent (6).
Training tells true cliques from shuffled ones (8), and a text's score is the product over its cliques (9).

The paper gives no hidden size or activation; we use tanh. It calls its convolution wide while equation 2 is narrow;
we follow the equation.

Shapes beyond those of batch.py: L places in a clique, W cliques in an order, Q cliques in all. A clique lists *slots*:
0 to N - 1 are a document's sentences, N is the padding before its start, and N + 1 the padding after its end.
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

UNKNOWN_WORD = 1  # its row in the vocabulary


@dataclass(frozen=True, kw_only=True)
class DcmConfig(NeuralConfig, SearchConfig):
    """The settings of `dcm`."""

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
    """Everything that depends on one sentence or one pair, computed once for all cliques."""

    shares: Tensor  # [L, D * (N + 2), H] each sentence's part of W_h x_join + b_h, in each place
    similarities: Tensor | None  # [L - 1, D * (N + 2) * (N + 2)] equation 4, for each pair


class Dcm(NeuralModel[DcmConfig]):
    """Classifies windows of sentences as coherent or not."""

    config_type = DcmConfig
    metric = "discrimination"

    def __init__(self, config: DcmConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        places = config.clique_size
        self.margin = places // 2 if config.boundary_padding else 0  # slots of padding at each end
        # Equation 7 has a filter bank for each place; stacked, they are a single convolution.
        self.banks = places if config.encoder == "cnn" and not config.shared_filters else 1
        self.encoder: Encoder
        if config.encoder == "cnn":
            words = Words(lexicon, config.freeze_embeddings)
            self.encoder = Cnn(words, self.banks * config.filters, config.filter_width, 0, torch.relu)
        else:
            self.encoder = build_encoder(config, lexicon)
        size = self.encoder.size // self.banks
        # [L, 2, F] the vectors of the start and end slots. Without boundary padding they stay zero, and only fill
        # up a document that is shorter than a clique.
        self.marks = nn.Parameter(torch.zeros(places, 2, size), requires_grad=config.boundary_padding)
        # [L - 1, F, F] the matrices of equation 4.
        self.bilinear = nn.Parameter(torch.zeros(places - 1, size, size)) if config.similarity else None
        # Equation 5, with the similarities after the sentences rather than between them.
        joined_size = places * size
        if config.similarity:
            joined_size += places - 1
        self.hidden = nn.Linear(joined_size, config.hidden_size)
        self.output = nn.Linear(config.hidden_size, 1)
        self.dropout = nn.Dropout(config.dropout)
        if self.bilinear is not None:
            nn.init.normal_(self.bilinear, std=1 / size)

    def encode(self, batch: Batch) -> Encoded:
        """Encode the sentences, and apply equation 4 and the linear part of the hidden layer to every slot."""
        places, _, size = self.marks.shape
        if self.training and self.config.word_dropout:
            dropped = torch.rand_like(batch.tokens, dtype=torch.float) < self.config.word_dropout
            batch = replace(batch, tokens=batch.tokens.masked_fill(dropped, UNKNOWN_WORD))
        sentences = self.dropout(self.encoder(batch)).view(-1, self.banks, size).expand(-1, places, -1)  # [S, L, F]
        sentences = batch.by_document(sentences).permute(2, 0, 1, 3)  # [L, D, N, F]
        boundaries = self.marks[:, None].expand(-1, len(batch.sizes), -1, -1)  # [L, D, 2, F]
        slots = torch.cat([sentences, boundaries], dim=2)  # [L, D, N + 2, F]

        weights = self.hidden.weight[:, : places * size].view(-1, places, size).permute(1, 2, 0)  # [L, F, H]
        shares = slots.flatten(1, 2) @ weights + self.hidden.bias / places
        if self.bilinear is None:
            return Encoded(shares, None)
        left = (slots[:-1].flatten(1, 2) @ self.bilinear).view_as(slots[1:])  # [L - 1, D, N + 2, F]
        similarities = left @ slots[1:].mT  # [L - 1, D, N + 2, N + 2]
        return Encoded(shares, similarities.flatten(1))

    def clique_logits(self, batch: Batch, encoded: Encoded, documents: Tensor, cliques: Tensor) -> Tensor:
        """Return [Q] equation 6 before the sigmoid, for `cliques` [Q, L] of slots in `documents` [Q]."""
        places, slot_count = self.config.clique_size, len(batch.places) + 2
        rows = documents[:, None] * slot_count + cliques  # [Q, L] index into D * (N + 2)
        place = torch.arange(places, device=rows.device)
        share_rows = place * encoded.shares.shape[1] + rows
        hidden = functional.embedding_bag(share_rows, encoded.shares.flatten(0, 1), mode="sum")  # [Q, H]
        if encoded.similarities is not None:
            neighbours = place[:-1] * encoded.similarities.shape[1] + rows[:, :-1] * slot_count + cliques[:, 1:]
            similarities = take(encoded.similarities.flatten(), neighbours)  # [Q, L - 1]
            hidden = hidden.addmm(similarities, self.hidden.weight[:, -(places - 1) :].T)
        return wide(self.output(hidden.tanh())[:, 0])

    def windows(self, batch: Batch, orders: Tensor) -> tuple[Tensor, Tensor]:
        """Return the cliques [D, P, W, L] of `orders` (equation 3), and a mask [D, P, W] of those that exist.

        A document shorter than the clique has one, filled up with the end slot.
        """
        places = self.config.clique_size
        start_slot, end_slot = len(batch.places), len(batch.places) + 1
        padded = orders.masked_fill(~batch.mask[:, None], end_slot)
        padded = functional.pad(padded, (self.margin, 0), value=start_slot)
        padded = functional.pad(padded, (0, max(self.margin, places - padded.shape[2])), value=end_slot)
        cliques = padded.unfold(2, places, 1)
        counts = (on_host(batch.sizes) + 2 * self.margin - places + 1).clamp(min=1)  # [D]
        exists = torch.arange(cliques.shape[2]) < counts[:, None]
        return cliques, to_device(exists[:, None].expand(cliques.shape[:3]), batch.device)

    def shuffles(self, batch: Batch, gold: Tensor) -> Tensor:
        """Return [D, P, N] the orders that negative cliques come from."""
        if self.config.negative_sampling != "nearby":
            return batch.shuffles(0, self.config.negatives)
        # A sentence can overtake those that are fewer than 2L places ahead of it.
        delays = 2 * self.config.clique_size * batch.random(0, self.config.negatives, len(batch.places))
        moves = (batch.places + delays).masked_fill(~batch.mask[:, None], torch.inf).argsort(dim=2, stable=True)
        return gold[:, None].expand_as(moves).gather(2, moves)

    def examples(self, batch: Batch, gold: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return training cliques [D, P, W, L], and masks [D, P, W] of the positives and of the negatives."""
        orders = torch.cat([gold[:, None], self.shuffles(batch, gold)], dim=1)  # the true one first
        cliques, exists = self.windows(batch, orders)
        if self.config.negative_sampling == "replace":  # as Li and Hovy (2014) do
            cliques = one_replaced(batch, cliques)
        positive = exists.clone()
        positive[:, 1:] = False
        # A window of a shuffle that happens to be a true clique is no negative.
        before_start, after_end = -torch.ones_like(gold[:, :1]), batch.sizes[:, None]
        position = torch.cat([gold.argsort(dim=1), before_start, after_end], dim=1)  # [D, N + 2] of each slot
        gaps = position.gather(1, cliques.flatten(1)).view_as(cliques).diff(dim=3)
        is_true = ((gaps == 1) | (gaps == 0)).all(dim=3)  # only a repeated padding slot has no gap
        return cliques, positive, exists & ~is_true

    def loss(self, batch: Batch, gold: Tensor) -> Loss:
        """Return equation 8, with the negatives weighted so that both classes count about equally."""
        cliques, positive, negative = self.examples(batch.host, on_host(gold))
        used = (positive | negative).nonzero(as_tuple=True)
        documents = to_device(used[0], batch.device)  # [Q]
        cliques = to_device(cliques[used], batch.device)  # [Q, L]
        labels = to_device(positive[used].float(), batch.device)  # [Q]
        logits = self.clique_logits(batch, self.encode(batch), documents, cliques)
        weights = labels + (1 - labels) / self.config.negatives
        total = functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")
        return Loss(total, weights.sum())

    def score(self, batch: Batch, encoded: Encoded, orders: Tensor) -> Tensor:
        """Return [D, P] the logarithm of equation 9, divided by the number of cliques."""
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
        """Return [G, K, n] the score of each prefix plus the cliques that each sentence would complete."""
        places = self.config.clique_size
        start_slot, end_slot = len(batch.places), len(batch.places) + 1
        size, placed = beams.free.shape[2], beams.prefix.shape[2] + 1

        # For each free sentence of each beam, a tail: the last L - 1 slots of the prefix, then that sentence.
        recent = functional.pad(beams.prefix, (self.margin, 0), value=start_slot)[..., -(places - 1) :]
        recent = recent[:, :, None].expand(-1, -1, size, -1)
        candidates = batch.places[:size, None].expand(*beams.free.shape, 1)
        tails = torch.cat([recent, candidates], dim=3)[beams.cells]  # [candidates, at most L]
        if placed == size:
            tails = functional.pad(tails, (0, max(self.margin, places - tails.shape[1])), value=end_slot)
        elif tails.shape[1] < places:
            # No clique is complete yet. Rank the prefixes by one that the start slot fills up: its
            # vector is zero there, so this is the opinion of the places that are known.
            tails = functional.pad(tails, (0, places - tails.shape[1]), value=start_slot)

        cliques = tails.unfold(1, places, 1)  # [candidates, new cliques, L]
        documents = beams.documents[beams.cells[0]].repeat_interleave(cliques.shape[1])
        logits = self.clique_logits(batch, encoded, documents, cliques.flatten(0, 1))
        gains = functional.logsigmoid(logits.double()).view(len(tails), -1).sum(1)
        gains = gains.new_zeros(beams.free.shape).index_put(beams.cells, gains)
        if placed + self.margin <= places:  # the prefix has no complete clique, so its total was only for ranking
            return gains
        return gains + beams.totals[..., None]


def one_replaced(batch: Batch, cliques: Tensor) -> Tensor:
    """Return each true clique of `cliques[:, 0]` with one random place taken from the same window of each shuffle.

    If that sentence is in the clique already, the two change places, so that none occurs twice.
    """
    true_cliques = cliques[:, :1].expand_as(cliques)  # [D, P, W, L]
    place = (batch.random(1, *cliques.shape[1:3]) * cliques.shape[3]).long()[..., None]
    leaving, entering = true_cliques.gather(3, place), cliques.gather(3, place)
    return torch.where(true_cliques == entering, leaving, true_cliques).scatter(3, place, entering)
