"""A hidden Markov model of a text, whose states are clusters of sentences (Barzilay and Lee 2004).

A sentence is a bag of *events*, each drawn given its state and a context: a word given the word before it,
or a production given nothing. One more state stands for the start and the end of the text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.parts import heartbeat
from cohlab.models.parts.decoders import SearchConfig
from cohlab.models.parts.documentwise import Floats, Ints
from cohlab.models.parts.parses import productions

EVENTS = 20_000  # the most frequent are kept, and the others ignored
CONTEXT_SHIFT = 40  # an event is an int64 with its context in the bits above these

Sentence = Ints  # its events
Text = Sequence[Sentence]


@dataclass(frozen=True, kw_only=True)
class MarkovConfig(SearchConfig):
    """The settings of an HMM over productions."""

    states: int = option(60, "clusters of sentences by their productions", low=2, high=200)
    smoothing: float = option(1.0, "added to the count of each production in each state", low=1e-9)
    transition_smoothing: float = option(0.3, "added to the count of each transition", low=1e-6)
    iterations: int = option(10, "most rounds of Viterbi re-estimation; 0 keeps the clusters", low=0, high=100)


def production_events(batch: Batch) -> list[Sentence]:
    """Return each sentence's productions, hashed into events that have no context."""
    assert batch.parses is not None

    def event(rule: str) -> int:
        return int.from_bytes(blake2b(rule.encode(), digest_size=CONTEXT_SHIFT // 8).digest())

    return [np.array([event(rule) for rule in rules]) for rules in productions(batch.parses)]


def bigram_events(batch: Batch) -> list[Sentence]:
    """Return each sentence's words, each with the word before it as context. The first word's is the padding."""
    host = batch.host
    words, starts = host.tokens.numpy(), (host.lengths.cumsum(0) - host.lengths).numpy()
    before = np.roll(words, 1)
    before[starts] = 0
    return np.split((before << CONTEXT_SHIFT) + words, starts[1:])


def texts(batch: Batch, sentences: list[Sentence]) -> list[Text]:
    """Group the `sentences` [S] of a batch by document."""
    return [sentences[start:end] for start, end in pairwise([0, *batch.host.sizes.cumsum(0).tolist()])]


@dataclass
class Trellis:
    """One document under a chain of Q states. It is a `Judge`."""

    evidence: Floats  # [n, Q] P(sentence | state) / P(sentence), which no order changes
    transitions: Floats  # [Q + 1, Q + 1] from row to column; the last state is the start and the end

    def _forward(self, prefixes: Ints) -> tuple[Floats, Floats]:
        """Return each prefix's log-likelihood [K] and the distribution [K, Q + 1] of its next state."""
        log_likelihood = np.zeros(len(prefixes))
        next_state = np.tile(self.transitions[-1], (len(prefixes), 1))
        for sentences in prefixes.T:
            joint = next_state[:, :-1] * self.evidence[sentences]  # [K, Q]
            mass = joint.sum(axis=1, keepdims=True)
            log_likelihood = log_likelihood + np.log(mass[:, 0])
            next_state = joint / mass @ self.transitions[:-1]
        return log_likelihood, next_state

    def scores(self, orders: Ints) -> Floats:
        """Return [P] the log-likelihood per transition, less that of the same sentences drawn independently."""
        distinct, restore = np.unique(orders, axis=0, return_inverse=True)  # equal orders must tie to the last bit
        log_likelihood, next_state = self._forward(distinct)
        with_end = log_likelihood + np.log(next_state[:, -1])
        return with_end[restore] / (orders.shape[1] + 1)

    def gains(self, prefixes: Ints) -> Floats:
        """Return [K, n] the log-likelihood that each sentence would add to each of `prefixes` [K, t]."""
        _, next_state = self._forward(prefixes)
        weights = next_state[:, :-1]  # [K, Q]
        if prefixes.shape[1] + 1 == len(self.evidence):  # the last sentence must also lead to the end
            weights = weights * self.transitions[:-1, -1]
        return np.log(np.ascontiguousarray(weights) @ self.evidence.T)


class Chain(nn.Module):
    """A hidden Markov model over sentences, with its estimation.

    `outcomes` is the number of events that a context can have; by default, as many as are seen.
    """

    def __init__(self, states: int, smoothing: float, config: MarkovConfig, outcomes: int | None = None) -> None:
        super().__init__()
        self.states, self.smoothing, self.config, self.outcomes = states, smoothing, config, outcomes
        self.keys: Tensor  # [EVENTS] sorted; the unused ones, at the front, are negative
        self.emissions: Tensor  # [EVENTS, Q] log-probabilities
        self.transitions: Tensor  # [Q + 1, Q + 1] probabilities
        self.shares: Tensor  # [Q] of the sentences that each state has
        self.register_buffer("keys", torch.full((EVENTS,), -1))
        self.register_buffer("emissions", torch.zeros(EVENTS, states))
        self.register_buffer("transitions", torch.full((states + 1, states + 1), 1 / (states + 1), dtype=torch.float64))
        self.register_buffer("shares", torch.full((states,), 1 / states, dtype=torch.float64))

    def counts(self, documents: Sequence[Text]) -> sparse.csr_array:
        """Return [sentences, EVENTS] how often each sentence holds each of the kept events."""
        keys = self.keys.cpu().numpy()
        sentences = [sentence for text in documents for sentence in text]
        events = np.concatenate(sentences)
        rows = np.repeat(np.arange(len(sentences)), [len(sentence) for sentence in sentences])
        columns = keys.searchsorted(events).clip(max=EVENTS - 1)
        known = keys[columns] == events
        return sparse.csr_array((np.ones(known.sum()), (rows[known], columns[known])), shape=(len(sentences), EVENTS))

    def trellises(self, documents: Sequence[Text]) -> list[Trellis]:
        """Return each document's trellis."""
        log_emissions = self.counts(documents) @ self.emissions.cpu().numpy()  # [sentences, Q]
        evidence = np.exp(log_emissions - log_emissions.max(axis=1, keepdims=True))
        evidence /= (evidence * self.shares.cpu().numpy()).sum(axis=1, keepdims=True)
        by_document = np.split(evidence, np.cumsum([len(text) for text in documents])[:-1])
        transitions = self.transitions.cpu().numpy()
        return [Trellis(document_evidence, transitions) for document_evidence in by_document]

    def fit(self, documents: Sequence[Text], seed: int) -> None:
        """Cluster the sentences of `documents`, which are in their true order, then refine by Viterbi re-estimation."""
        events = np.concatenate([sentence for text in documents for sentence in text])
        keys, frequencies = np.unique(events, return_counts=True)
        kept = np.sort(keys[np.argsort(-frequencies, kind="stable")[:EVENTS]])
        self.keys.copy_(torch.from_numpy(np.pad(kept, (EVENTS - len(kept), 0), constant_values=-1)))

        counts = self.counts(documents)
        ends = np.cumsum([len(text) for text in documents])
        labels = _clusters(counts, self.states, seed)  # each sentence's state
        self._estimate(counts, labels, ends)
        for _ in range(self.config.iterations):
            heartbeat.beat()
            by_document = np.split(counts @ self.emissions.cpu().numpy(), ends[:-1])
            log_transitions = np.log(self.transitions.cpu().numpy())
            new_labels = np.concatenate([viterbi(log_emissions, log_transitions) for log_emissions in by_document])
            if (new_labels == labels).all():
                break
            labels = new_labels
            self._estimate(counts, labels, ends)

    def _estimate(self, counts: sparse.csr_array, labels: Ints, ends: Ints) -> None:
        """Set the emissions and transitions to their smoothed frequencies, given each sentence's state."""
        keys, states = self.keys.cpu().numpy(), self.states
        used = keys >= 0
        members = sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)), (len(labels), states))
        events = (counts.T @ members).toarray()[used]  # [used events, Q]
        # P(event | context, state) = (count + smoothing) / (the context's count + smoothing * outcomes)
        _, context_starts, context = np.unique(keys[used] >> CONTEXT_SHIFT, return_index=True, return_inverse=True)
        totals = np.add.reduceat(events, context_starts)[context] + self.smoothing * (self.outcomes or used.sum())
        self.emissions[EVENTS - len(events) :] = torch.from_numpy(np.log((events + self.smoothing) / totals))

        path = np.insert(labels, [0, *ends], states)  # with the start and end state around each document
        steps = np.full((states + 1, states + 1), self.config.transition_smoothing)
        np.add.at(steps, (path[:-1], path[1:]), 1)
        self.transitions.copy_(torch.from_numpy(steps / steps.sum(axis=1, keepdims=True)))
        self.shares.copy_(torch.from_numpy(steps[:-1].sum(axis=1) / steps[:-1].sum()))


def _clusters(counts: sparse.csr_array, states: int, seed: int) -> Ints:
    """Return each sentence's cluster, by repeated bisection on the cosines of the sentences' events."""
    from sklearn.cluster import BisectingKMeans
    from sklearn.preprocessing import normalize

    points = normalize(counts[:, np.unique(counts.indices)])
    points.indices, points.indptr = points.indices.astype(np.int32), points.indptr.astype(np.int32)
    clustering = BisectingKMeans(min(states, points.shape[0]), random_state=seed % 2**32)
    return clustering.fit(points).labels_.astype(np.int64)


def viterbi(logs: Floats, transitions: Floats) -> Ints:
    """Return the likeliest states [n], given the logarithms of emissions [n, Q] and transitions [Q + 1, Q + 1]."""
    best = transitions[-1, :-1] + logs[0]  # [Q] of the best path that ends in each state
    origins = []
    for sentence in logs[1:]:
        paths = best[:, None] + transitions[:-1, :-1]
        origins.append(paths.argmax(axis=0))
        best = paths.max(axis=0) + sentence
    path = [(best + transitions[:-1, -1]).argmax()]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return np.array(path[::-1])
