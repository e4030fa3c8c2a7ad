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
from cohlab.models.parts.devices import scoring
from cohlab.platform.corpus.pieces import text_keys
from cohlab.platform.corpus.records import Record
from cohlab.platform.evaluation.batches import by_length, shuffled
from cohlab.platform.evaluation.tasks import checked_order
from cohlab.platform.explanation.encoder_cache import encode_repeats_once
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.trained.predictor import Predictor

SENTENCES_AT_ONCE = 1024
SHARPNESS = 2.0  # a sentence's scores over the places are this many units of the softmax apart, typically


@dataclass(frozen=True)
class Copy:
    """A copy of a text, with the keys and seed that decide how it is shuffled for the model.

    A changed copy keeps them, or the noise of another shuffle would pass for an effect of the change.
    """

    sentences: tuple[str, ...]
    keys: tuple[int, ...]
    seed: int

    @classmethod
    def of(cls, sentences: Sequence[str]) -> "Copy":
        """Return a copy that is shuffled as the `order` command shuffles this text."""
        keys = text_keys(sentences)
        return cls(tuple(sentences), tuple(keys.tolist()), int(keys.sum()))

    def having(self, index: int, sentence: str) -> "Copy":
        """Return a copy with `sentence` in place of the one at `index`."""
        return replace(self, sentences=(*self.sentences[:index], sentence, *self.sentences[index + 1 :]))

    def without(self, index: int) -> "Copy":
        """Return a copy without the sentence at `index`."""
        sentences, keys = self.sentences, self.keys
        return Copy(sentences[:index] + sentences[index + 1 :], keys[:index] + keys[index + 1 :], self.seed)


def insertions(orders: NDArray[np.int64], moved: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return [D, n, n]: each of the `orders` [D, n] with its `moved` sentence [D] first, second, ..., last."""
    size = orders.shape[1]
    last = np.column_stack([orders[orders != moved[:, None]].reshape(-1, size - 1), moved])
    return last[:, [[*range(place), size - 1, *range(place, size - 1)] for place in range(size)]]


def temperature(scores: NDArray[np.float64]) -> float:
    """Return the softmax temperature for a text's `place_scores`. Models' scales differ, so each text sets its own."""
    return max(float(scores.std(axis=1).mean()) / SHARPNESS, 1e-9)


def expected_places(scores: NDArray[np.float64], temperature: float) -> NDArray[np.float64]:
    """Return [copies]: the mean place, from 0 to n - 1, under a softmax of the `place_scores`."""
    return torch.from_numpy(scores / temperature).softmax(dim=1).numpy() @ np.arange(scores.shape[1])


class Probe:
    """Runs a model on copies of a text. The copies of one call must have the same number of sentences."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.model = predictor.model

    @scoring()
    def orders(self, copies: Sequence[Copy]) -> list[list[int]]:
        """Return the predicted order of each copy."""
        order_of_copy: dict[int, list[int]] = {}
        for rows, batch, given, encoded in self._encoded(copies):
            orders = given.argsort(dim=1).gather(1, checked_order(self.model, batch, encoded))
            order_of_copy.update(zip(rows, orders.tolist(), strict=True))
        return [order_of_copy[row] for row in range(len(copies))]

    @scoring()
    def place_scores(self, copies: Sequence[Copy], moved: Sequence[int], order: ArrayLike) -> NDArray[np.float64]:
        """Return [copies, n]: each copy's score with its `moved` sentence in each place, and the others in `order`.

        `order` is one order [n], or one for each copy.
        """
        scores = np.empty((len(copies), len(copies[0].sentences)))
        fixed = np.broadcast_to(order, scores.shape)
        for rows, batch, given, encoded in self._encoded(copies):
            places = torch.from_numpy(insertions(fixed[rows], np.asarray(moved)[rows])).to(given.device)
            orders = given[:, None].expand_as(places).gather(2, places)
            scores[rows] = self.model.score(batch, encoded, orders).cpu().numpy()
        if not np.isfinite(scores).all():
            raise RunFailed("The model's scores are not finite.")
        return scores

    def _encoded(self, copies: Sequence[Copy]) -> Iterator[tuple[list[int], Batch, Tensor, Any]]:
        """Yield shuffled batches: their copies' indices, the batch, its given order, and the model's encoding."""
        step = max(1, SENTENCES_AT_ONCE // len(copies[0].sentences))
        device = self.predictor.device
        for start in range(0, len(copies), step):
            chunk = copies[start : start + step]
            documents = self.predictor.featurizer.documents(Record("", list(copy.sentences), "") for copy in chunk)
            seeds = np.array([copy.seed for copy in chunk], np.uint64)
            keys = np.array([copy.keys for copy in chunk], np.uint64)
            for rows in by_length(documents):
                reads = self.model.reads(self.model.config)
                batch, given = shuffled(documents[rows], reads, seeds[rows], keys[rows].flatten())
                arrived = zip(rows.tolist(), given.argsort(dim=1).tolist(), strict=True)
                sentences = [chunk[row].sentences[index] for row, indices in arrived for index in indices]
                batch = batch.to(device)
                encoded = encode_repeats_once(self.model, batch, sentences)
                yield (start + rows).tolist(), batch, given.to(device), encoded
