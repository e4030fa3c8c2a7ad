"""How well a `fitness` run predicts tau on its test split: Pearson's r, for orders of three kinds.

    python benchmarks/fitness_correlation.py RUN

The search has the last and hardest task: to tell apart orders that are one change from its start.
"""

import sys

import numpy as np
import torch

from cohlab.models.fitness import disturbed
from cohlab.models.parts.evolution import agreement, mutate
from cohlab.platform.api import load
from cohlab.platform.corpus.selection import split_records
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.evaluation.scoring import questions
from cohlab.platform.execution.preparing import RayCluster
from cohlab.platform.trained.trained_model import TrainedModel

ORDERS = 8  # of each document and kind


@torch.no_grad()
def samples(model, batch, gold):
    encoded = model.encode(batch)

    def both(orders):
        return torch.stack([model.score(batch, encoded, orders), agreement(batch, orders, gold)], dim=2)

    start = model.base.order(batch, model.base.encode(batch))[:, None]
    near = mutate(batch, start.expand(-1, ORDERS, -1), batch.random(8, ORDERS, 3), model.config.reach)
    return {
        "from the true order to its reverse, as in training": both(disturbed(batch, gold, ORDERS)),
        "uniform shuffles": both(batch.shuffles(7, ORDERS)),
        "the gain from one change to the base's order": both(near) - both(start),
    }


if __name__ == "__main__":
    predictor = load(sys.argv[1])
    model = predictor.model.cpu()
    documents = predictor.featurizer.documents(
        split_records(TrainedModel(sys.argv[1]).data_settings["source"], ReadConfig(), "test", RayCluster())
    )
    parts = [samples(model, each.batch, each.gold) for each in questions(documents, model.reads(model.config))]
    print("| orders | r | 95% interval |")
    for kind in parts[0]:
        values, random = torch.cat([each[kind] for each in parts]).numpy(), np.random.default_rng(0)
        resampled = [values, *(random.choice(values, len(values)) for _ in range(500))]
        whole, *others = (np.corrcoef(each.reshape(-1, 2).T)[0, 1] for each in resampled)
        print("| {} | {:.3f} | [{:.3f}, {:.3f}] |".format(kind, whole, *np.quantile(others, [0.025, 0.975])))
