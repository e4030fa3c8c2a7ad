"""The entity grid (Barzilay and Lapata 2008): a linear ranker over the frequencies of role transitions.

A transition is one entity's roles in a few consecutive sentences. No resolver is run, since it would read the
text in its true order: with `coreference` nouns of one lemma are one entity, and pronouns are none.

A transition is coded as a number in base `ROLES`: its first digit is 1 for a salient entity, and the roles follow.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from cohlab.models.base import Examples, Lexicon
from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.parts.decoders import SearchConfig
from cohlab.models.parts.documentwise import DocumentwiseModel, Floats, Ints, both_ways, sample
from cohlab.models.parts.parses import grids

ROLES = 4  # absent, other, object and subject
SALIENT_MENTIONS = 2  # an entity that is mentioned this often is salient


@dataclass(frozen=True, kw_only=True)
class EntityGridConfig(SearchConfig):
    """The settings of `entity_grid`."""

    coreference: bool = option(True, "nouns are one entity if their lemmas match; false needs the same spelling")
    syntax: bool = option(True, "tell subjects, objects and others apart; false knows only present and absent")
    salience: bool = option(True, "count the entities that are mentioned at least twice apart from the rest")
    transition_length: int = option(3, "sentences in the longest transition; the shortest has 2", low=2, high=4)
    scaling: bool = option(True, "scale the frequencies, which differ a thousandfold, before the ranker is fitted")
    penalty: float = option(0.1, "L2 penalty of the ranker, beside its mean loss", low=1e-9)


@dataclass(frozen=True)
class Grid:
    """One document's entity grid, with the ranker's weights. It is a `Judge`."""

    roles: NDArray[np.int8]  # [n, entities]
    salient: NDArray[np.bool_]  # [entities]
    weights: dict[int, Floats]  # for each length, [2 * ROLES ** length] by the transition's code

    def transitions(self, length: int) -> int:
        """Return the number of transitions of this length in the grid, or 1 if there is none."""
        size, entities = self.roles.shape
        return max((size - length + 1) * entities, 1)

    def features(self, order: Ints) -> Floats:
        """Return each transition's frequency in `order` [n], as a share of all transitions of its length."""
        roles = self.roles[order]
        codes = self.salient * np.int16(ROLES) + roles  # [n, entities] of the transitions of length 1
        frequencies = []
        for length, weights in self.weights.items():
            codes = codes[:-1] * ROLES + roles[length - 1 :]  # each grows by the next sentence's role
            frequencies.append(np.bincount(codes.ravel(), minlength=len(weights)) / self.transitions(length))
        return np.concatenate(frequencies)

    def scores(self, orders: Ints) -> Floats:
        """Return [P] the ranker's score of each of `orders` [P, n]."""
        weights = np.concatenate(list(self.weights.values()))
        return np.array([(self.features(order) * weights).sum() for order in orders])

    @cached_property
    def one_hot(self) -> NDArray[np.float32]:
        """[entities * ROLES, n] 1 where an entity has that role in a sentence."""
        return np.eye(ROLES, dtype=np.float32)[self.roles].reshape(len(self.roles), -1).T

    def gains(self, prefixes: Ints) -> Floats:
        """Return [K, n] the weight of the transitions that each sentence would complete after `prefixes` [K, t]."""
        worth = np.zeros((len(prefixes), len(self.salient), ROLES), np.float32)  # of each entity's next role
        for length, weights in self.weights.items():
            if length <= prefixes.shape[1] + 1:
                codes = self.salient.astype(np.int64)
                for sentences in prefixes[:, -(length - 1) :].T:
                    codes = codes * ROLES + self.roles[sentences]
                worth += weights.reshape(-1, ROLES)[codes] / self.transitions(length)
        return (worth.reshape(len(prefixes), -1) @ self.one_hot).astype(np.float64)


class EntityGrid(DocumentwiseModel[EntityGridConfig]):
    """Ranks orders by how often each transition of roles occurs in them."""

    config_type = EntityGridConfig
    fitting = "direct"
    uses_gpu = False
    substitutes: ClassVar[str] = "matching noun lemmas for coreference"

    def __init__(self, config: EntityGridConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        self.counts = {length: 2 * ROLES**length for length in range(2, config.transition_length + 1)}
        self.weight = torch.nn.Parameter(torch.zeros(sum(self.counts.values())), requires_grad=False)

    def encode(self, batch: Batch) -> list[Grid]:
        """Return each document's grid."""
        assert batch.parses is not None
        parts = self.weight.cpu().double().split(list(self.counts.values()))
        weights = {length: part.numpy() for length, part in zip(self.counts, parts, strict=True)}
        encoded = []
        for roles, mentions in grids(batch.parses, batch.host.sizes.tolist(), self.config.coreference):
            if not self.config.syntax:
                roles = np.sign(roles)  # present or absent
            salient = mentions >= SALIENT_MENTIONS if self.config.salience else np.zeros(len(mentions), bool)
            encoded.append(Grid(roles, salient, weights))
        return encoded

    def fit(self, examples: Examples) -> None:
        """Fit a ranking SVM, with a squared hinge loss, to put each original above its shuffles."""
        from sklearn.svm import LinearSVC

        features = []  # for each document, [1 + shuffles, transitions]
        for batch, batch_orders in sample(examples):
            for grid, orders in zip(self.encode(batch), batch_orders, strict=True):
                features.append(np.stack([grid.features(order) for order in orders]))
        differences, labels = both_ways(features)
        spread = differences.std(axis=0)
        # The mean keeps the rarest transitions, which are mostly noise, from being blown up.
        scale = spread + spread.mean() + 1e-12 if self.config.scaling else 1.0
        ranker = LinearSVC(C=1 / (self.config.penalty * len(labels)), fit_intercept=False, dual=False)
        ranker.fit(differences / scale, labels)
        self.weight.copy_(torch.from_numpy(ranker.coef_[0] / scale))
