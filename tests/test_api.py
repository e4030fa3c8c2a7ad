"""The Python functions give what the commands give. Their effect on the caller is in cli/test_hosting.py."""

import json
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
import toy
from nbclient import NotebookClient

import cohlab
from cohlab.platform import api
from cohlab.platform.config.commands import COMMANDS
from cohlab.platform.config.grammar import Choice
from cohlab.platform.config.keywords import as_keys
from cohlab.platform.config.model_yaml import space_entries

NOTEBOOK = Path(__file__).parents[1] / "examples" / "own_data_to_table.ipynb"
FRAME = pd.DataFrame({"id": [f"d{n}" for n in range(80)], "sentences": toy.texts(80)})
SMALL = {"epochs": 2, "params": {"hidden_size": np.int64(8)}, "data_options": {"word2vec_passes": 1, "leaks": "keep"}}
TYPED = ["model=cbow", "epochs=2", "model.hidden_size=8", "data.word2vec_passes=1", "data.leaks=keep"]
MARKUP = "<script>alert(1)</script> & 50%"


@pytest.fixture(scope="module")
def trained(local_ray):
    return cohlab.train("cbow", FRAME, **SMALL)


@pytest.fixture
def printed(cli):
    def run(*words):
        status, out, err = cli(*words, "format=json")
        assert status == 0, err
        return [json.loads(line) for line in out.splitlines()]

    return run


def test_a_frame_trains_as_its_file_does(trained, printed, tmp_path):
    FRAME.to_parquet(tmp_path / "texts.parquet")
    (from_file,) = printed("train", *TYPED, f"data={tmp_path}/texts.parquet")
    warnings = [each.replace("in texts.parquet:", "in data:") for each in from_file["warnings"]]
    assert trained.to_dict() == from_file | {"run": trained.run, "warnings": warnings}
    assert all(hasattr(trained, key) for key in from_file)
    assert trained.to_frame().set_index("metric")["test"].to_dict() == trained.test


def test_a_run_finds_the_frame_that_it_was_trained_on(trained, printed):
    scored = cohlab.evaluate(trained)
    assert scored.metrics == pytest.approx(trained.test)
    assert [scored.to_dict()] == printed("evaluate", f"run={trained.run}")
    assert cohlab.evaluate(trained.run, FRAME[:7], split="train", harder=np.False_).documents == 7


def test_order_and_score_give_a_row_for_each_text(trained, printed, tmp_path):
    frame = pd.DataFrame({"id": [MARKUP, "blank"], "text": [f"First {MARKUP}. Second w1.", None]})
    frame.to_csv(tmp_path / "texts.csv", index=False)
    for name in ("order", "score"):
        lines = getattr(cohlab, name)(trained, frame)
        assert lines.to_dict() == printed(name, f"run={trained.run}", f"input={tmp_path}/texts.csv")
        assert list(lines.to_frame()["id"]) == [each.id for each in lines] == [MARKUP, "blank"]
        assert ("<script" in lines._repr_html_(), "&lt;script" in lines._repr_html_()) == (False, True)


def test_a_loaded_model_takes_texts_and_refuses_a_table(trained):
    model, texts = cohlab.load(trained), FRAME["sentences"][:3]
    assert model.order(texts) == list(cohlab.order(trained, texts))
    with pytest.raises(cohlab.UserError, match="the column of texts"):
        model.order(FRAME)


def test_an_ablation_of_named_variants_is_the_commands(trained, printed, tmp_path):
    table = cohlab.ablate("cbow", FRAME, variants={MARKUP: {"dropout": np.float32(0.5)}}, seeds=2, **SMALL)
    (tmp_path / "variants.yaml").write_text(f'"{MARKUP}": {{dropout: 0.5}}')
    FRAME.to_json(tmp_path / "data", orient="records", lines=True)
    (typed,) = printed("ablate", *TYPED, f"data={tmp_path}/data", f"variants={tmp_path}/variants.yaml", "seeds=2")
    assert table.to_dict().keys() == typed.keys()
    assert table.to_dict()["rows"] == typed["rows"]
    assert list(table.to_frame()["variant"]) == ["baseline", MARKUP]
    assert ("<script" in table._repr_html_(), "&lt;script" in table._repr_html_()) == (False, True)
    assert (r"\& 50\%" in table.to_latex(), MARKUP in repr(table)) == (True, True)


def test_what_a_finished_call_read_is_no_longer_in_use(home):
    from cohlab.platform.store import usage

    def users():
        done = toy.result("stored", "kind=inputs")
        return [each["used_by"] for each in done["items"]]

    with pytest.raises(cohlab.UserError, match="no run"):
        cohlab.evaluate("0" * 32, ["A. B."])
    assert users() == [[]]
    usage.use(next(home.glob("inputs/given/*")))
    assert users() == [["a running command"]]


def test_python_values_become_keys(trained):
    def request(name, **keywords):
        return COMMANDS[name].keys.request(as_keys(COMMANDS[name].keys, keywords))

    params = {"filters": np.array([8, 16]), "clique_size": range(2, 4), "negatives": {3, 1}, "model.base": trained}
    found = request("tune", params=params, trials=np.int64(3), time=90, study=None, data=Path("a b.csv"))
    sweeps = {"filters": Choice((8, 16)), "clique_size": Choice((2, 3)), "negatives": Choice((1, 3))}
    assert found.model == sweeps | {"base": trained.run}
    assert (found.settings.trials, found.settings.seconds, found.data) == (3, 90, {"source": "a b.csv"})
    assert request("ablate", model=["cnn", "lstm"]).settings.model == "cnn,lstm"
    space = {"dropout": np.linspace(0, 1, 2), "filters": {"values": (8,), "when": {"encoder": "cnn"}}}
    written = {"dropout": ["0.0", "1.0"], "filters": {"values": ["8"], "when": {"encoder": "cnn"}}}
    assert space_entries("dcm", request("tune", space=space).settings.space) == written
    assert space_entries("dcm", request("tune", space={}).settings.space) == {}


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("tune", {"n_trials": 3}, "Did you mean 'trials'"),
        ("tune", {"clique_size": 3}, r"params=\{'clique_size'"),
        ("tune", {"model.clique_sise": 3}, r"params=\{'clique_size'"),
        ("train", {"text_field": "body"}, r"data_options=\{'text_field'"),
        ("train", {"format": "json"}, r"to_dict\(\)"),
        ("train", {"zzz": 1}, "Choose from: .*params"),
        ("train", {"params": {"filtres": 3}}, "model.filters"),
        ("train", {"params": [3]}, "must be a dict"),
        ("train", {"data_options": {"limt": 3}}, "data.limit"),
        ("train", {"epochs": 1, "params": {"epochs": 2}}, "twice"),
        ("train", {"seed": 1.5}, "whole number"),
        ("train", {"model": "dmc"}, "Unknown model"),
        ("order", {"run": "abc"}, "input= is needed"),
        ("evaluate", {}, "run= is needed"),
        ("prepare", {"data": pd.DataFrame({"body": ["A. B."]})}, r"data_options=\{'text_field'"),
    ],
)
def test_a_mistake_raises_and_names_the_cure(name, keywords, message, local_ray, capsys):
    with pytest.raises(cohlab.UserError, match=message):
        getattr(cohlab, name)(**keywords)
    assert capsys.readouterr().out == ""


def test_each_command_with_a_result_is_a_function_whose_help_lists_its_keywords():
    assert set(COMMANDS) - set(cohlab.__all__) == {"ui"}
    assert set(cohlab.__all__) <= set(api.__all__) & set(dir(cohlab))
    assert "\nsampler='tpe': how trials are chosen (tpe, random, grid)\n" in cohlab.tune.__doc__


def test_importing_loads_no_library():
    script = """
import sys, cohlab
cohlab.models, cohlab.platform.api, cohlab.tune, cohlab.UserError
try:
    cohlab.tune("dcm", trails=1)
except cohlab.UserError:
    print(sorted({"numpy", "pandas", "pyarrow", "torch", "ray", "mlflow", "optuna", "rich"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


AFTERWARDS = """
import logging, sys, optuna, torch
assert optuna.logging.get_verbosity() == logging.getLogger("mlflow").level == logging.INFO
assert torch.get_num_threads() == 2 and sys.float_info.min / 2 > 0 and torch.initial_seed() > 2**32
"""


def test_the_example_notebook_runs(tmp_path, home, monkeypatch):
    """cohlab is the first to import torch, MLflow and Optuna there, and a last cell checks that they are as new."""
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("MKL_DYNAMIC", "false")
    notebook = nbformat.read(NOTEBOOK, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    notebook.cells.append(nbformat.v4.new_code_cell(AFTERWARDS))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    nbformat.write(notebook, tmp_path / NOTEBOOK.name)
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", ())]
    pages = "".join(each.get("data", {}).get("text/html", "") for each in outputs)
    out, err = ("".join(each.text for each in outputs if each.get("name") == name) for name in ("stdout", "stderr"))
    assert '<progress value="2" max="2"></progress> trial 2/2' in pages
    assert not any("\x1b" in each.get("data", {}).get("text/plain", "") for each in outputs)
    assert "<td>No similarity</td>" in pages
    assert (out.startswith(r"% Needs \usepackage{booktabs}"), "No similarity &" in out) == (True, True)
    assert not any(word in err for word in ("INFO", "WARNING", "Traceback", "pid=")), err
