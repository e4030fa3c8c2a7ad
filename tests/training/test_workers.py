import json
import subprocess
import sys

import pytest
import toy

from cohlab.models.errors import UserError
from cohlab.models.registry import model_names
from cohlab.platform.training import execution, runs
from cohlab.platform.training.resources import Capacity, Resources, plan

# Batches of 53 leave a last one of a single document, so that one worker has none.
TWO_PEERS = """
import json, sys
from pathlib import Path
import torch, toy
from cohlab.models.registry import model_names
from cohlab.platform.training import runs
from cohlab.platform.training.peers import Peers

rank, corpus, meeting = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
torch.set_num_threads(1)
torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
found = {}
for name in model_names():
    changes = {} if name == "linear" else {"batch_size": 53, "optimizer": "sgd", "epochs": 1}
    job = toy.job(name, corpus, **changes)
    loops = [runs.build_loop(job, peers) for peers in (Peers(), Peers(rank=rank, count=2))]
    one, two = (list(loop)[-1] for loop in loops)
    weights = zip(*(loop.picks["all"]["weights"][0].values() for loop in loops))
    found[name] = [max(float((a - b).abs().max()) for a, b in weights), one.loss, two.loss, one.score, two.score]
print(json.dumps(found))
"""


def test_two_workers_take_the_same_steps_as_one(toy_corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", toy.__file__.removesuffix("toy.py"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    lines = [[sys.executable, "-c", TWO_PEERS, str(rank), toy_corpus, tmp_path / "meeting"] for rank in (0, 1)]
    workers = [subprocess.Popen(line, stdout=subprocess.PIPE) for line in lines]
    for output in [each.communicate(timeout=300)[0] for each in workers]:
        found = json.loads(output)
        assert list(found) == model_names()
        for name, (gap, loss_one, loss_two, score_one, score_two) in found.items():
            assert gap < 1e-6, name
            assert (loss_two or 0) == pytest.approx(loss_one or 0, rel=1e-5)  # a closed form has no loss
            assert score_two == pytest.approx(score_one, abs=0.05)


def test_ray_train_runs_the_same_loop(toy_corpus, local_ray, home):
    one, two = (toy.job("dcm", toy_corpus, workers=count, epochs=2) for count in (1, 2))
    alone, together = (execution.complete(job, Resources(job.workers), ["dev"]) for job in (one, two))
    assert together.error is None
    assert [each.loss for each in together.history] == pytest.approx([each.loss for each in alone.history], rel=0.02)
    assert len(runs.results(two, "dev")) == 60


HEAD, GPU_NODE = {"CPU": 8}, {"CPU": 4, "GPU": 1}
AUTOSCALING = Capacity([HEAD], [HEAD, *[GPU_NODE] * 8], cluster=True)


@pytest.mark.parametrize(
    ("request_", "capacity", "expected", "slots"),
    [
        ((1, None, None), Capacity([{"CPU": 8}]), Resources(1, 1, 0), 8),
        ((2, None, None), Capacity([{"CPU": 8, "GPU": 4}]), Resources(2, 1, 1), 2),
        ((1, 2, 0.25), Capacity([{"CPU": 16, "GPU": 1}]), Resources(1, 2, 0.25), 4),
        ((1, 1, 0.4), Capacity([{"CPU": 16, "GPU": 2}]), Resources(1, 1, 0.4), 4),  # no run has parts of two GPUs
        ((1, 2, 0.25), Capacity([HEAD, GPU_NODE]), Resources(1, 2, 0.25), 2),  # the head's cores have no GPU by them
        ((4, None, None), AUTOSCALING, Resources(4, 1, 1), 2),
        ((1, None, 0.25), AUTOSCALING, Resources(1, 1, 0.25), 32),
    ],
)
def test_concurrency_is_what_fits(request_, capacity, expected, slots):
    assert plan(*request_, capacity, alone=False) == expected
    assert expected.slots(capacity) == slots


@pytest.mark.parametrize(
    ("request_", "capacity", "message"),
    [
        ((3, None, None), Capacity([{"CPU": 2}]), "needs 3 CPUs, and there are 2"),
        ((1, None, 1), Capacity([{"CPU": 2}]), "needs 1 GPUs, and there are 0"),
        ((1, 9, 0), Capacity([{"CPU": 2}]), "needs 9 CPUs, and there are 2"),
        ((9, None, None), AUTOSCALING, "needs 9 GPUs, and there are 8 at the autoscaler's limit"),
        ((1, 6, None), AUTOSCALING, "the largest with a GPU has 4"),
    ],
)
def test_what_can_never_fit_is_refused(request_, capacity, message):
    with pytest.raises(UserError, match=message):
        plan(*request_, capacity, alone=True)
