"""A model's two tasks: to order shuffled sentences, and to tell the original order from rival ones.

Texts that people have judged have no true order, so they are only scored.

Shapes: D documents, of at most N sentences, with at most P rivals each.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from cohlab.models.base import Model, Reads
from cohlab.models.batch import Batch
from cohlab.models.errors import UserError
from cohlab.models.parts.devices import scoring, to_device
from cohlab.models.parts.ensemble import members_of
from cohlab.platform.corpus.documents import TEXT_SCHEMA, Documents
from cohlab.platform.evaluation.batches import by_length, for_prediction
from cohlab.platform.evaluation.metrics import (
    DEFINITIONS,
    METRICS,
    Results,
    discrimination_columns,
    document_columns,
    ordering_columns,
)
from cohlab.platform.evaluation.permutations import Orders, shuffles


class Diverged(ArithmeticError):
    """A loss or a score is not finite."""


@dataclass
class Question:
    """A batch with its true orders. Training keeps these, as it asks them again after every epoch."""

    documents: Documents
    batch: Batch
    gold: Tensor  # [D, N]

    @cached_property
    def labels(self) -> dict[str, Any]:
        """The columns of `Results` that describe the documents."""
        text = pa.table({name: self.documents.column(name) for name in TEXT_SCHEMA.names})
        return document_columns(text, self.documents.rows, self.documents.halves)

    @cached_property
    def rivals(self) -> tuple[Tensor, Tensor]:
        """What `against` gives for the corpus's own permutations, or for random shuffles where it has none."""
        given = self.documents.column("permutations").to_pylist()
        documents = zip(given, self.documents.sizes.tolist(), self.batch.seeds.tolist(), strict=True)
        return self.against([orders or shuffles(size, seed) for orders, size, seed in documents])

    def against(self, rivals: list[Orders]) -> tuple[Tensor, Tensor]:
        """Return orders of the batch [D, 1 + P, N], the original first, and which of the rivals exist [D, P].

        `rivals` holds, for each document, orders of its sentences as they stand in the text.
        """
        sizes = self.documents.sizes.tolist()
        counts = torch.tensor([len(orders) for orders in rivals])
        most_rivals = int(counts.max())
        in_text = np.tile(np.arange(max(sizes)), (len(rivals), 1 + most_rivals, 1))
        for row, (orders, size) in enumerate(zip(rivals, sizes, strict=True)):
            in_text[row, 1 : 1 + len(orders), :size] = np.reshape(orders, (-1, size))
        in_batch = self.gold[:, None].expand(in_text.shape).gather(2, torch.from_numpy(in_text))
        return in_batch, torch.arange(most_rivals) < counts[:, None]


def evaluate(model: Model[Any], documents: Documents, device: torch.device) -> Results:
    """Return the model's results on both tasks, or its scores of judged texts."""
    reads = model.reads(model.config)
    return Results.join(answer(model, question, device) for question in questions(documents, reads))


def questions(documents: Documents, reads: Reads) -> Iterator[Question]:
    """Yield the documents in batches. Judged texts of one sentence come apart, since some models cannot score them."""
    for part in (documents[documents.sizes == 1], documents[documents.sizes > 1]):
        for indices in by_length(part):
            batch, gold = for_prediction(part[indices], reads)
            yield Question(part[indices], batch, gold)


@scoring()
def answer(
    model: Model[Any], question: Question, device: torch.device, metrics: Collection[str] = METRICS, encoded: Any = None
) -> Results:
    """Return the results of the tasks that `metrics` need. A caller that has the batch `encoded` may pass that."""
    model.eval()
    if question.documents.are_judged:
        return Results(pa.table(question.labels | {"score": _scores_as_given(model, question, device)}))
    batch = question.batch.to(device)
    if encoded is None:
        encoded = model.encode(batch)
    tasks = {DEFINITIONS[metric].task for metric in metrics}
    columns = dict(question.labels)
    if "discrimination" in tasks:
        orders, exists = question.rivals
        columns |= discrimination_columns(beats_rivals(model, batch, encoded, orders, device), exists.numpy())
    else:  # a model that has diverged still gives orders, so only a score shows it
        _finite_scores(model, batch, encoded, question.gold[:, None], device)
    if "ordering" in tasks:
        predicted = checked_order(model, batch, encoded).cpu().numpy()
        columns |= ordering_columns(predicted, question.gold.numpy(), question.documents.sizes)
    return Results(pa.table(columns))


def _scores_as_given(model: Model[Any], question: Question, device: torch.device) -> NDArray[np.float64]:
    """Return [D] the scores of the texts as they stand, or NaN for single sentences if the model judges only order."""
    if members_of(model)[0].judges_only_order and question.documents.sizes.max() == 1:
        return np.full(len(question.documents), np.nan)
    batch = question.batch.to(device)
    return _finite_scores(model, batch, model.encode(batch), question.gold[:, None], device)[:, 0].double().numpy()


def checked_order(model: Model[Any], batch: Batch, encoded: Any) -> Tensor:
    """Return the model's orders [D, N], if they are permutations. One that repeats a sentence would get a tau of 1."""
    order = model.order(batch, encoded)
    if order.shape == batch.mask.shape:
        order = order.where(batch.mask, batch.places)
        if (order.sort(dim=1).values == batch.places).all():
            return order
    raise UserError(f"{type(model).__name__}.order must give a row for each document, with each of its sentences once.")


def beats_rivals(
    model: Model[Any], batch: Batch, encoded: Any, orders: Tensor, device: torch.device
) -> NDArray[np.bool_]:
    """Tell [D, P] where the first of `orders` [D, 1 + P, N] scores higher than each of the others."""
    scores = _finite_scores(model, batch, encoded, orders, device)
    return (scores[:, :1] > scores[:, 1:]).numpy()


def _finite_scores(model: Model[Any], batch: Batch, encoded: Any, orders: Tensor, device: torch.device) -> Tensor:
    scores = model.score(batch, encoded, to_device(orders, device)).cpu()
    if not scores.isfinite().all():
        raise Diverged("the model's scores are not finite")
    return scores
