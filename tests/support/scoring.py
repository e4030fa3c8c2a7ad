"""Run a model that is in memory on texts, each a list of sentences."""

import torch

from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.testing import toy


def example(texts, step=0):
    """A batch of the texts, and their given orders."""
    return for_training(toy.documents(texts), frozenset({"text"}), 0, step)


@torch.no_grad()
def scores(model, texts):
    batch, given = example(texts)
    return model.eval().score(batch, model.encode(batch), given[:, None])[:, 0].tolist()


@torch.no_grad()
def orders(model, texts):
    """Each text's sentences in the predicted order."""
    batch, _ = example(texts)
    rows = (model.eval().order(batch, model.encode(batch)) + batch.starts[:, None]).tolist()
    return [[batch.text[row] for row in order[: len(text)]] for order, text in zip(rows, texts, strict=True)]
