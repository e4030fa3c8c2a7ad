"""Time cohlab's models against the direct versions in direct.py, with the same weights and batches, on one core.

A training step is the forward pass, the backward pass and Adam's update. The default needs `arxiv` in COHLAB_DATA.
"""

import argparse
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import direct
import torch
from torch import Tensor

from cohlab.models.batch import Batch
from cohlab.models.loading.registry import model_type
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.evaluation.batches import for_prediction, for_training
from cohlab.platform.execution.preparing import prepare
from cohlab.platform.training.job import Job

TARGETS = {"dcm": 10, "cnn": 2, "first_next": 3, "context": 3, "beam": 20}  # speed over that of the direct version
BEAM_WIDTH = 100
BEAM_DOCUMENTS = 500
READS = frozenset({"tokens"})


def build_model(name: str, corpus: Corpus, **fields: Any) -> Any:
    """Return an untrained model for this corpus."""
    return Job(name, model_type(name).config_type(**fields), corpus.path, "tau").build()


def describe_speeds(name: str, count: int, unit: str, model_seconds: float, direct_seconds: float) -> str:
    """Return a line with both versions' rates and their ratio."""
    rates = f"{count / model_seconds:,.0f} {unit}/s against {count / direct_seconds:,.0f}"
    return f"{name}: {rates}: {direct_seconds / model_seconds:.1f}x (target {TARGETS[name]}x)"


def time_training(name: str, corpus: Corpus, steps: int) -> None:
    """Time training steps with the model's loss and the direct one in turn, having checked that they agree."""
    model = build_model(name, corpus, dropout=0.0)
    train = corpus.split("train")
    train = train[train.sizes >= 3]  # the direct DCM needs a whole clique
    size = model.config.batch_size
    batches = [for_training(train[step * size : (step + 1) * size], READS, 0, step) for step in range(steps)]
    optimizer = torch.optim.Adam([weights for weights in model.parameters() if weights.requires_grad], fused=True)
    direct_loss = partial(direct.LOSSES[name], model)

    def model_loss(batch: Batch, gold: Tensor) -> Tensor:
        return model.loss(batch, gold).total

    def time_step(loss: Callable[[Batch, Tensor], Tensor], batch: Batch, gold: Tensor) -> float:
        start = perf_counter()
        optimizer.zero_grad()
        loss(batch, gold).backward()
        optimizer.step()
        return perf_counter() - start

    for loss in (model_loss, direct_loss):  # warm up
        time_step(loss, *batches[0])
    torch.testing.assert_close(model_loss(*batches[1]), direct_loss(*batches[1]), rtol=1e-4, atol=0)
    model_seconds = direct_seconds = 0.0
    for batch, gold in batches:
        model_seconds += time_step(model_loss, batch, gold)
        direct_seconds += time_step(direct_loss, batch, gold)
    if name == "dcm":
        cliques = sum(len(direct.dcm_cliques(model, batch, gold)[0]) for batch, gold in batches)
        print(describe_speeds(name, cliques, "cliques", model_seconds, direct_seconds))
    else:
        print(describe_speeds(name, steps * size, "abstracts", model_seconds, direct_seconds))


@torch.no_grad()
def time_beam_search(corpus: Corpus) -> None:
    """Time the batched beam search against one in plain Python, and count the orders on which they agree."""
    model = build_model("pairwise", corpus, beam_width=BEAM_WIDTH, exhaustive_up_to=0).eval()
    batch, _ = for_prediction(corpus.split("dev")[:BEAM_DOCUMENTS], READS)
    # An untrained model's scores nearly tie, so they are drawn instead.
    scores = torch.nn.functional.logsigmoid(2 * torch.randn_like(model.encode(batch)))
    scores.diagonal(dim1=1, dim2=2).zero_()
    tables = [table[:size, :size].tolist() for table, size in zip(scores, batch.sizes, strict=True)]
    model.order(batch, scores)  # warm up

    start = perf_counter()
    padded_orders = model.order(batch, scores).tolist()
    model_seconds = perf_counter() - start
    start = perf_counter()
    direct_orders = [direct.python_beam(table, BEAM_WIDTH) for table in tables]
    direct_seconds = perf_counter() - start

    same = sum(padded[: len(order)] == order for padded, order in zip(padded_orders, direct_orders, strict=True))
    speeds = describe_speeds("beam", len(tables), "abstracts", model_seconds, direct_seconds)
    print(f"{speeds}; {same} of {len(tables)} orders are the same")


def main() -> None:
    """Time DCM on lee, and the other models and the beam search on the given corpus."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="arxiv")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    time_training("dcm", prepare(DataConfig(source="lee")).corpus, steps=20)
    corpus = prepare(DataConfig(source=arguments.data)).corpus
    for name in ("cnn", "first_next", "context"):
        time_training(name, corpus, steps=6)
    time_beam_search(corpus)


if __name__ == "__main__":
    main()
