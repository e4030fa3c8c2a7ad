"""What a trained job costs, in the units that a search can trade against its score.

Times are CPU time on one thread, which does not count the waits that other work on the machine causes.
On a GPU they are by the clock, from one synchronisation to the next.
"""

from collections.abc import Callable
from math import ceil
from time import perf_counter, thread_time

import torch

from cohlab.models.parts.devices import scoring
from cohlab.platform.evaluation.tasks import checked_order, questions
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.workers import WorkerGroup

TIMED_DOCUMENTS = 200
TIMED_ROUNDS = 4
ROUND_SECONDS = 0.1  # quick work is repeated for this long, since some systems count CPU time in steps of 10 ms
LONG_SECONDS = 10  # after this long, warming up no longer matters and no further round starts


def needs_weights(cost: str | None) -> bool:
    """Return whether measuring this cost takes the trained weights."""
    return cost == "order_ms"


def is_timed(cost: str | None) -> bool:
    """Return whether this cost is a time, which depends on the device and on what else runs there."""
    return cost in ("order_ms", "train_seconds")


def measure(job: Job, cost: str, device: torch.device) -> float:
    """Return the job's `parameters`, `train_seconds` or `order_ms`."""
    if cost == "parameters":
        return float(sum(parameter.numel() for parameter in job.build().parameters()))
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return _train_seconds(job, device) if cost == "train_seconds" else _order_ms(job, device)
    finally:
        torch.set_num_threads(threads)


def _train_seconds(job: Job, device: torch.device) -> float:
    """Time an epoch anew, and multiply by the job's epochs.

    The times in its history would not compare: it may have been trained by another command, on more cores.
    """
    learners = outcomes.build_loop(job, WorkerGroup(device)).learners

    def one_epoch() -> None:
        for learner in learners:
            learner.epoch(0)
            learner.validate(job.metric)

    return len(outcomes.history(job)) * _seconds_of(one_epoch, device)


@scoring()
def _order_ms(job: Job, device: torch.device) -> float:
    """Time how long it takes to encode and order one held-out document, in batches."""
    model = job.build().to(device).eval()
    _, held_out = job.partitions()[0]
    model.load_state_dict(outcomes.weights(job)[0])
    documents = held_out[:: ceil(len(held_out) / TIMED_DOCUMENTS)]
    batches = [question.batch.to(device) for question in questions(documents, model.reads(model.config))]

    def order_all() -> None:
        for batch in batches:
            checked_order(model, batch, model.encode(batch))

    return 1000 * _seconds_of(order_all, device) / len(documents)


def _seconds_of(work: Callable[[], None], device: torch.device) -> float:
    """Return the time of one call in the quickest round. The first round serves to warm up."""
    rounds: list[float] = []
    began = _now(device)
    while len(rounds) < TIMED_ROUNDS and _now(device) - began < LONG_SECONDS:
        start, calls, elapsed = _now(device), 0, 0.0
        while elapsed < ROUND_SECONDS:
            work()
            calls, elapsed = calls + 1, _now(device) - start
        rounds.append(elapsed / calls)
    return min(rounds)


def _now(device: torch.device) -> float:
    if device.type == "cpu":
        return thread_time()
    torch.cuda.synchronize(device)
    return perf_counter()
