"""Discrimination against rivals that are nearer to the original than a full shuffle is.

`blocks_K` is the k-block shuffle test of Laban et al. (2021): runs of K sentences stay whole and are shuffled.
`swap` exchanges two neighbours. `inner_swap` does so away from the first and last sentence, which stock phrases mark.
Training never runs these.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from cohlab.models.base import Model
from cohlab.models.parts.devices import to_device
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.permutations import COUNT, shuffles
from cohlab.platform.evaluation.scoring import Diverged, Question, answer, questions

BLOCK_SIZES = (2, 3, 4, 5)
TESTS = (*(f"blocks_{size}" for size in BLOCK_SIZES), "swap", "inner_swap")

Orders = list[list[int]]


def block_shuffles(size: int, block: int, seed: int) -> Orders:
    """Up to `COUNT` distinct orders of the blocks; the last block may be short. None if there is only one."""
    blocks = [range(start, min(start + block, size)) for start in range(0, size, block)]
    return [[place for each in order for place in blocks[each]] for order in shuffles(len(blocks), seed)]


def swaps(size: int, seed: int, margin: int = 0) -> Orders:
    """Every swap of neighbours, or `COUNT` of them, that leaves `margin` sentences at each end alone."""
    firsts = list(range(margin, size - 1 - margin))
    if len(firsts) > COUNT:
        firsts = sorted(np.random.default_rng(seed).choice(firsts, COUNT, replace=False).tolist())
    return [[*range(first), first + 1, first, *range(first + 2, size)] for first in firsts]


def rivals(test: str, sentences: list[str], seed: int) -> Orders:
    """An order that only exchanges equal sentences is the original, and so no rival."""
    if test.startswith("blocks_"):
        orders = block_shuffles(len(sentences), int(test.removeprefix("blocks_")), seed)
    else:
        orders = swaps(len(sentences), seed, margin=int(test == "inner_swap"))
    return [order for order in orders if [sentences[each] for each in order] != sentences]


@torch.no_grad()
def evaluate_harder(model: Model[Any], documents: Documents, device: torch.device) -> Results:
    """What `scoring.evaluate` gives, and the columns `TEST_wins` and `TEST_pairs` for each test."""
    model.eval()
    parts = []
    for question in questions(documents, model.reads(model.config)):
        encoded = model.encode(question.batch.to(device))
        table = answer(model, question, device, encoded=encoded).table
        for name, column in _columns(model, question, encoded, device):
            table = table.append_column(name, [column])
        parts.append(Results(table))
    return Results.join(parts)


def _columns(model: Model[Any], question: Question, encoded: Any, device: torch.device) -> Iterator[tuple[str, Any]]:
    texts, seeds = question.documents.column("sentences").to_pylist(), question.batch.seeds.tolist()
    batch = question.batch.to(device)
    for test in TESTS:
        orders, exists = question.against([rivals(test, *each) for each in zip(texts, seeds, strict=True)])
        wins = exists
        if exists.any():
            scores = model.score(batch, encoded, to_device(orders, device)).cpu()
            if not scores.isfinite().all():
                raise Diverged("the model's scores are not finite")
            wins = (scores[:, :1] > scores[:, 1:]) & exists
        yield f"{test}_wins", wins.sum(1).numpy()
        yield f"{test}_pairs", exists.sum(1).numpy()
