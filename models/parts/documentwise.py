"""What the models that count share: they work in NumPy, a document at a time, and order by beam search."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cohlab.models.base import Examples, Model, Reads
from cohlab.models.batch import Batch
from cohlab.models.parts.decoders import Beams, SearchConfig, search
from cohlab.models.parts.devices import on_host, to_device

S = TypeVar("S", bound=SearchConfig)
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

TRAINING_DOCUMENTS = 5000  # a fit holds its documents in memory, so it takes a random sample of this many
SHUFFLES = 20  # that a ranker sets against each original


class Judge(Protocol):
    """A model's view of one document of n sentences."""

    def scores(self, orders: Ints) -> Floats:
        """Return [P] the scores of `orders` [P, n]."""

    def gains(self, prefixes: Ints) -> Floats:
        """Return [K, n] what each sentence would add to each of `prefixes` [K, t].

        Along an order they sum to its score, but for a factor and a term that all orders share.
        """


class DocumentwiseModel(Model[S]):
    """A model whose `encode` makes a `Judge` of each document. Scoring and ordering follow from those."""

    metric = "discrimination"

    @classmethod
    def reads(cls, config: S) -> Reads:
        return frozenset({"parses"})

    @abstractmethod
    def encode(self, batch: Batch) -> list[Any]:
        """Return a `Judge` for each document."""

    def score(self, batch: Batch, encoded: list[Judge], orders: Tensor) -> Tensor:
        documents = zip(encoded, on_host(orders).numpy(), batch.host.sizes.tolist(), strict=True)
        scores = [judge.scores(padded_orders[:, :size]) for judge, padded_orders, size in documents]
        return to_device(np.stack(scores), orders.device)

    def order(self, batch: Batch, encoded: list[Judge]) -> Tensor:
        orders = search(batch.host, self.config, partial(_extend, encoded), partial(self.score, batch.host, encoded))
        return to_device(orders, batch.device)


def _extend(judges: list[Judge], beams: Beams) -> Tensor:
    by_document = zip(beams.documents.tolist(), beams.prefix.numpy(), strict=True)
    gains = np.stack([judges[document].gains(prefixes) for document, prefixes in by_document])
    return torch.from_numpy(gains) + beams.totals[..., None]


def sample(examples: Examples) -> Iterator[tuple[Batch, list[Ints]]]:
    """Yield about `TRAINING_DOCUMENTS` in batches, with each one's orders [1 + SHUFFLES, n], the true one first."""
    document_count = 0
    for batch, gold in examples():
        orders = torch.cat([on_host(gold)[:, None], batch.host.shuffles(0, SHUFFLES)], dim=1).numpy()
        yield batch, [padded[:, :size] for padded, size in zip(orders, batch.host.sizes.tolist(), strict=True)]
        document_count += len(gold)
        if document_count >= TRAINING_DOCUMENTS:
            return


def both_ways(features: list[Floats]) -> tuple[Floats, Ints]:
    """Turn ranking into classification: return original minus shuffle with label 1, and the reverse with 0.

    `features` has an array [1 + shuffles, features] for each document, the original first.
    """
    differences = np.concatenate([document[:1] - document[1:] for document in features])
    return np.concatenate([differences, -differences]), np.repeat([1, 0], len(differences))
