import json
import subprocess
import sys
from importlib.util import find_spec

import pytest
import tiny_networks
import toy
from watched_job import WatchedJob

from cohlab.models.errors import UserError
from cohlab.models.loading.registry import model_names, model_type
from cohlab.platform.corpus.text import parser
from cohlab.platform.execution.resources import Capacity, Resources, plan
from cohlab.platform.store.storage import read_json
from cohlab.platform.training import outcomes

# Batches of 53 leave a last one of a single document, so that one worker has none.
TWO_PEERS = """
import json, sys
from dataclasses import replace
from pathlib import Path
import torch, toy
from cohlab.models.loading.registry import model_type
from cohlab.platform.training import outcomes
from cohlab.platform.training.workers import WorkerGroup
from cohlab.platform.execution.resources import Resources

rank, (corpora, settings), meeting = int(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3]
torch.set_num_threads(1)
torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
found = {}
for name, corpus in corpora.items():
    job = toy.job(name, Path(corpus), batch_size=53, optimizer="sgd", **settings[name])
    if model_type(name).builds_on(job.config):
        job = replace(job, base=toy.job("cbow", Path(corpus), epochs=1))
        toy.complete(job.base, Resources(), [])
    groups = WorkerGroup(), WorkerGroup(rank=rank, count=2)
    learners = [outcomes.build_loop(job, group).learners[0] for group in groups]
    gaps, losses = [], []
    for step in range(4):
        losses.append([float(each.workers.sum(each.step(step))) for each in learners])
        one, two = (
            torch.cat([(0 * weight if weight.grad is None else weight.grad).flatten() for weight in each.parameters])
            for each in learners
        )
        gaps.append(float((one - two).norm() / one.norm()))
    with torch.profiler.profile() as profile:
        learners[1].backward(0)
    exchanges = sum(each.name == "gloo:all_reduce" for each in profile.events())
    results = [each.validate("tau") for each in learners]
    rows, scores = sorted(results[1].column("row").tolist()), [each.value("tau") for each in results]
    found[name] = [len(set(learners[0].train.sizes.tolist())), max(gaps), losses, rows, scores, exchanges]
print(json.dumps(found))
"""


def test_two_workers_have_the_gradients_of_one_and_score_each_document_once(toy_corpus, home, tmp_path, monkeypatch):
    neural = [name for name in model_names() if model_type(name).fitting == "gradient"]
    on_parses = [name for name in neural if "parses" in model_type(name).reads(toy.config(name))]
    corpora = {name: str(toy_corpus) for name in neural if name not in on_parses}
    if find_spec(parser.MODEL):
        corpora |= dict.fromkeys(on_parses, str(toy.write_corpus(tmp_path / "parsed", parsed=True)))
    monkeypatch.setenv("PYTHONPATH", toy.__file__.removesuffix("toy.py"), prepend=":")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    # The networks are saved here: within a process group, the library would save nothing on rank 1.
    shared = json.dumps([corpora, {name: tiny_networks.settings(name) for name in corpora}])
    lines = [[sys.executable, "-c", TWO_PEERS, rank, shared, tmp_path / "meeting"] for rank in "01"]
    workers = [subprocess.Popen(line, stdout=subprocess.PIPE) for line in lines]
    for output in [each.communicate(timeout=500)[0] for each in workers]:
        found = json.loads(output)
        assert list(found) == list(corpora)
        for name, (lengths, gap, losses, rows, (score_one, score_two), exchanges) in found.items():
            assert lengths > 2
            assert exchanges == 3, name  # the loss's weight, one bucket of all gradients, and which of them are used
            assert gap < 1e-4, name
            assert [two for _, two in losses] == pytest.approx([one for one, _ in losses], rel=1e-5), name
            assert rows == list(range(60)), name
            assert score_two == pytest.approx(score_one, abs=0.05), name


def test_ray_train_runs_the_same_loop_on_loopback_and_with_no_gpu_in_sight(toy_corpus, local_ray, home):
    one = toy.job("dcm", toy_corpus, epochs=2)
    two = WatchedJob(one.model, one.config, one.corpus_path, one.metric, workers=2)
    alone, together = (toy.complete(job, Resources(job.workers), ["dev"]) for job in (one, two))
    assert together.error is None
    assert [each.loss for each in together.history] == pytest.approx([each.loss for each in alone.history], rel=0.02)
    assert len(outcomes.results(two, "dev")) == 60
    for rank in (0, 1):
        listening, store_port, visible_gpus = read_json(two.folder / f"rank-{rank}.json")
        assert (store_port in listening) == (rank == 0)
        assert {ip.removeprefix("::ffff:") for ip in listening.values()} == {"127.0.0.1"}
        assert visible_gpus == ""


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
