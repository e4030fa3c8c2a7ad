"""The entity graph (Guinaudeau and Strube 2013). Nothing is trained.

Sentences that share entities are linked, each link is divided by the distance that it spans, and the score
is the mean out-degree. A text and its reversal therefore tie.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from scipy import sparse

from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.parts.decoders import SearchConfig
from cohlab.models.parts.documentwise import DocumentwiseModel, Floats, Ints
from cohlab.models.parts.parses import grids


@dataclass(frozen=True, kw_only=True)
class GraphConfig(SearchConfig):
    """The settings of `graph`."""

    links: Literal["unweighted", "count", "role"] = option(
        "count", "a link weighs 1, the number of shared entities, or the sum of their roles' products"
    )
    lemmas: bool = option(True, "nouns are one entity if their lemmas match; false needs the same spelling")


@dataclass(frozen=True)
class Links:
    """One document's graph of sentences. It is a `Judge`."""

    weights: Floats  # [n, n] whole numbers

    def scores(self, orders: Ints) -> Floats:
        """Return [P] the mean out-degree for each of `orders` [P, n]."""
        size = len(self.weights)
        first, second = np.triu(self.weights, 1).nonzero()
        link_weights = self.weights[first, second]
        # Whole numbers are summed for each distance first, so that equal scores are equal to the last bit.
        by_distance = [
            np.bincount(abs(position[first] - position[second]), link_weights, minlength=size)
            for position in orders.argsort(axis=1)
        ]
        distances = np.arange(size).clip(min=1)
        return (np.stack(by_distance) / distances).mean(axis=1)

    def gains(self, prefixes: Ints) -> Floats:
        """Return [K, n] each sentence's links to those of `prefixes` [K, t], over their distances, if it is next."""
        nearness = np.zeros((len(prefixes), len(self.weights)))
        np.put_along_axis(nearness, prefixes, 1 / np.arange(prefixes.shape[1], 0, -1), axis=1)
        return nearness @ self.weights


class Graph(DocumentwiseModel[GraphConfig]):
    """Scores an order by how near it puts the sentences that share entities."""

    config_type = GraphConfig
    fitting = "none"
    uses_gpu = False
    substitutes: ClassVar[str] = "matching noun lemmas for entities"

    def encode(self, batch: Batch) -> list[Links]:
        """Project each document's graph of sentences and entities onto its sentences."""
        assert batch.parses is not None
        graphs = []
        for grid, _ in grids(batch.parses, batch.host.sizes.tolist(), self.config.lemmas):
            # The roles' numbers are the paper's weights: 3 for a subject, 2 for an object, 1 for any other.
            edges = sparse.csr_array(grid if self.config.links == "role" else grid > 0, dtype=np.float64)
            weights = (edges @ edges.T).toarray()  # [n, n]
            if self.config.links == "unweighted":
                weights = np.sign(weights)
            graphs.append(Links(weights))
        return graphs
