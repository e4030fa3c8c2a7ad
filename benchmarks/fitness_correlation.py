"""Measure how well a `fitness` model predicts Kendall's tau on its test split: Pearson's r, for orders of three kinds.

    python benchmarks/fitness_correlation.py RUN

The last kind is the hardest, and is what the model's search needs: to rank orders that are one change from its start.
"""

import sys

import numpy as np
import torch

from cohlab.models.fitness import disturbed
from cohlab.models.parts.evolution import agreement, mutate
from cohlab.platform.evaluation.tasks import questions
from cohlab.platform.trained.dataset import Dataset
from cohlab.platform.trained.trained_model import TrainedModel

ORDERS = 8  # of each document and kind
RESAMPLES = 500


@torch.no_grad()
def sample_orders(model, batch, gold):
    """Return the predicted and true taus [documents, ORDERS, 2] of each kind of order."""
    encoded = model.encode(batch)

    def predicted_and_true(orders):
        return torch.stack([model.score(batch, encoded, orders), agreement(batch, orders, gold)], dim=2)

    start = model.base.order(batch, model.base.encode(batch))[:, None]
    neighbours = mutate(batch, start.expand(-1, ORDERS, -1), batch.random(8, ORDERS, 3), model.config.reach)
    return {
        "from the true order to its reverse, as in training": predicted_and_true(disturbed(batch, gold, ORDERS)),
        "uniform shuffles": predicted_and_true(batch.shuffles(7, ORDERS)),
        "the gain from one change to the base's order": predicted_and_true(neighbours) - predicted_and_true(start),
    }


def correlation(taus):
    """Return Pearson's r between the predicted and the true taus."""
    return np.corrcoef(taus.reshape(-1, 2).T)[0, 1]


def main():
    """Print each kind's correlation, with a bootstrap interval over documents."""
    trained = TrainedModel(sys.argv[1])
    model = trained.predictor.model.cpu()
    documents = trained.predictor.featurizer.documents(Dataset.of({}, [trained]).select("test").documents)
    samples = []
    for question in questions(documents, model.reads(model.config)):
        samples.append(sample_orders(model, question.batch, question.gold))
    print("| orders | r | 95% interval |")
    for kind in samples[0]:
        taus = torch.cat([sample[kind] for sample in samples]).numpy()
        random = np.random.default_rng(0)
        resampled = [correlation(random.choice(taus, len(taus))) for _ in range(RESAMPLES)]
        low, high = np.quantile(resampled, [0.025, 0.975])
        print(f"| {kind} | {correlation(taus):.3f} | [{low:.3f}, {high:.3f}] |")


if __name__ == "__main__":
    main()
