"""What a trained job costs, in the units that a search can trade against its score."""

from math import ceil
from time import perf_counter

import torch

from cohlab.platform.evaluation.scoring import checked_order, questions
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job

TIMED_DOCUMENTS = 200
TIMED_PASSES, TIMED_SECONDS = 3, 0.3  # both at least


def needs_weights(cost: str | None) -> bool:
    return cost == "order_ms"


def measure(job: Job, cost: str, device: torch.device) -> float:
    if cost == "train_seconds":
        return sum(each.seconds for each in outcomes.history(job))
    if cost == "parameters":
        return float(sum(each.numel() for each in job.build().parameters()))
    return _order_ms(job, device)


@torch.no_grad()
def _order_ms(job: Job, device: torch.device) -> float:
    """To encode and order one held-out document, in batches. The quickest pass counts, as the least disturbed."""
    model, (_, held_out) = job.build().to(device).eval(), job.partitions()[0]
    model.load_state_dict(outcomes.weights(job)[0])
    documents = held_out[:: ceil(len(held_out) / TIMED_DOCUMENTS)]
    batches = [each.batch.to(device) for each in questions(documents, model.reads(model.config))]
    passes: list[float] = []
    while len(passes) < TIMED_PASSES or sum(passes) < TIMED_SECONDS:
        start = perf_counter()
        for batch in batches:
            checked_order(model, batch, model.encode(batch))  # its check waits for a GPU
        passes.append(perf_counter() - start)
    return 1000 * min(passes) / len(documents)
