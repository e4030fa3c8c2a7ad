"""A model outside the package: the tutorial as written, broken files, and entry points."""

import io
import json
import pickle
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import toy

from cohlab.models.context import ContextConfig
from cohlab.models.loading import plugins
from cohlab.models.loading.declared import model_options
from cohlab.models.loading.registry import model_type
from cohlab.platform.config.model_yaml import ModelYaml
from cohlab.platform.execution.resources import Resources
from cohlab.platform.trained.predictor import Predictor, save_predictor

MANUAL = (Path(__file__).parents[3] / "docs" / "own-model.md").read_text()
BLOCKS = re.findall(r"```\w+\n(.*?)```", MANUAL.partition("## What a model does")[0], re.DOTALL)
MODEL, YAML, TEST, COMMANDS = BLOCKS


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in (("opening.py", MODEL), ("opening.yaml", YAML), ("test_opening.py", TEST)):
        Path(name).write_text(text)
    yield tmp_path / "opening.py"
    plugins.forget()


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    plugins.forget()


def test_the_tutorial_runs_as_written_on_workers_that_cannot_see_the_file(file, cli, local_ray, monkeypatch):
    assert sum(each.count("\n") for each in BLOCKS) < 60
    results = {}
    for line in COMMANDS.splitlines():
        piped, _, line = line.rpartition(" | ")
        program, *words = shlex.split(line.replace("RUN", results.get("tune", {}).get("run", "")))
        if program == "pytest":
            done = subprocess.run([sys.executable, "-m", "pytest", *words], capture_output=True, text=True)
            assert done.returncode == 0, done.stdout  # 5 if it found no test
            continue
        if piped:
            plugins.forget()
            monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(shlex.split(piped)[1].encode())))
        if words[0] in ("tune", "ablate"):
            file.unlink()  # this process has read it; Ray's workers never can
        status, out, err = cli(*words, "format=json")
        assert status == 0, err
        results[words[0]] = json.loads(out)
        file.write_text(MODEL)
    assert results["train"]["params"]["words"] == 6
    assert (sum(results["tune"]["trials"].values()), results["tune"]["trials"]["failed"]) == (2, 0)
    assert [row["mean"] is None for row in results["ablate"]["rows"]] == [False, False]
    assert sorted(results["order"]["order"]) == [0, 1]

    run, moved = f"run={results['train']['run']}", file.rename(file.with_name("moved.py"))
    plugins.forget()
    for named in ([], [f"model={moved}"]):
        scored = json.loads(cli("evaluate", run, *named, "format=json")[1])
        assert scored["metrics"] == pytest.approx(results["train"]["test"])


def test_the_contract_fails_a_model_that_mixes_documents(file):
    from cohlab.platform.testing.contract import ModelContract

    edit(file, "sentences - means.repeat_interleave(batch.sizes, 0)", "sentences - sentences.mean(0)")
    ModelContract().test_a_batch_equals_its_documents_alone("opening.py", {"contrast": False})
    with pytest.raises(AssertionError):
        ModelContract().test_a_batch_equals_its_documents_alone("opening.py", {})


def test_an_edit_changes_the_key_and_a_comment_does_not(file, toy_corpus):
    key = toy.job("opening.py", toy_corpus).key
    edit(file, "import torch\n", "import torch  # a comment\n")
    assert toy.job(str(file), toy_corpus).key == key
    edit(file, "nn.Tanh()", "nn.ReLU()")
    assert toy.job("opening.py", toy_corpus).key != key


def test_a_job_carries_the_source_even_with_a_built_in_config(file, toy_corpus):
    file.write_text("from cohlab.models import context\n\nclass Mine(context.Context):\n    pass\n")
    job = toy.job("opening.py", toy_corpus)
    sent, key = pickle.dumps(job), toy.job("opening.py", toy_corpus).key
    file.unlink()
    plugins.forget()
    arrived = pickle.loads(sent)
    assert (arrived, arrived.key, type(arrived.build()).__name__) == (job, key, "Mine")
    assert b"Mine" not in pickle.dumps(ContextConfig())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def encode", "def embed", "Opening in .* lacks the method encode"),
        (
            "Opening(Regressor)",
            "Opening(Regressor.__base__)",
            "lacks the methods order, score; it lacks the method loss",
        ),
        ("Opening(Regressor)", "Opening(nn.Module)", "defines no subclass of cohlab.models.base.Model"),
        ("config_type = OpeningConfig", "pass", "lacks `config_type"),
        ("config_type =", "fitting = 'direct'\n    config_type =", "lacks the method fit"),
        ("config_type =", "fitting = 'em'\n    config_type =", "must be one of gradient, direct, none"),
        ("config_type =", "metric = 'f1'\n    config_type =", "metric = 'f1'"),
        ("config_type =", "reads = lambda self, config: {'text'}\n    config_type =", "lacks @classmethod on reads"),
        ("config_type =", "reads = classmethod(lambda cls, config: {'words'})\n    config_type =", "reads {'words'}"),
        ("@dataclass(frozen=True, kw_only=True)", "", "OpeningConfig, that lacks @dataclass"),
        ("OpeningConfig(GradientConfig)", "OpeningConfig(GradientConfig.__base__)", "must extend .*GradientConfig"),
        ("words: int =", "sizes: list[int] = (1, 2)\n    words: int =", "field sizes must be a bool"),
        ("words: int =", "depth: int\n    words: int =", "field depth lacks a default"),
        ("words: int =", "epochs = 3\n    words: int =", "field epochs lacks its type"),
        ("option(6,", "option(0,", "wrong default: words must be at least 1"),
        ("(self, config, lexicon)", "(self, config)", r"__init__ that takes \(config, lexicon\)"),
        ("import torch\n", "import torch, absent_library\n", "line 3, cannot be loaded: .*'absent_library'"),
        ("import torch\n", "import torch(\n", "SyntaxError.*line 3"),
        ("import torch\n", "raise SystemExit(0)\n", "line 3, cannot be loaded: SystemExit"),
        ("class Opening(", "class Other(Regressor): ...\nclass Opening(", "several models, Opening and Other"),
    ],
)
def test_a_broken_file_is_told_what_it_lacks(file, cli, old, new, message):
    edit(file, old, new)
    status, out, err = cli("train", "model=opening.py")
    assert (status, out) == (2, "")
    assert re.search(message, err), err
    assert str(file) in err


def test_a_missing_or_wrong_file_is_named(file, cli):
    assert f"{file.with_name('absent.py')}: No such file" in cli("train", "model=absent.py")[2]
    assert "ending in .py" in cli("train", "model=opening")[2]
    Path("opening.yaml").write_text(YAML.replace("contrast", "contrst"))
    assert "Did you mean 'contrast'" in cli("ablate", "model=opening.py")[2]
    Path("opening.yaml").write_text(YAML + "presets:\n  quick: 3\n")
    assert "preset 'quick'" in cli("train", "model=opening.py", "preset=quick")[2]
    Path("opening.yaml").unlink()
    assert f"{file.with_suffix('.yaml')} is missing" in cli("tune", "model=opening.py")[2]


def test_a_file_saved_on_windows_is_the_same_model(file, toy_corpus):
    key = toy.job("opening.py", toy_corpus).key
    file.write_bytes(MODEL.replace("\n", "\r\n").encode("utf-8-sig"))
    plugins.forget()
    assert toy.job("opening.py", toy_corpus).key == key


def test_help_lists_the_fields_and_runs_the_file_only_if_it_must(file, cli):
    edit(file, "import torch\n", "import torch\nopen('ran', 'w').close()\n")
    assert re.search(r"model.words=6 +opening words", cli("tune", "model=opening.py", "--help")[1])
    assert not Path("ran").exists()
    edit(file, "option(6,", "option(2 * 4,")
    assert model_options("opening.py")["words"] == (8, "opening words that are read")


def test_an_entry_point_names_a_model(file, toy_corpus, monkeypatch, cli):
    Path("site/own_package").mkdir(parents=True)
    Path("site/own_package/__init__.py").touch()
    for each in (file, file.with_suffix(".yaml")):
        each.rename(Path("site/own_package", each.name))
    Path("site/own_package-1.0.dist-info").mkdir()
    Path("site/own_package-1.0.dist-info/METADATA").write_text("Name: own-package\nVersion: 1.0\n")
    points = "[cohlab.models]\nmine = own_package.opening:Opening\nlost = own_package.lost\n"
    Path("site/own_package-1.0.dist-info/entry_points.txt").write_text(points)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(file.parent / "site")
        assert (model_type("Mine").__name__, list(ModelYaml.of_model("mine").ablation)) == ("Opening", ["contrast"])
        assert "mine" in cli("train", "--help")[1]
        assert "Did you mean 'mine'" in cli("train", "model=mines")[2]
        assert "own_package.lost, but there is no such" in cli("train", "model=lost")[2]
        job = toy.job("mine", toy_corpus, epochs=1)
        assert toy.complete(job, Resources(), []).error is None
        save_predictor(job, Path("stored"))
        assert Predictor(Path("stored")).name == "mine"
    plugins.forget()
    assert Predictor(Path("stored")).name == "mine"  # its package is gone
