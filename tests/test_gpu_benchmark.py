"""benchmarks/gpu.py: its checks, its measurements, small and on the CPU, and the direct versions that it times."""

import json
import os
import subprocess
import time
from contextlib import closing
from functools import partial

import bare_host
import direct
import gpu
import gpu_checks
import gpu_speed
import made_up
import pytest
import torch
from gpu_cases import CASES
from isolated import IsolatedProcess

from cohlab.models.loading.registry import model_names, model_type
from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.testing.stand_in import DEVICE, stand_in_gpu

CPU = torch.device("cpu")
NEURAL = [name for name, case in CASES.items() if case.kind.fitting == "gradient" and not case.is_pretrained]


@pytest.mark.cuda
def test_every_check_passes_on_a_gpu(tmp_path):
    status = gpu.main(["--only", "checks", "--json", str(tmp_path / "results.json")])
    assert (json.loads((tmp_path / "results.json").read_text())["failed"], status) == ({}, 0)


def test_it_needs_only_torch_numpy_and_pyarrow(tmp_path):
    names = ["cbow", "transformer+pretrained", "transformer+together", "contrastive+tuned", "lm"]
    line = [bare_host.create(tmp_path / "venv"), gpu.__file__, "--device", "cpu", "--small", "--models", *names]
    line += ["--json", tmp_path / "results.json", "--traces", tmp_path]
    done = subprocess.run(line, capture_output=True, text=True, env={"OMP_NUM_THREADS": "1", "HOME": str(tmp_path)})
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((tmp_path / "results.json").read_text())
    assert list(results["left_out"]) == [name for name in model_names() if not model_type(name).uses_gpu]
    assert results["left_out"]["linear"] == "needs scipy"
    assert len(results["passed"]) == 2 * len(names) + 1
    assert [(row["model"], row.get("precision")) for row in results["rows"]] == [
        *((name, precision) for name in names[:-1] for precision in ("fp32", "bf16")),
        ("lm", None),
    ]
    for row in results["rows"]:
        assert (row.get("busy"), row["peak_mib"], row["score_gap"], row["same_orders"]) == (None, None, None, None)
        if row.get("precision") == "bf16":
            assert 0 < row["loss_gap"] < 0.05
        else:  # the CPU in fp32 is the reference itself
            assert row.get("loss_gap") is None
        assert row["decoding"] > 0
    cbow = results["rows"][0]
    assert cbow["ratio"] == pytest.approx(cbow["training"] / cbow["direct"])
    assert "aten::linear" in (tmp_path / "cbow-fp32.json").read_text()
    assert not (tmp_path / ".cohlab").exists()


def test_it_saves_each_result_and_goes_on_past_an_error_a_crash_and_a_hang(tmp_path, monkeypatch):
    file = tmp_path / "results.json"
    with closing(IsolatedProcess()) as process:
        survey = gpu.Survey(process, minutes=10, file=file)
        survey.check("error", partial(int, "x"))
        assert "ValueError" in json.loads(file.read_text())["failed"]["error"]["traceback"]
        survey.check("crash", partial(os._exit, 3))
        with monkeypatch.context() as patch:
            patch.setattr(gpu, "TASK_SECONDS", 0.1)
            survey.check("hang", partial(time.sleep, 600))
        survey.check("sound", int)
        survey.deadline = 0
        survey.check("late", int)
    results = json.loads(file.read_text())
    assert (list(results["failed"]), results["passed"]) == (["error", "crash", "hang"], ["sound"])
    assert "status 3" in results["failed"]["crash"]["error"]
    assert results["out_of_time"] == ["late"]


def test_only_a_cuda_error_costs_a_new_process():
    with closing(IsolatedProcess()) as process:
        pids = []
        for message in ("a mistake", "CUDA error: device-side assert triggered", "a mistake"):
            pids.append(process.call(os.getpid, 300).value)
            assert message in process.call(partial(int, message), 300).error
    assert pids[0] == pids[1] != pids[2]


@pytest.mark.parametrize(
    ("claim", "method", "fault", "message"),
    [
        ("gives the CPU's numbers", "encode", lambda values: values if values.is_cpu else -values, "not close"),
        ("never waits in fp32", "encode", lambda values: values + 0 * values.sum().item(), "the host waited"),
        ("runs as a job", "pace", lambda pace: -pace, "losses were"),
    ],
)
def test_each_check_sees_its_fault(claim, method, fault, message, monkeypatch):
    sound = getattr(CASES["cbow"].kind, method)
    monkeypatch.setattr(CASES["cbow"].kind, method, lambda *arguments: fault(sound(*arguments)))
    with pytest.raises(AssertionError, match=message):
        gpu_checks.checks("cbow", CPU, ["fp32"])[claim]()


@pytest.mark.parametrize("is_wrong", [False, True])
def test_a_device_that_disagrees_with_the_cpu_shows_in_the_gaps(is_wrong):
    lexicon = made_up.lexicon(60, 4)
    documents = made_up.documents(8, lexicon, words=5)
    bench = gpu_speed.Bench(DEVICE, lexicon, documents, documents, 0.0, 1, {}, None)
    model = bench.model("cbow").eval()
    if is_wrong:
        encode = model.encode
        model.encode = lambda batch: -encode(batch)
    with stand_in_gpu():
        measured = bench.agreement("cbow", model.to(DEVICE))
    assert (measured["score_gap"] > 1e-4, measured["same_orders"] < 0.5) == (is_wrong, is_wrong)
    assert is_wrong or measured["same_orders"] == 1


def test_overlapping_kernels_count_once():
    assert gpu_speed.union_length([(5, 6), (0, 2), (1, 3), (1.5, 2)]) == 4


def test_targets_are_judged_by_the_faster_precision():
    rows = [("context", 2, 0.95), ("context", 4, 0.5), ("cnn", 1, 0.1), ("cnn", 3, 0.1), ("cbow", 1.5, 0.1)]
    assert gpu_speed.missed_targets([dict(zip(("model", "ratio", "busy"), row, strict=True)) for row in rows]) == [
        "cbow is 1.5 times as fast as the direct version; the target is 3",
        "context keeps the GPU 50% busy; the target is 90%",
    ]


@pytest.mark.parametrize("name", NEURAL)
@torch.no_grad()
def test_the_direct_version_gives_the_same_loss_on_another_device(name):
    kind, lexicon = model_type(name), made_up.lexicon(60, 4)
    model, documents = kind(kind.config_type(), lexicon).eval(), made_up.documents(2, lexicon, words=5)
    for key, weights in model.named_parameters():  # from their first weights some give every order the same loss
        if not key.endswith("words.weight"):
            weights.normal_(0, 0.2)
    batch, gold = for_training(documents, model.reads(model.config), 0, 0)
    expected = model.loss(batch, gold).total
    with stand_in_gpu():
        measured = direct.LOSSES[name](model.to(DEVICE), batch.to(DEVICE), gold.to(DEVICE)).cpu()
    torch.testing.assert_close(measured, expected, rtol=1e-4, atol=0)
