"""Reading an experiment's file, and its locked copy. Nothing here trains."""

import json
from types import SimpleNamespace

import projects
import pytest

from cohlab.models.errors import UserError
from cohlab.platform.config.grammar import Choice
from cohlab.platform.experiments.entries import TUNE_KEYS
from cohlab.platform.experiments.experiment_file import ExperimentFile
from cohlab.platform.experiments.locked_file import locked_files, version_warnings

START = "corpora:\n  News: lee\nsystems:\n  Ridge: linear\n"


def read(folder, text):
    (folder / "paper.yaml").write_text(text)
    return ExperimentFile.read(str(folder / "paper.yaml"))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (START + "trails: 3", 5, "Did you mean 'trials'"),
        (START + "seeds: 0", 5, "at least 1"),
        (START + "baseline: Rigde", 5, "Did you mean 'Ridge'"),
        (START + "metrics:\n- tau\n- pnr", 7, "Did you mean 'pmr'"),
        (START + "ablate: Ours", 5, "Unknown system 'Ours'"),
        (START + "ablate:\n  system: Ridge\n  corpora: [Mews]", 7, "Did you mean 'News'"),
        (START + "  Ridge: cbow", 5, "given twice"),
        (START + "  B: cbwo", 5, "Did you mean 'cbow'"),
        (START + "  B: missing.py", 5, "missing.py"),
        (START + "  B: {epochs: 3}", 5, "needs `model`"),
        (START + "  B:\n    model.hiden_size: 8\n    model: cbow", 6, "model.hidden_size"),
        (START + "  B:\n    model: cbow\n    model.dropout: [0.1, 7]", 7, "at most"),
        (START + "  B:\n    model: cbow\n    epochs: many", 7, "whole number"),
        (START + "  B:\n    model: cbow\n    trials: 50", 7, "same for the whole table"),
        (START + "  B:\n    model: cbow\n    data: nips", 7, "belongs to an entry of `corpora`"),
        (START + "  B:\n    model: cbow\n    preset: papr", 7, "Did you mean 'paper'"),
        (START + "  B:\n    model: cbow\n    space: {layrs: [1, 2]}", 7, "model.layers"),
        (START + "  B:\n    model: cbow\n    published: {News: {tau: 71}}", 7, "from -1 to 1"),
        (START + "  B:\n    predictions:\n      Mews: b.jsonl", 7, "Did you mean 'News'"),
        (START + "  B:\n    predictions:\n      News: b.jsonl", 7, "b.jsonl"),
        ("corpora:\n  News:\n    data: lee\n    data.limit: some\nsystems: [linear]", 4, "whole number"),
        ("corpora:\n  News: {data.limit: 9}\nsystems: [linear]", 2, "needs `data`"),
        ("corpora: [a/x.csv, b/x.csv]\nsystems: [linear]", 1, "Two entries are called 'x'"),
        ("corpora: [lee]", 1, "needs `systems`"),
    ],
)
def test_a_mistake_gets_its_line_and_cause(tmp_path, text, line, cause):
    with pytest.raises(UserError, match=f"paper.yaml, line {line}: ") as raised:
        read(tmp_path, text)
    assert cause in str(raised.value)


def test_a_mistake_in_a_dict_gets_its_keys():
    with pytest.raises(UserError, match="at systems > B > epochs: "):
        ExperimentFile.of({"corpora": ["lee"], "systems": {"B": {"model": "cbow", "epochs": -1}}})


@pytest.fixture
def project(tmp_path):
    """An experiment that names every kind of file. Its folder is not the working one."""
    folder = tmp_path / "my project"
    projects.with_helper(folder)
    row = {"id": "1", "order": [0, 1]}
    projects.write(folder, {"mine.yaml": "epochs: [1, 2]", "wide.yaml": "epochs: [3, 4]", "b.jsonl": json.dumps(row)})
    return read(
        folder,
        """
corpora:
  News: lee
  Mine: {data: texts.csv, data.limit: 50}
  Web: https://me:secret@localhost/texts.csv?token=secret
systems:
  $\\alpha$-Net: {model: mine.py, space: wide.yaml, model.optimizer: [adam, sgd]}
  Ridge: {model: linear, deterministic: true, published: {News: {tau: 0.5}}}
  Other: {predictions: {Mine: b.jsonl}}
ablate: {system: Ridge, corpora: Mine, model.bigrams: 0}
""",
    )


def test_paths_are_relative_to_the_file_and_names_stay_names(project, tmp_path):
    folder = tmp_path / "my project"
    assert project.corpora["News"].keys == {"data.source": "lee"}
    assert project.corpora["Mine"].keys["data.source"] == str(folder / "texts.csv")
    keys = project.systems[r"$\alpha$-Net"].keys
    assert (keys["model"], keys["space"]) == (str(folder / "mine.py"), str(folder / "wide.yaml"))
    assert project.baseline == r"$\alpha$-Net"


def lock(file, folder):
    corpora = dict.fromkeys(file.corpora, SimpleNamespace(fingerprint="0123"))
    files = locked_files(file, corpora, {}, folder)
    projects.write(folder, {name: content.decode() for name, content in files.items()})
    return files


def test_the_locked_file_needs_only_its_folder_and_the_corpora(project, tmp_path):
    files = lock(project, tmp_path / "out")
    assert b"secret" not in files["locked.yaml"]
    assert str(tmp_path).encode() not in files["locked.yaml"]
    (tmp_path / "my project").rename(tmp_path / "gone")

    locked = ExperimentFile.read(str(tmp_path / "out" / "locked.yaml"))
    assert (locked.title, locked.protocol.trials, version_warnings(locked)) == ("paper", project.protocol.trials, [])
    assert (locked.corpora["Mine"].keys, locked.corpora["Mine"].fingerprint) == (project.corpora["Mine"].keys, "0123")
    for name, system in project.systems.items():
        again = locked.systems[name]
        assert (again.fingerprint, again.published) == (system.fingerprint, system.published)
        assert again.deterministic == system.deterministic
    request = TUNE_KEYS.request(locked.systems[r"$\alpha$-Net"].keys)
    assert (request.model["optimizer"], request.settings.space) == (Choice(("adam", "sgd")), '{"epochs": ["3", "4"]}')
    assert (locked.ablation.corpora, locked.ablation.keys) == (["Mine"], {"model.bigrams": Choice((0,))})
    assert lock(locked, tmp_path / "out") == files


def test_a_locked_file_refuses_other_code(project, tmp_path):
    (helper,) = (name for name in lock(project, tmp_path / "out") if name.endswith("helper.py"))
    projects.write(tmp_path / "out", {helper: "N = 2\n"})
    with pytest.raises(UserError, match="not those that this file was locked with"):
        ExperimentFile.read(str(tmp_path / "out" / "locked.yaml"))


def test_other_versions_are_named(tmp_path):
    (warning,) = version_warnings(read(tmp_path, START + "versions: {torch: '1.0', uninstalled: '2.0'}"))
    assert "torch was 1.0" in warning
    assert "uninstalled" not in warning
