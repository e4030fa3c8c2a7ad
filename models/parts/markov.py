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
from cohlab.models.parts.decoders import SearchConfig
from cohlab.models.parts.documentwise import Floats, Ints
from cohlab.models.parts.parses import productions

EVENTS = 20_000  # the most frequent are kept, and the others ignored
CONTEXT_SHIFT = 40  # an event is an int64 with its context in the bits above these

Sentence = Ints  # its events
Text = Sequence[Sentence]


@dataclass(frozen=True, kw_only=True)
class MarkovConfig(SearchConfig):
    states: int = option(60, "clusters of sentences by their productions", low=2, high=200)
    smoothing: float = option(1.0, "added to the count of each production in each state", low=1e-9)
    transition_smoothing: float = option(0.3, "added to the count of each transition", low=1e-6)
    iterations: int = option(10, "most rounds of Viterbi re-estimation; 0 keeps the clusters", low=0, high=100)


def production_events(batch: Batch) -> list[Sentence]:
    assert batch.parses is not None
    return [
        np.array([int.from_bytes(blake2b(rule.encode(), digest_size=CONTEXT_SHIFT // 8).digest()) for rule in rules])
        for rules in productions(batch.parses)
    ]


def bigram_events(batch: Batch) -> list[Sentence]:
    """The first word's context is the padding's row."""
    host = batch.host
    words, starts = host.tokens.numpy(), (host.lengths.cumsum(0) - host.lengths).numpy()
    before = np.roll(words, 1)
    before[starts] = 0
    return np.split((before << CONTEXT_SHIFT) + words, starts[1:])


def texts(batch: Batch, sentences: list[Sentence]) -> list[Text]:
    return [sentences[start:end] for start, end in pairwise([0, *batch.host.sizes.cumsum(0).tolist()])]


@dataclass
class Trellis:
    """One document under a chain of Q states."""

    evidence: Floats  # [n, Q] P(sentence | state) / P(sentence), which no order changes
    transitions: Floats  # [Q + 1, Q + 1]

    def _forward(self, prefixes: Ints) -> tuple[Floats, Floats]:
        """The log-likelihood [K] of each prefix, and the distribution [K, Q + 1] of the state after it."""
        total, ahead = np.zeros(len(prefixes)), np.tile(self.transitions[-1], (len(prefixes), 1))
        for sentences in prefixes.T:
            joint = ahead[:, :-1] * self.evidence[sentences]
            mass = joint.sum(axis=1, keepdims=True)
            total, ahead = total + np.log(mass[:, 0]), joint / mass @ self.transitions[:-1]
        return total, ahead

    def scores(self, orders: Ints) -> Floats:
        """The log-likelihood for each transition, less that of the same sentences drawn independently."""
        distinct, restore = np.unique(orders, axis=0, return_inverse=True)  # equal orders must tie to the last bit
        total, ahead = self._forward(distinct)
        return (total + np.log(ahead[:, -1]))[restore] / (orders.shape[1] + 1)

    def gains(self, prefixes: Ints) -> Floats:
        _, ahead = self._forward(prefixes)
        last = prefixes.shape[1] + 1 == len(self.evidence)
        return np.log(ahead[:, :-1] * (self.transitions[:-1, -1] if last else 1) @ self.evidence.T)


class Chain(nn.Module):
    """`outcomes` is the number of events that a context can have; by default, as many as are seen."""

    def __init__(self, states: int, smoothing: float, config: MarkovConfig, outcomes: int | None = None) -> None:
        super().__init__()
        self.states, self.smoothing, self.config, self.outcomes = states, smoothing, config, outcomes
        self.keys: Tensor  # sorted; the unused ones, at the front, are negative
        self.emissions: Tensor  # log-probabilities
        self.transitions: Tensor
        self.shares: Tensor  # of the sentences that each state has
        self.register_buffer("keys", torch.full((EVENTS,), -1))
        self.register_buffer("emissions", torch.zeros(EVENTS, states))
        self.register_buffer("transitions", torch.full((states + 1, states + 1), 1 / (states + 1), dtype=torch.float64))
        self.register_buffer("shares", torch.full((states,), 1 / states, dtype=torch.float64))

    def counts(self, documents: Sequence[Text]) -> sparse.csr_array:
        """[sentences, EVENTS]"""
        sentences, keys = [each for text in documents for each in text], self.keys.cpu().numpy()
        events = np.concatenate(sentences)
        rows = np.repeat(np.arange(len(sentences)), [len(each) for each in sentences])
        columns = keys.searchsorted(events).clip(max=EVENTS - 1)
        known = keys[columns] == events
        return sparse.csr_array((np.ones(known.sum()), (rows[known], columns[known])), shape=(len(sentences), EVENTS))

    def trellises(self, documents: Sequence[Text]) -> list[Trellis]:
        logs = self.counts(documents) @ self.emissions.cpu().numpy()
        evidence = np.exp(logs - logs.max(axis=1, keepdims=True))
        evidence /= (evidence * self.shares.cpu().numpy()).sum(axis=1, keepdims=True)
        parts = np.split(evidence, np.cumsum([len(text) for text in documents])[:-1])
        transitions = self.transitions.cpu().numpy()
        return [Trellis(each, transitions) for each in parts]

    def fit(self, documents: Sequence[Text], seed: int) -> None:
        """`documents` are in their true order."""
        keys, frequencies = np.unique(np.concatenate([each for text in documents for each in text]), return_counts=True)
        kept = np.sort(keys[np.argsort(-frequencies, kind="stable")[:EVENTS]])
        self.keys.copy_(torch.from_numpy(np.pad(kept, (EVENTS - len(kept), 0), constant_values=-1)))
        counts, ends = self.counts(documents), np.cumsum([len(text) for text in documents])
        labels = _clusters(counts, self.states, seed)
        self._estimate(counts, labels, ends)
        for _ in range(self.config.iterations):
            logs, transitions = counts @ self.emissions.cpu().numpy(), np.log(self.transitions.cpu().numpy())
            before, labels = labels, np.concatenate([viterbi(each, transitions) for each in np.split(logs, ends[:-1])])
            if (labels == before).all():
                break
            self._estimate(counts, labels, ends)

    def _estimate(self, counts: sparse.csr_array, labels: Ints, ends: Ints) -> None:
        keys, states = self.keys.cpu().numpy(), self.states
        used = keys >= 0
        members = sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)), (len(labels), states))
        events = (counts.T @ members).toarray()[used]
        _, first, context = np.unique(keys[used] >> CONTEXT_SHIFT, return_index=True, return_inverse=True)
        totals = np.add.reduceat(events, first)[context] + self.smoothing * (self.outcomes or used.sum())
        self.emissions[EVENTS - len(events) :] = torch.from_numpy(np.log((events + self.smoothing) / totals))

        path = np.insert(labels, [0, *ends], states)
        steps = np.full((states + 1, states + 1), self.config.transition_smoothing)
        np.add.at(steps, (path[:-1], path[1:]), 1)
        self.transitions.copy_(torch.from_numpy(steps / steps.sum(axis=1, keepdims=True)))
        self.shares.copy_(torch.from_numpy(steps[:-1].sum(axis=1) / steps[:-1].sum()))


def _clusters(counts: sparse.csr_array, states: int, seed: int) -> Ints:
    """By repeated bisection, on the cosines of the sentences' events."""
    from sklearn.cluster import BisectingKMeans
    from sklearn.preprocessing import normalize

    points = normalize(counts[:, np.unique(counts.indices)])
    points.indices, points.indptr = points.indices.astype(np.int32), points.indptr.astype(np.int32)
    clustering = BisectingKMeans(min(states, points.shape[0]), random_state=seed % 2**32)
    return clustering.fit(points).labels_.astype(np.int64)


def viterbi(logs: Floats, transitions: Floats) -> Ints:
    """The likeliest states [n], for the logarithms of emissions [n, Q] and of transitions [Q + 1, Q + 1]."""
    best, origins = transitions[-1, :-1] + logs[0], []
    for sentence in logs[1:]:
        paths = best[:, None] + transitions[:-1, :-1]
        origins.append(paths.argmax(axis=0))
        best = paths.max(axis=0) + sentence
    path = [(best + transitions[:-1, -1]).argmax()]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return np.array(path[::-1])
