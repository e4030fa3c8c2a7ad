"""benchmarks/gpu.py, small and on the CPU, and the direct versions that it measures against."""

import json
import subprocess
import sys

import direct
import gpu
import made_up
import pytest
import torch

from cohlab.models.loading.registry import model_type
from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.testing.stand_in import DEVICE, stand_in_gpu

NEURAL = [name for name in gpu.MODELS if model_type(name).fitting == "gradient"]

BARE_HOST = """
import runpy, sys
from importlib.machinery import PathFinder
from pathlib import Path

class Absent:
    def find_spec(self, name, path=None, target=None):
        return None if name in ABSENT else PathFinder.find_spec(name, path, target)

ABSENT = "ray mlflow optuna gensim nltk scipy pandas sklearn matplotlib yaml psutil sentencex spacy joblib".split()
sys.meta_path[sys.meta_path.index(PathFinder)] = Absent()
sys.argv.pop(0)
sys.path.insert(0, str(Path(sys.argv[0]).parent))
runpy.run_path(sys.argv[0], run_name="__main__")
"""
SMALL = ["--device", "cpu", "--small", "--json"]


def test_it_needs_only_torch_numpy_and_pyarrow(tmp_path):
    line = [sys.executable, "-c", BARE_HOST, gpu.__file__, *SMALL, tmp_path / "results.json"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    measured = json.loads((tmp_path / "results.json").read_text())
    assert sorted(measured["left_out"]) == [name for name in gpu.MODELS if name not in NEURAL]
    assert [(row["model"], row["precision"]) for row in measured["rows"]] == [
        (a, b) for a in NEURAL for b in ("fp32", "bf16")
    ]
    for row in measured["rows"]:
        assert row["ratio"] == pytest.approx(row["training"] / row["direct"])
        assert (row["busy"], row["peak_mib"], row["score_gap"], row["same_orders"]) == (None, None, None, None)
        if row["precision"] == "bf16":
            assert 0 < row["loss_gap"] < 0.05
        else:  # the CPU in fp32 is the reference itself
            assert row["loss_gap"] is None
        assert row["decoding"] > 0


def test_it_measures_the_other_models_and_writes_traces(tmp_path):
    names = ["cbow", *(name for name in gpu.MODELS if name not in NEURAL)]
    gpu.main([*SMALL, str(tmp_path / "results.json"), "--traces", str(tmp_path), "--models", *names])
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert [row["model"] for row in rows[1:]] == names
    assert all(row["decoding"] > 0 for row in rows)
    assert "aten::linear" in (tmp_path / "cbow-fp32.json").read_text()


@pytest.mark.parametrize("is_wrong", [False, True])
def test_a_device_that_disagrees_with_the_cpu_shows_in_the_gaps(is_wrong):
    lexicon = made_up.lexicon(60, 4)
    documents = made_up.documents(8, lexicon, words=5)
    bench = gpu.Bench(DEVICE, lexicon, documents, documents, 0.0, 1, {}, None)
    model = bench.model("cbow").eval()
    if is_wrong:
        encode = model.encode
        model.encode = lambda batch: -encode(batch)
    with stand_in_gpu():
        measured = bench.agreement("cbow", model.to(DEVICE))
    assert (measured["score_gap"] > 1e-4, measured["same_orders"] < 0.5) == (is_wrong, is_wrong)
    assert is_wrong or measured["same_orders"] == 1


def test_overlapping_kernels_count_once():
    assert gpu.union_length([(5, 6), (0, 2), (1, 3), (1.5, 2)]) == 4


def test_targets_are_judged_by_the_faster_precision():
    rows = [("context", 2, 0.95), ("context", 4, 0.5), ("cnn", 1, 0.1), ("cnn", 3, 0.1), ("cbow", 1.5, 0.1)]
    assert gpu.missed_targets([dict(zip(("model", "ratio", "busy"), row, strict=True)) for row in rows]) == [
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
