from time import sleep

import torch
import toy

from cohlab.platform.execution.resources import Resources
from cohlab.platform.training import costs

WAIT_SECONDS = 0.5


def test_the_time_to_order_leaves_out_waits_such_as_other_work_causes(toy_corpus, home, monkeypatch):
    job = toy.job("cbow", toy_corpus, epochs=1, epoch_steps=1)
    toy.complete(job, Resources(), [])
    order, waits = costs.checked_order, []

    def wait_and_order(*arguments):
        waits.append(sleep(WAIT_SECONDS))
        return order(*arguments)

    monkeypatch.setattr(costs, "checked_order", wait_and_order)
    monkeypatch.setattr(costs, "ROUND_SECONDS", 1e-9)
    milliseconds = costs.measure(job, "order_ms", torch.device("cpu"))
    assert waits
    assert 0 < milliseconds * len(job.corpus.split("dev")) < 1000 * WAIT_SECONDS
