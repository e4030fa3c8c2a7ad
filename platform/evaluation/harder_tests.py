"""Harder discrimination tests, against rivals that are nearer to the original than a full shuffle is.

`blocks_K` is the k-block shuffle test of Laban et al. (2021): blocks of K sentences stay whole and are shuffled.
`swap` exchanges two neighbours. `inner_swap` does so away from the first and last sentence, which stock phrases give
away. Training never runs these.
"""

from typing import Any

import torch
from numpy.typing import NDArray

from cohlab.models.base import Model
from cohlab.models.parts.devices import scoring
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.evaluation.metrics import Results, discrimination_columns
from cohlab.platform.evaluation.permutations import Orders, block_shuffles, swaps
from cohlab.platform.evaluation.tasks import Question, answer, beats_rivals, questions

BLOCK_SIZES = (2, 3, 4, 5)
TESTS = (*(f"blocks_{size}" for size in BLOCK_SIZES), "swap", "inner_swap")


@scoring()
def evaluate_harder(model: Model[Any], documents: Documents, device: torch.device) -> Results:
    """Return what `evaluate` does, with the columns `TEST_wins` and `TEST_pairs` for each test."""
    model.eval()
    parts = []
    for question in questions(documents, model.reads(model.config)):
        encoded = model.encode(question.batch.to(device))
        table = answer(model, question, device, encoded=encoded).table
        for name, column in _test_columns(model, question, encoded, device).items():
            table = table.append_column(name, [column])
        parts.append(Results(table))
    return Results.join(parts)


def _test_columns(model: Model[Any], question: Question, encoded: Any, device: torch.device) -> dict[str, NDArray[Any]]:
    texts = question.documents.column("sentences").to_pylist()
    seeds = question.batch.seeds.tolist()
    batch = question.batch.to(device)
    columns = {}
    for test in TESTS:
        rivals = [_rivals(test, sentences, seed) for sentences, seed in zip(texts, seeds, strict=True)]
        orders, exists = question.against(rivals)
        beaten = beats_rivals(model, batch, encoded, orders, device) if exists.any() else exists.numpy()
        for name, column in discrimination_columns(beaten, exists.numpy()).items():
            columns[f"{test}_{name}"] = column
    return columns


def _rivals(test: str, sentences: list[str], seed: int) -> Orders:
    """Return a document's rivals in a test. An order that only exchanges equal sentences is no rival."""
    if test == "swap":
        orders = swaps(len(sentences), seed)
    elif test == "inner_swap":
        orders = swaps(len(sentences), seed, margin=1)
    else:
        orders = block_shuffles(len(sentences), int(test.removeprefix("blocks_")), seed)
    return [order for order in orders if [sentences[index] for index in order] != sentences]
