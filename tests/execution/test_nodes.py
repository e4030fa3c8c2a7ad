"""An autoscaling cluster that starts with no worker, and whose processes and nodes are killed. In this order."""

import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import autoscaling
import driver
import psutil
import pytest
import toy
from declared_gpus import OnCores
from processes import kill, titled

from cohlab.models.errors import UserError
from cohlab.platform.execution.resources import Resources
from cohlab.platform.training import outcomes

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]  # nodes start slowly beside other tests

LONG = {"epochs": 20, "patience": 0, "epoch_steps": 5}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, toy_corpus):
    with autoscaling.cluster(tmp_path_factory.mktemp("cluster")) as (head, variables):
        root = Path(variables["COHLAB_STORAGE"])
        pool = ProcessPoolExecutor(1, get_context("spawn"), driver.connect, (variables,))
        process = psutil.Process(pool.submit(os.getpid).result())
        try:
            yield SimpleNamespace(head=head, root=root, corpus=toy_corpus, start=pool.submit, variables=variables)
        finally:
            kill(process)
            pool.shutdown()


def kill_once_it_has_gone_on(cluster, job, work, title, whole_node):
    """Wait for two more checkpoints and kill one of the job's processes. Returns the first epoch, with its time."""
    checkpoint, stamps = job.folder / "checkpoint.pt", set()
    while len(stamps) < 3:
        assert not work.done(), work.result()
        stamps |= {checkpoint.stat().st_mtime_ns} if checkpoint.exists() else set()
        time.sleep(0.005)
    victim = max(titled(cluster.head, title), key=lambda each: each.create_time())
    first = outcomes.history(job)[0]
    kill(autoscaling.node_of(victim) if whole_node else victim)
    assert not outcomes.is_trained(job)
    return first


def test_what_a_cluster_can_never_do_is_refused_before_any_node_starts(cluster):
    with pytest.raises(UserError, match="Set COHLAB_STORAGE"):
        cluster.start(driver.plan, storage="").result()
    with pytest.raises(UserError, match="needs 3 GPUs, and there are 2 at the autoscaler's limit"):
        cluster.start(driver.plan, workers=3).result()
    assert cluster.start(driver.plan, workers=2).result() == Resources(2, 1, 1)


def test_the_driver_tells_once_of_a_worker_that_failed_its_check(cluster):
    head, _, port = cluster.variables["RAY_ADDRESS"].partition(":")
    worker = cluster.variables | {"RAY_HEAD_IP": head, "RAY_OVERRIDE_RESOURCES": '{"GPU": 99}'}
    line = [sys.executable, "-m", "cohlab.platform.cluster.check", "worker", port]
    assert subprocess.run(line, env=os.environ | worker).returncode == 2
    with pytest.raises(UserError, match=r"could not join the cluster\. .* failed its check of training\. .* 99 GPU"):
        cluster.start(driver.plan).result()
    assert cluster.start(driver.plan).result() == Resources(1, 1, 1)


def test_gpus_are_waited_for_and_quarters_pack_four_runs_on_each(cluster, tmp_path):
    resources = cluster.start(driver.plan, gpus=0.25).result()
    gpus = cluster.start(driver.gpus_of_jobs_at_once, resources, 8, tmp_path).result()
    assert list(Counter(gpus).values()) == [4, 4]
    assert any("Waiting for the autoscaler" in each for each in cluster.start(driver.messages).result())


def test_a_trial_outlives_its_process_and_then_its_node(cluster, home):
    job = replace(toy.job("dcm", cluster.corpus, dropout=0.3, **LONG), root=cluster.root)
    work = cluster.start(driver.tune, job, OnCores(gpus=1))
    firsts = [kill_once_it_has_gone_on(cluster, job, work, "ray::TrialActor", node) for node in (False, True)]
    unbroken = toy.complete(replace(job, root=home), Resources(), []).history
    assert work.result() == {"complete": 1, "pruned": 0, "failed": 0}
    assert [(each.loss, each.score) for each in outcomes.history(job)] == [(each.loss, each.score) for each in unbroken]
    assert firsts == outcomes.history(job)[:1] * 2  # so it went on from a checkpoint, and did not begin again


def test_two_workers_on_two_nodes_outlive_one_of_the_nodes(cluster, home):
    job = replace(toy.job("dcm", cluster.corpus, workers=2, dropout=0.3, **LONG), root=cluster.root)
    unbroken, resources = replace(job, root=cluster.root / "unbroken"), Resources(workers=2, cpus=3)
    cluster.start(driver.train, unbroken, resources).result()
    work = cluster.start(driver.train, job, resources)
    first = kill_once_it_has_gone_on(cluster, job, work, "ray::RayTrainWorker", whole_node=True)
    assert work.result() == (list(range(1, LONG["epochs"] + 1)), 60)
    assert [each.loss for each in outcomes.history(job)] == [each.loss for each in outcomes.history(unbroken)]
    assert outcomes.history(job)[0] == first
    assert outcomes.results(job, "dev").column("row").tolist() == list(range(60))
    assert any("The nodes that are left cannot hold" in each for each in cluster.start(driver.messages).result())
