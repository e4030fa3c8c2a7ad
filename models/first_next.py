"""Context is Key, VI: pick the first sentence, then again and again the next, as a selection sort does.

A *state* is one step of one order: the sentences placed so far, and those still free. The states of
all steps and documents are scored together.
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cohlab.models.base import Lexicon, Loss
from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.parts.decoders import Beams, Extend, SearchConfig, search
from cohlab.models.parts.devices import cells_of, counted_cells, on_host, to_device
from cohlab.models.parts.encoders import EncoderName, NeuralConfig, NeuralModel, build_encoder
from cohlab.models.parts.layers import SequenceEncoder, head, take

CELLS = 1 << 17  # (state, sentence) pairs scored at once; bounds the memory


@dataclass(frozen=True, kw_only=True)
class FirstNextConfig(NeuralConfig, SearchConfig):
    """The settings of `first_next`. The features are numbered as in the paper."""

    candidate: bool = option(True, "feature 1: the candidate sentence")
    previous: bool = option(True, "feature 2: the sentence placed last")
    second_previous: bool = option(True, "feature 3: the sentence placed before that")
    offset: bool = option(True, "feature 4: the number of sentences placed")
    offset_ratio: bool = option(True, "feature 5: that number, scaled to lie between 0 and 1")
    right_context: bool = option(True, "feature 6: an LSTM over the free sentences, the candidate among them")
    context_size: int = option(32, "cells of that LSTM, in each direction", low=1, high=4096)
    negatives: Literal["one", "all"] = option("all", "wrong candidates trained on at each step")
    layers: int = option(2, "hidden layers", low=1, high=16)
    encoder: EncoderName = "bilstm"
    epochs: int = 6
    beam_width: int = 1


class States(NamedTuple):
    """R states, from any documents and steps."""

    documents: Tensor  # [R] index into D
    recent: Tensor  # [R, 2] the sentence placed before the last, and the last; -1 where there is none
    free: Tensor  # [R, N]
    counts: Tensor | None = None  # [R] of the free sentences, on the host

    def left(self) -> Tensor:
        """Return [R] the number of free sentences, on the host."""
        return on_host(self.free).sum(1) if self.counts is None else self.counts


class Encoded(NamedTuple):
    """The sentence vectors, and their terms in the classifier's first layer."""

    sentences: Tensor  # [S, F]
    terms: dict[str, Tensor]  # [S + 1, H] for features 1 to 3; the last row is zero, for "none"


def states_of(batch: Batch, orders: Tensor) -> tuple[States, Tensor, Tensor]:
    """Return the states along `orders` [D, P, N], the sentence [R] chosen in each, and their mask [D, P, N].

    An order's last step leaves no choice, and so has no state.
    """
    host = batch.host
    has_choice = (host.places < host.sizes[:, None] - 1)[:, None].expand(orders.shape)
    cells = has_choice.nonzero()  # [R, 3]
    document, order, step = to_device(cells, batch.device).unbind(1)
    positions = orders.argsort(dim=2)[document, order]  # [R, N]
    free = (positions >= step[:, None]) & batch.mask[document]
    recent = functional.pad(orders, (2, 0), value=-1).unfold(2, 2, 1)[document, order, step]
    free_counts = host.sizes[cells[:, 0]] - cells[:, 2]
    states = States(document, recent, free, free_counts)
    return states, orders[document, order, step], to_device(has_choice, batch.device)


class FirstNext(NeuralModel[FirstNextConfig]):
    """Classifies whether a free sentence comes next, given those that have been placed."""

    config_type = FirstNextConfig

    def __init__(self, config: FirstNextConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        self.encoder = build_encoder(config, lexicon)
        size, hidden = self.encoder.size, config.hidden_size
        # The first layer over the joined features is the sum of a term for each.
        used = [name for name in ("candidate", "previous", "second_previous") if getattr(config, name)]
        self.roles = nn.ModuleDict({name: nn.Linear(size, hidden, bias=False) for name in used})
        self.offsets = nn.Linear(2, hidden)
        if config.right_context:
            self.reader = SequenceEncoder(size, config.context_size, bidirectional=True)
            self.context = nn.Linear(self.reader.size, hidden, bias=False)
        self.head = head(hidden, config.layers, config.dropout)

    def encode(self, batch: Batch) -> Encoded:
        """Encode the sentences, and compute each one's term as the candidate and as a previous sentence."""
        sentences = self.encoder(batch)
        terms = {name: functional.pad(layer(sentences), (0, 0, 0, 1)) for name, layer in self.roles.items()}
        return Encoded(sentences, terms)

    def logits(self, batch: Batch, encoded: Encoded, states: States, candidates: Tensor) -> Tensor:
        """Return the classifier's logit for each true entry of `candidates` [R, N]."""
        starts, sizes = batch.starts[states.documents], batch.sizes[states.documents]  # [R]

        # Features 4 and 5. A tenth of the offset keeps it on the scale of the other inputs.
        step = sizes - states.free.sum(1)
        offsets = torch.stack([step / 10, step / (sizes - 1)], dim=1)
        if not self.config.offset:
            offsets[:, 0].zero_()
        if not self.config.offset_ratio:
            offsets[:, 1].zero_()
        hidden = self.offsets(offsets)  # [R, H]

        # Features 3 and 2.
        no_sentence = len(encoded.sentences)
        recent_rows = torch.where(states.recent < 0, no_sentence, starts[:, None] + states.recent)  # [R, 2]
        for column, name in enumerate(("second_previous", "previous")):
            if name in encoded.terms:
                hidden = hidden + take(encoded.terms[name], recent_rows[:, column])

        # Feature 6. The LSTM reads the free sentences in their order of arrival, which is a shuffle.
        free_counts = states.left()
        state, sentence = counted_cells(states.free, int(free_counts.sum()))
        if self.config.right_context:
            context = self.reader(encoded.sentences, starts[state] + sentence, to_device(free_counts, batch.device))
            hidden = hidden + self.context(context)

        # Feature 1, the only one that differs among a state's candidates.
        if candidates is not states.free:
            state, sentence = cells_of(candidates, batch.device)
        hidden = take(hidden, state)  # [candidates, H]
        if self.config.candidate:
            hidden = hidden + take(encoded.terms["candidate"], starts[state] + sentence)
        return self.head(hidden)

    def loss(self, batch: Batch, gold: Tensor) -> Loss:
        """Return the binary cross-entropy. At each step the wrong candidates together weigh as much as the right."""
        host, send = batch.host, partial(to_device, device=batch.device)
        states, chosen, has_choice = states_of(host, on_host(gold)[:, None])
        right = host.places == chosen[:, None]  # [R, N]
        wrong = states.free & ~right
        if self.config.negatives == "one":
            draws = host.random(0, len(host.places), len(host.places))[has_choice[:, 0]]  # [R, N]
            wrong = host.places == draws.masked_fill(~wrong, -1).argmax(dim=1, keepdim=True)
        used = right | wrong
        labels = send(right[used].float())
        weights = send(torch.where(right, 1, wrong / wrong.sum(1, keepdim=True))[used])
        states = States(send(states.documents), send(states.recent), send(states.free), states.counts)
        logits = self.logits(batch, self.encode(batch), states, send(used))
        total = functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")
        return Loss(total, weights.sum())

    def log_probabilities(self, batch: Batch, encoded: Encoded, states: States) -> Tensor:
        """Return [R, N] the log-probability that each free sentence comes next.

        The softmax makes the steps comparable, which the beam search needs.
        """
        chunk_size = max(1, CELLS // states.free.shape[1])
        fields = (states.documents, states.recent, states.free, states.left())
        padded_logits = []
        for chunk_fields in zip(*(field.split(chunk_size) for field in fields), strict=True):
            chunk = States(*chunk_fields)
            logits = self.logits(batch, encoded, chunk, chunk.free)
            cells = counted_cells(chunk.free, len(logits))
            padded_logits.append(logits.new_full(chunk.free.shape, -torch.inf).index_put(cells, logits))
        return torch.cat(padded_logits).log_softmax(dim=1)

    def score(self, batch: Batch, encoded: Encoded, orders: Tensor) -> Tensor:
        """Return [D, P] 1 + log p(order) / log n!, which is one for certainty and zero for chance at any length."""
        states, chosen, has_choice = states_of(batch, orders)
        terms = torch.zeros(orders.shape, dtype=torch.float64, device=orders.device)
        if len(chosen):
            steps = self.log_probabilities(batch, encoded, states).gather(1, chosen[:, None])[:, 0]
            terms[cells_of(has_choice, batch.device)] = steps.double()
        log_order_count = torch.lgamma(batch.sizes.double() + 1)[:, None]  # log n!
        return (terms.sum(2) + log_order_count) / log_order_count.clamp(min=1e-9)

    def order(self, batch: Batch, encoded: Encoded) -> Tensor:
        return search(batch, self.config, self.extension(batch, encoded), partial(self.score, batch, encoded))

    def extension(self, batch: Batch, encoded: Encoded) -> Extend:
        return partial(self.extend, batch, encoded)

    def extend(self, batch: Batch, encoded: Encoded, beams: Beams) -> Tensor:
        """Return [G, K, n] the log-probability of each prefix with each sentence added."""
        document_count, width, size = beams.free.shape
        placed = beams.prefix.shape[2]
        if placed == size - 1:  # the last sentence is certain
            return beams.totals[..., None].expand(-1, -1, size)
        states = States(
            documents=beams.documents.repeat_interleave(width),
            recent=functional.pad(beams.prefix, (2, 0), value=-1)[..., -2:].flatten(0, 1),
            free=beams.free.flatten(0, 1),
            counts=torch.full((document_count * width,), size - placed),
        )
        return beams.totals[..., None] + self.log_probabilities(batch, encoded, states).view_as(beams.free)
