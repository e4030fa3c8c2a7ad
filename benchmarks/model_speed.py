"""Our models against the direct versions in direct.py, with the same weights, batches and outputs, on one core.

A training step is forward, backward and Adam's update. The defaults need `arxiv` under COHLAB_DATA.
"""

import argparse
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import direct
import torch

from cohlab.models.loading.registry import model_type
from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.evaluation.batches import for_prediction, for_training
from cohlab.platform.execution.preparing import prepare
from cohlab.platform.training.job import Job

TARGETS = {"dcm": 10, "cnn": 2, "first_next": 3, "context": 3}
BEAM_TARGET, BEAM_WIDTH, BEAM_DOCUMENTS = 20, 100, 500


def build(name: str, corpus: Corpus, **changes: Any) -> Any:
    return Job(name, model_type(name).config_type(**changes), corpus.path, "tau").build()


def seconds(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


def training(name: str, corpus: Corpus, steps: int) -> None:
    model, train = build(name, corpus, dropout=0.0), corpus.split("train")
    size, train = model.config.batch_size, train[train.sizes >= 3]
    batches = [for_training(train[at * size : (at + 1) * size], frozenset({"tokens"}), 0, at) for at in range(steps)]
    optimizer = torch.optim.Adam([each for each in model.parameters() if each.requires_grad], fused=True)
    losses = [lambda batch, gold: model.loss(batch, gold).total, partial(direct.LOSSES[name], model)]

    def step(loss: Any, batch: Any) -> None:
        optimizer.zero_grad()
        loss(*batch).backward()
        optimizer.step()

    for loss in losses:  # warms up too
        step(loss, batches[0])
    torch.testing.assert_close(*(loss(*batches[1]) for loss in losses), rtol=1e-4, atol=0)
    ours, theirs = map(
        sum, zip(*([seconds(partial(step, loss, each)) for loss in losses] for each in batches), strict=True)
    )
    count, unit = steps * size, "abstracts"
    if name == "dcm":
        count, unit = sum(len(direct.dcm_cliques(model, *each)[0]) for each in batches), "cliques"
    rates = f"{count / ours:,.0f} {unit}/s against {count / theirs:,.0f}"
    print(f"{name}: {rates}: {theirs / ours:.1f}x (target {TARGETS[name]}x)")


@torch.no_grad()
def beam(corpus: Corpus) -> None:
    model = build("pairwise", corpus, beam_width=BEAM_WIDTH, exhaustive_up_to=0).eval()
    batch, _ = for_prediction(corpus.split("dev")[:BEAM_DOCUMENTS], frozenset({"tokens"}))
    # An untrained model's scores all but tie, so they are drawn instead.
    scores = torch.nn.functional.logsigmoid(2 * torch.randn_like(model.encode(batch)))
    scores *= 1 - torch.eye(len(batch.places))
    lists = [each[:size, :size].tolist() for each, size in zip(scores, batch.sizes, strict=True)]
    found: dict[str, Any] = {"ours": model.order(batch, scores)}
    ours = seconds(lambda: found.update(ours=model.order(batch, scores).tolist()))
    theirs = seconds(lambda: found.update(theirs=[direct.python_beam(each, BEAM_WIDTH) for each in lists]))
    same = sum(a[: len(b)] == b for a, b in zip(found["ours"], found["theirs"], strict=True))
    print(
        f"beam: {len(lists) / ours:,.0f} abstracts/s against {len(lists) / theirs:,.0f}: {theirs / ours:.1f}x", end=" "
    )
    print(f"(target {BEAM_TARGET}x); {same} of {len(lists)} orders are the same")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="arxiv")
    data = parser.parse_args().data
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    training("dcm", prepare(DataConfig(source="lee")).corpus, steps=20)
    corpus = prepare(DataConfig(source=data)).corpus
    for name in ("cnn", "first_next", "context"):
        training(name, corpus, steps=6)
    beam(corpus)


if __name__ == "__main__":
    main()
