"""Put a model through both tasks on some documents."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from cohlab.models.base import Model, Reads
from cohlab.models.batch import Batch
from cohlab.models.errors import UserError
from cohlab.models.parts.devices import to_device
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.evaluation.batches import by_length, for_prediction
from cohlab.platform.evaluation.metrics import METRICS, Results, ordering_columns
from cohlab.platform.evaluation.permutations import shuffles


class Diverged(ArithmeticError):
    """A loss or a score is not finite."""


@dataclass
class Question:
    """One batch with its answers; kept by callers that ask again after every epoch."""

    documents: Documents
    batch: Batch
    gold: Tensor

    @cached_property
    def labels(self) -> dict[str, Any]:
        categories = self.documents.column("categories").to_pylist()
        return {
            "row": self.documents.rows,
            "id": self.documents.column("id"),
            "category": [each[0].partition(".")[0] if each else "" for each in categories],
            "sentences": self.documents.sizes,
            "group": self.documents.column("group"),
            "half": self.documents.halves,
        }

    @cached_property
    def rivals(self) -> tuple[Tensor, Tensor]:
        """Orders [D, 1 + P, N], the original first, and which of the P exist [D, P]."""
        own = self.documents.column("permutations").to_pylist()
        sizes, seeds = self.documents.sizes.tolist(), self.batch.seeds.tolist()
        return self.against(
            [given or shuffles(size, seed) for given, size, seed in zip(own, sizes, seeds, strict=True)]
        )

    def against(self, each: list[list[list[int]]]) -> tuple[Tensor, Tensor]:
        """The same for any rivals of each document, given as orders of its true sentences."""
        sizes = self.documents.sizes.tolist()
        counts = torch.tensor([len(orders) for orders in each])
        places = np.tile(np.arange(max(sizes)), (len(each), 1 + int(counts.max()), 1))
        for row, (orders, size) in enumerate(zip(each, sizes, strict=True)):
            places[row, 1 : 1 + len(orders), :size] = np.reshape(orders, (-1, size))
        shuffled = self.gold[:, None].expand(places.shape).gather(2, torch.from_numpy(places))
        return shuffled, torch.arange(places.shape[1] - 1) < counts[:, None]


def questions(documents: Documents, reads: Reads) -> Iterator[Question]:
    """`documents` must have two or more sentences each."""
    for indices in by_length(documents):
        yield Question(documents[indices], *for_prediction(documents[indices], reads))


def checked_order(model: Model[Any], batch: Batch, encoded: Any) -> Tensor:
    """An order that repeats a sentence has no discordant pair, so it would get a perfect tau."""
    order = model.order(batch, encoded)
    if order.shape == batch.mask.shape:
        order = order.where(batch.mask, batch.places)
        if (order.sort(dim=1).values == batch.places).all():
            return order
    raise UserError(f"{type(model).__name__}.order must give a row for each document, with each of its sentences once.")


@torch.no_grad()
def answer(
    model: Model[Any], question: Question, device: torch.device, metrics: Collection[str] = METRICS, encoded: Any = None
) -> Results:
    """Only the tasks that `metrics` need are run. A caller that has the batch `encoded` may pass that."""
    model.eval()
    batch, columns = question.batch.to(device), dict(question.labels)
    encoded = model.encode(batch) if encoded is None else encoded
    orders, exists = question.rivals if "discrimination" in metrics else (question.gold[:, None], None)
    scores = model.score(batch, encoded, to_device(orders, device)).cpu()
    if not scores.isfinite().all():
        raise Diverged("the model's scores are not finite")
    if exists is not None:
        columns["wins"] = ((scores[:, :1] > scores[:, 1:]) & exists).sum(1).numpy()
        columns["pairs"] = exists.sum(1).numpy()
    if set(metrics) - {"discrimination"}:
        predicted = checked_order(model, batch, encoded).cpu().numpy()
        columns |= ordering_columns(predicted, question.gold.numpy(), question.documents.sizes)
    return Results(pa.table(columns))


def evaluate(model: Model[Any], documents: Documents, device: torch.device) -> Results:
    return Results.join(answer(model, each, device) for each in questions(documents, model.reads(model.config)))
