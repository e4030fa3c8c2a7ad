"""Ask any model where a sentence belongs in changed copies of a text.

Only the text is changed, and only `encode`, `score` and `order` are called, so it does not matter what the model reads.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from cohlab.models.batch import Batch
from cohlab.platform.corpus.document_hashes import text_keys
from cohlab.platform.corpus.records import Record
from cohlab.platform.evaluation.batches import by_length, shuffled
from cohlab.platform.evaluation.scoring import checked_order
from cohlab.platform.explanation.encoder_cache import encode_repeats_once
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.training.predictor import Predictor

SENTENCES_AT_ONCE = 1024
SHARPNESS = 2.0  # a sentence's scores over the places are this many units of the softmax apart, typically


@dataclass(frozen=True)
class Copy:
    """Sentences, with what decides their shuffle. Changed copies keep it, or its noise would pass for an effect."""

    sentences: tuple[str, ...]
    keys: tuple[int, ...]
    seed: int

    @classmethod
    def of(cls, sentences: Sequence[str]) -> "Copy":
        """Shuffled as `order` shuffles it."""
        keys = text_keys(sentences)
        return cls(tuple(sentences), tuple(keys.tolist()), int(keys.sum()))

    def having(self, index: int, sentence: str) -> "Copy":
        return replace(self, sentences=(*self.sentences[:index], sentence, *self.sentences[index + 1 :]))

    def without(self, index: int) -> "Copy":
        sentences, keys = self.sentences, self.keys
        return Copy(sentences[:index] + sentences[index + 1 :], keys[:index] + keys[index + 1 :], self.seed)


def insertions(orders: NDArray[np.int64], moved: NDArray[np.int64]) -> NDArray[np.int64]:
    """[D, n, n]: each of the `orders` [D, n] with its `moved` sentence [D] first, second, ..., last."""
    size = orders.shape[1]
    last = np.column_stack([orders[orders != moved[:, None]].reshape(-1, size - 1), moved])
    return last[:, [[*range(place), size - 1, *range(place, size - 1)] for place in range(size)]]


def temperature(scores: NDArray[np.float64]) -> float:
    """From the `place_scores` of a text's sentences. Models' scales differ, so each text sets its own."""
    return max(float(scores.std(axis=1).mean()) / SHARPNESS, 1e-9)


def expected_places(scores: NDArray[np.float64], temperature: float) -> NDArray[np.float64]:
    """[copies] from 0 to n - 1: the mean place under a softmax of the `place_scores`."""
    return torch.from_numpy(scores / temperature).softmax(dim=1).numpy() @ np.arange(scores.shape[1])


class Probe:
    """The copies of one call must have the same number of sentences."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.model = predictor, predictor.model

    @torch.no_grad()
    def orders(self, copies: Sequence[Copy]) -> list[list[int]]:
        """The predicted order of each copy."""
        found: dict[int, list[int]] = {}
        for rows, batch, given, encoded in self._encoded(copies):
            orders = given.argsort(dim=1).gather(1, checked_order(self.model, batch, encoded))
            found.update(zip(rows, orders.tolist(), strict=True))
        return [found[row] for row in range(len(copies))]

    @torch.no_grad()
    def place_scores(self, copies: Sequence[Copy], moved: Sequence[int], order: ArrayLike) -> NDArray[np.float64]:
        """[copies, n] the score of each copy with its `moved` sentence in each place, and the others in `order`.

        That is one order [n], or one for each copy.
        """
        found = np.empty((len(copies), len(copies[0].sentences)))
        fixed = np.broadcast_to(order, found.shape)
        for rows, batch, given, encoded in self._encoded(copies):
            places = torch.from_numpy(insertions(fixed[rows], np.asarray(moved)[rows])).to(given.device)
            orders = given[:, None].expand_as(places).gather(2, places)
            found[rows] = self.model.score(batch, encoded, orders).cpu().numpy()
        if not np.isfinite(found).all():
            raise RunFailed("The model's scores are not finite.")
        return found

    def _encoded(self, copies: Sequence[Copy]) -> Iterator[tuple[list[int], Batch, Tensor, Any]]:
        step, device = max(1, SENTENCES_AT_ONCE // len(copies[0].sentences)), self.predictor.device
        for start in range(0, len(copies), step):
            some = copies[start : start + step]
            documents = self.predictor.featurizer.documents(Record("", list(each.sentences), "") for each in some)
            seeds = np.array([each.seed for each in some], np.uint64)
            keys = np.array([each.keys for each in some], np.uint64)
            for rows in by_length(documents):
                reads = self.model.reads(self.model.config)
                batch, given = shuffled(documents[rows], reads, seeds[rows], keys[rows].flatten())
                arrived = zip(rows.tolist(), given.argsort(dim=1).tolist(), strict=True)
                sentences = [some[row].sentences[index] for row, indices in arrived for index in indices]
                batch = batch.to(device)
                yield (
                    (start + rows).tolist(),
                    batch,
                    given.to(device),
                    encode_repeats_once(self.model, batch, sentences),
                )
