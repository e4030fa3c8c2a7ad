"""The entity grid (Barzilay and Lapata 2008): a linear ranker over the frequencies of role transitions.

A transition is one entity's roles in a few consecutive sentences. No resolver is run, since it would read the
text in its true order: with `coreference` nouns of one lemma are one entity, and pronouns are none.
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

ROLES = 4
SALIENT_MENTIONS = 2


@dataclass(frozen=True, kw_only=True)
class EntityGridConfig(SearchConfig):
    coreference: bool = option(True, "nouns are one entity if their lemmas match; false needs the same spelling")
    syntax: bool = option(True, "tell subjects, objects and others apart; false knows only present and absent")
    salience: bool = option(True, "count the entities that are mentioned at least twice apart from the rest")
    transition_length: int = option(3, "sentences in the longest transition; the shortest has 2", low=2, high=4)
    scaling: bool = option(True, "scale the frequencies, which differ a thousandfold, before the ranker is fitted")
    penalty: float = option(0.1, "L2 penalty of the ranker, beside its mean loss", low=1e-9)


@dataclass(frozen=True)
class Grid:
    roles: NDArray[np.int8]  # [n, entities]
    salient: NDArray[np.bool_]  # [entities]
    weights: dict[int, Floats]  # for each length, [2 * ROLES ** length]: by salience, then by each role in turn

    def transitions(self, length: int) -> int:
        size, entities = self.roles.shape
        return max((size - length + 1) * entities, 1)

    def features(self, order: Ints) -> Floats:
        """Each kind of transition as a share of all of its length."""
        roles = self.roles[order]
        codes, found = self.salient * np.int16(ROLES) + roles, []
        for length, weights in self.weights.items():
            codes = codes[:-1] * ROLES + roles[length - 1 :]
            found.append(np.bincount(codes.ravel(), minlength=len(weights)) / self.transitions(length))
        return np.concatenate(found)

    def scores(self, orders: Ints) -> Floats:
        weights = np.concatenate(list(self.weights.values()))
        return np.array([(self.features(order) * weights).sum() for order in orders])

    @cached_property
    def one_hot(self) -> NDArray[np.float32]:
        """[entities * ROLES, n]"""
        return np.eye(ROLES, dtype=np.float32)[self.roles].reshape(len(self.roles), -1).T

    def gains(self, prefixes: Ints) -> Floats:
        worth = np.zeros((len(prefixes), len(self.salient), ROLES), np.float32)  # of each entity's next role
        for length, weights in self.weights.items():
            if length <= prefixes.shape[1] + 1:
                codes = self.salient.astype(np.int64)
                for sentences in prefixes[:, 1 - length :].T:
                    codes = codes * ROLES + self.roles[sentences]
                worth += weights.reshape(-1, ROLES)[codes] / self.transitions(length)
        return (worth.reshape(len(prefixes), -1) @ self.one_hot).astype(np.float64)


class EntityGrid(DocumentwiseModel[EntityGridConfig]):
    config_type = EntityGridConfig
    fitting = "direct"
    substitutes: ClassVar[str] = "matching noun lemmas for coreference"

    def __init__(self, config: EntityGridConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        self.counts = {length: 2 * ROLES**length for length in range(2, config.transition_length + 1)}
        self.weight = torch.nn.Parameter(torch.zeros(sum(self.counts.values())), requires_grad=False)

    def encode(self, batch: Batch) -> list[Grid]:
        assert batch.parses is not None
        config, parts = self.config, self.weight.cpu().double().split(list(self.counts.values()))
        weights = {length: part.numpy() for length, part in zip(self.counts, parts, strict=True)}
        return [
            Grid(roles if config.syntax else np.sign(roles), (mentions >= SALIENT_MENTIONS) & config.salience, weights)
            for roles, mentions in grids(batch.parses, batch.host.sizes.tolist(), config.coreference)
        ]

    def fit(self, examples: Examples) -> None:
        """A ranking SVM, with a squared hinge."""
        from sklearn.svm import LinearSVC

        features = [
            np.stack([grid.features(order) for order in own])
            for batch, orders in sample(examples)
            for grid, own in zip(self.encode(batch), orders, strict=True)
        ]
        differences, labels = both_ways(features)
        spread = differences.std(axis=0)
        # The mean keeps the rarest transitions, which are mostly noise, from being blown up.
        scale = spread + spread.mean() + 1e-12 if self.config.scaling else 1.0
        ranker = LinearSVC(C=1 / (self.config.penalty * len(labels)), fit_intercept=False, dual=False)
        self.weight.copy_(torch.from_numpy(ranker.fit(differences / scale, labels).coef_[0] / scale))
