"""Precision, GPUs that do not work, and warm workers that share one. Ray is real; its GPUs are only declared."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import declared_gpus
import pytest
import torch
import toy

from cohlab.models.parts.devices import best_device, scoring, using_tf32
from cohlab.platform.cluster.check import promised_gpus
from cohlab.platform.config.training_settings import TrainSettings
from cohlab.platform.execution import gpus
from cohlab.platform.execution.gpu_sharing import Sharing
from cohlab.platform.execution.resources import Capacity, Resources, available, plan
from cohlab.platform.runtime import runtime
from cohlab.platform.trained import predictor
from cohlab.platform.training import outcomes
from cohlab.platform.training.arithmetic import products

CUDA = torch.device("cuda")
ONE_GPU = Capacity([{"CPU": 8, "GPU": 1}])


@pytest.fixture
def listed_gpu(tmp_path, monkeypatch):
    """A function that puts an nvidia-smi on the path, which lists one GPU."""

    def install(capability="8.6", mode="Default"):
        answers = {"-L": "GPU 0: NVIDIA GeForce RTX (UUID: GPU-1)", "*=compute_cap": capability, "*=compute_mode": mode}
        cases = " ".join(f"{option}) echo '{answer}';;" for option, answer in answers.items())
        (tool := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\ncase $1 in {cases} esac\n")
        tool.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        for name in ("CUDA_VISIBLE_DEVICES", "SLURMD_NODENAME", "SLURM_GPUS_ON_NODE"):
            monkeypatch.delenv(name, raising=False)

    return install


def test_bf16_is_another_job_with_nearly_the_same_numbers(toy_corpus, home):
    exact = toy.job("cbow", toy_corpus, epochs=2)
    rounded = replace(exact, precision="bf16")
    assert rounded.identity == exact.identity | {"precision": "bf16"}
    assert "precision" not in exact.identity
    losses = [[each.loss for each in toy.complete(job, Resources(), []).history] for job in (exact, rounded)]
    assert losses[1] != losses[0]
    assert losses[1] == pytest.approx(losses[0], rel=0.05)
    assert {each.dtype for each in outcomes.weights(rounded)[0].values()} == {torch.float32}
    linear = toy.job("linear", toy_corpus)
    assert replace(linear, precision="bf16").key == linear.key


@pytest.mark.parametrize(
    ("name", "keys", "bf16", "expected"),
    [
        ("dcm", {}, True, "bf16"),
        ("dcm", {}, False, "fp32"),
        ("dcm", {"gpus": 0}, True, "fp32"),
        ("dcm", {"precision": "fp32"}, True, "fp32"),
        ("dcm", {"precision": "bf16"}, False, "bf16"),
        ("own.py", {}, True, "fp32"),
    ],
)
def test_the_default_precision(name, keys, bf16, expected, monkeypatch, tmp_path):
    (own := tmp_path / "own.py").write_text("from cohlab.models.dcm import Dcm\nclass Own(Dcm): pass\n")
    monkeypatch.setattr(runtime, "available", lambda: replace(ONE_GPU, bf16=bf16))
    assert runtime.choose_precision(str(own) if name == "own.py" else name, TrainSettings(**keys)) == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["A10G", "H100", "L4"], True),
        (["A100", "T4"], False),
        (["V100"], False),
        (["AMD-Instinct"], False),
        ([], False),
    ],
)
def test_a_cluster_has_bf16_if_all_of_its_gpus_do(names, expected):
    assert gpus.named_for_bf16([{"CPU": 8}, *({"GPU": 1, f"accelerator_type:{each}": 1} for each in names)]) == expected


def tf32_switches():
    return torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("callers_choice", [False, True])
def test_tf32_is_on_for_a_step_in_bf16_alone(callers_choice):
    with using_tf32(callers_choice):
        for block, expected in [(products(CUDA, "bf16"), True), (products(CUDA, "fp32"), False), (scoring(), False)]:
            with block:
                assert tf32_switches() == (expected, expected)
            assert tf32_switches() == (callers_choice, callers_choice)


@pytest.mark.cuda(available=False)
def test_a_gpu_that_torch_cannot_use_ends_the_command_before_any_work(cli, listed_gpu, monkeypatch, home):
    listed_gpu()
    status, _, said = cli("train", "model=cbow")
    assert (status, "has a GPU that torch cannot use" in said, "gpus=0" in said) == (1, True, True)
    assert ("built without CUDA" in said) != torch.backends.cuda.is_built()
    assert not (home / "corpora").exists()
    assert runtime.plan_resources(TrainSettings(gpus=0), single_job=False) == Resources()
    assert runtime.plan_resources(TrainSettings(model="linear"), single_job=False).gpus_are_default
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert runtime.plan_resources(TrainSettings(), single_job=False) == Resources()


@pytest.mark.cuda(available=False)
def test_a_job_never_falls_back_to_the_cpu(toy_corpus, home):
    with pytest.raises(gpus.GpuUnusable):
        toy.complete(job := toy.job("cbow", toy_corpus), Resources(gpus=1), ["dev"])
    assert outcomes.history(job) == []


@pytest.mark.cuda(available=False)
@pytest.mark.parametrize(
    ("system", "variables", "expected"),
    [
        ("linux", {}, 1),
        ("linux", {"SLURMD_NODENAME": "node"}, 0),
        ("linux", {"SLURMD_NODENAME": "node", "CUDA_VISIBLE_DEVICES": "NoDevFiles"}, 0),
        ("linux", {"SLURMD_NODENAME": "node", "CUDA_VISIBLE_DEVICES": "0"}, 1),
        ("darwin", {}, 0),
    ],
)
def test_only_the_gpus_that_cohlab_may_use_are_counted(system, variables, expected, listed_gpu, monkeypatch):
    listed_gpu()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        for name, value in variables.items():
            patch.setenv(name, value)
        assert (available().total("GPU"), promised_gpus()) == (expected, expected)


@pytest.mark.parametrize(("capability", "expected"), [("8.6", True), ("12.0", True), ("7.5", False), ("[N/A]", False)])
def test_a_card_whose_name_does_not_tell_is_asked_for_bf16(capability, expected, listed_gpu, local_ray, monkeypatch):
    from cohlab.platform.execution import nodes, resources

    listed_gpu(capability)
    monkeypatch.setattr(resources, "on_cluster", lambda: True)
    monkeypatch.setattr(nodes, "running_by_id", lambda: {nodes.this_node(): {"GPU": 1, "accelerator_type:RTX": 1}})
    nodes._answers.cache_clear()
    assert available().bf16 == expected


@pytest.mark.parametrize(("mode", "exclusive"), [("Default", False), ("Exclusive_Process", True)])
def test_a_gpu_that_takes_one_process_is_neither_shared_nor_held_by_the_driver(mode, exclusive, listed_gpu):
    listed_gpu(mode=mode)
    search, training = (plan(1, None, None, available(), alone) for alone in (False, True))
    assert (search.shares, search.bars_driver, training.bars_driver) == (not exclusive, exclusive, False)


@pytest.mark.cuda(available=False)
def test_a_model_that_computes_on_the_host_gets_a_gpu_only_if_one_is_asked_for(toy_corpus, home):
    linear, cbow = toy.job("linear", toy_corpus), toy.job("cbow", toy_corpus)
    default, given = (plan(1, None, count, ONE_GPU, alone=False) for count in (None, 1))
    assert default.for_jobs([linear]).slots(ONE_GPU) == 8
    assert (default.for_jobs([linear, cbow]).gpus, given.for_jobs([linear]).gpus) == (1, 1)
    assert toy.complete(linear, default, ["dev"]).error is None


@pytest.mark.cuda(available=False)
def test_the_cpu_stands_in_for_a_gpu_on_which_no_kernel_runs(monkeypatch):
    def no_kernel(*sizes, device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert best_device(allow_gpu=True) == torch.device("cpu")
    with pytest.raises(gpus.GpuUnusable, match="names one for older GPUs"):
        Resources(gpus=1).claim()


@pytest.mark.parametrize(("name", "uses_gpu"), [("cbow", True), ("linear", False)])
def test_a_loaded_model_looks_for_a_gpu_only_once_it_predicts(name, uses_gpu, toy_corpus, home, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(predictor, "may_use_gpus", lambda: True)
    monkeypatch.setattr(predictor, "best_device", lambda allow_gpu: asked.append(allow_gpu) or torch.device("cpu"))
    toy.complete(job := toy.job(name, toy_corpus), Resources(), (), weights=True)
    predictor.save_predictor(job, tmp_path / "model")
    loaded = predictor.Predictor(tmp_path / "model")
    assert asked == []
    loaded.order(toy.texts(2))
    assert asked == [uses_gpu]


def test_training_on_the_cpu_neither_seeds_a_gpu_nor_asks_for_its_stream(toy_corpus, home, monkeypatch):
    touched = []
    for name in ("manual_seed", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, touched.append)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available=False: CUDA)
    monkeypatch.setattr(torch.accelerator, "current_stream", lambda: touched.append("stream"))
    outcome = toy.complete(toy.job("cbow", toy_corpus, epochs=1, optimizer="adam"), Resources(), ["dev"])
    assert (touched, outcome.error) == ([], None)


def sharing_of(given, capacity=ONE_GPU, jobs=100):
    return Sharing(plan(1, None, given, capacity, alone=False), capacity, jobs)


@pytest.mark.parametrize(
    ("cores", "jobs", "expected"), [(16, 20, 0.25), (15, 20, 0.5), (16, 19, 0.5), (4, 20, 1), (16, 8, 1)]
)
def test_no_gpu_is_shared_while_another_would_be_idle(cores, jobs, expected):
    sharing = sharing_of(None, Capacity([{"CPU": cores, "GPU": 4}]), jobs)
    sharing.measured(0.01)
    assert sharing.resources.gpus == expected


@pytest.mark.parametrize(("share", "expected"), [(None, 1), (0.1, 0.25), (0.2, 0.5), (0.4, 1)])
def test_runs_share_a_gpu_by_their_memory(share, expected):
    default, given = (sharing_of(each) for each in (None, 1))
    for each in (default, given):
        each.measured(share)
        each.measured(share and share / 10)  # the largest counts
    assert (default.resources.gpus, given.resources.gpus) == (expected, 1)


def test_running_out_of_memory_halves_the_sharing_for_good():
    sharing = sharing_of(None)
    sharing.measured(0.01)
    quarter = sharing.resources
    assert [sharing.ran_out(quarter), sharing.ran_out(quarter), sharing.resources.gpus] == [True, True, 0.5]
    sharing.measured(0.02)
    assert sharing.resources.gpus == 0.5
    assert [sharing.ran_out(sharing.resources), sharing.resources.gpus] == [True, 1]
    assert not sharing.ran_out(sharing.resources)
    assert not sharing_of(0).ran_out(Resources())
    given = sharing_of(0.4)
    assert [given.ran_out(given.resources), given.resources.gpus] == [True, 1]


def on_declared_gpus(scene, *arguments):
    declared = {"RAY_OVERRIDE_RESOURCES": '{"CPU": 2, "GPU": 2}' if scene == "unusable" else '{"CPU": 2, "GPU": 1}'}
    paths = os.pathsep.join([os.path.dirname(declared_gpus.__file__), os.environ.get("PYTHONPATH", "")])
    line = [sys.executable, "-m", "declared_gpus", scene, *arguments]
    done = subprocess.run(
        line, env=os.environ | declared | {"PYTHONPATH": paths}, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.slow
def test_workers_stay_warm_and_a_job_outlives_a_death_and_a_full_gpu(tmp_path, home):
    found = on_declared_gpus("jobs", tmp_path)
    first, together, crowded, warm, hopeless, dying = (found[each] for each in declared_gpus.JOBS)
    assert (first["gpus"], together["gpus"], crowded["gpus"], warm["gpus"]) == (1, 0.5, 1, 1)
    assert warm["process"] == crowded["process"]
    assert "out of memory" in hopeless
    assert dying["tries"] == 2
    assert found["free GPUs"] == 1
    assert found["sees without a GPU"] == ""
    assert [each["sees"] for each in (first, together, crowded, warm, dying)] == ["0"] * 5


@pytest.mark.slow
def test_a_trial_that_lacks_memory_is_tried_again_with_more(toy_corpus, tmp_path, home):
    found = on_declared_gpus("search", toy_corpus, tmp_path)
    assert found["counts"] == {"complete": 3, "pruned": 0, "failed": 0}
    assert found["parts"] == {"24": [1], "25": [0.5], "26": [1], "99": [0.5, 1]}


@pytest.mark.slow
@pytest.mark.cuda(available=False)
def test_every_way_of_training_or_timing_names_a_gpu_that_only_ray_sees(toy_corpus, home):
    said = on_declared_gpus("unusable", toy_corpus)
    assert ["has a GPU that torch cannot use" in each for each in said] == [True] * 4, said
