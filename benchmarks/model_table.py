"""Markdown rows for trained runs: test scores, parameters, training time, and ordering time on one core.

    python benchmarks/model_table.py RUN...

Ordering time is that of encoding and decoding the run's test split, already tokenized and batched.
"""

import sys
from time import perf_counter

import torch

from cohlab.platform.api import load
from cohlab.platform.corpus.selection import split_records
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.evaluation.scoring import questions
from cohlab.platform.execution.preparing import RayCluster
from cohlab.platform.tracking.client import connect
from cohlab.platform.trained.trained_model import TrainedModel

METRICS = (
    "tau",
    "pmr",
    "position_accuracy",
    "discrimination",
    "weighted_tau",
    "weighted_pmr",
    "weighted_position_accuracy",
)


@torch.no_grad()
def row(run: str) -> list[str]:
    (client, _), predictor = connect(), load(run)
    model, logged = predictor.model.cpu(), client.get_run(run).data.metrics
    documents = predictor.featurizer.documents(
        split_records(TrainedModel(run).data_settings["source"], ReadConfig(), "test", RayCluster())
    )
    batches = [each.batch for each in questions(documents, model.reads(model.config))]
    start = perf_counter()
    for batch in batches:
        model.order(batch, model.encode(batch))
    ordering = (perf_counter() - start) / len(documents)
    training = sum(each.value for each in client.get_metric_history(run, "epoch_seconds"))
    size = sum(each.numel() for name, each in model.named_parameters() if not name.endswith("words.weight"))
    scores = [f"{logged[f'test_{name}']:.3f}" for name in METRICS]
    return [predictor.name, *scores, f"{size:,}", f"{training / 60:.1f}", f"{ordering * 1000:.2f}"]


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(
        "| model", *METRICS, "parameters without word vectors", "training, min", "ordering, ms a document |", sep=" | "
    )
    for each in sys.argv[1:]:
        print("|", " | ".join(row(each)), "|", flush=True)
