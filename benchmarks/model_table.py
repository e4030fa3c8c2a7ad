"""Print a table of trained models: test scores, parameters, training time, and ordering time on one core.

    python benchmarks/model_table.py RUN...

Ordering time is that of encoding and decoding the model's test split, which is already tokenized and batched.
"""

import sys
from time import perf_counter

import torch

from cohlab.platform.evaluation.tasks import questions
from cohlab.platform.tracking.client import connect
from cohlab.platform.trained.dataset import Dataset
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
COLUMNS = ["model", *METRICS, "parameters without word vectors", "training, min", "ordering, ms a document"]


@torch.no_grad()
def ordering_seconds(trained: TrainedModel) -> float:
    """Return the mean time in which the model orders a document of its test split on the CPU."""
    model = trained.predictor.model.cpu()
    documents = trained.predictor.featurizer.documents(Dataset.of({}, [trained]).select("test").documents)
    batches = [question.batch for question in questions(documents, model.reads(model.config))]
    start = perf_counter()
    for batch in batches:
        model.order(batch, model.encode(batch))
    return (perf_counter() - start) / len(documents)


def model_row(run: str) -> list[str]:
    """Return the cells of a run's model."""
    trained = TrainedModel(run)
    client, _ = connect()
    logged = client.get_run(trained.run_id).data.metrics
    scores = [f"{logged[f'test_{metric}']:.3f}" for metric in METRICS]
    training_seconds = sum(point.value for point in client.get_metric_history(trained.run_id, "epoch_seconds"))
    weights = trained.predictor.model.named_parameters()
    parameters = sum(tensor.numel() for name, tensor in weights if not name.endswith("words.weight"))
    costs = [f"{parameters:,}", f"{training_seconds / 60:.1f}", f"{ordering_seconds(trained) * 1000:.2f}"]
    return [trained.predictor.name, *scores, *costs]


def main() -> None:
    """Print the table."""
    torch.set_num_threads(1)
    print("|", " | ".join(COLUMNS), "|")
    for run in sys.argv[1:]:
        print("|", " | ".join(model_row(run)), "|", flush=True)


if __name__ == "__main__":
    main()
