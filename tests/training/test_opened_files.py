"""The files that a user's model opens are in its job's key, reach the workers, and are stored with the model."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import projects
import pytest
import torch
import toy

from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.worker import run_job
from cohlab.platform.store.storage import digest
from cohlab.platform.trained.predictor import Predictor, save_predictor
from cohlab.platform.trained.stored_code import is_known
from cohlab.platform.training.code_keys import LOOP_VERSION

TEXTS = toy.texts(4)
HEAD = "import functools, json, os, numpy as np\nfrom pathlib import Path\nHERE = Path(__file__).parent\n"
TRACKED = "from cohlab.models.files import tracked\n"
# What the module adds to HEAD, and the body of `scale`. Each reads the number that `write_number` wrote.
WAYS = {
    "at import": ("N = int((HERE / 'data/n.txt').read_text())", "return N"),
    "cached": ("n = functools.cache(lambda: json.load(open(HERE / 'data/n.txt')))", "return n()"),
    "working directory": ("", "return int(open('project/data/n.txt').read())"),
    "made absolute": ("", "return int(Path('project/data/n.txt').resolve().read_text())"),
    "if it exists": ("", "path = HERE / 'data/n.txt'; return int(path.read_text()) if path.is_file() else 9"),
    "glob": ("", "return sum(int(path.read_text()) for path in HERE.glob('**/*.txt'))"),
    "listdir": ("", "return sum(int(open(HERE / 'data' / n).read()) for n in os.listdir(HERE / 'data') if 'xt' in n)"),
    "np.load": ("", "return int(np.load(HERE / 'data/n.npy', mmap_mode='r')[0])"),
    "loadtxt": ("from numpy import loadtxt", "return int(loadtxt(HERE / 'data/n.txt'))"),
    "pandas": ("import pandas", "return int(pandas.read_csv(HERE / 'data/n.txt', header=None)[0][0])"),
    "torch.load": ("", "return int(torch.load(HERE / 'data/n.pt', mmap=True))"),
    "tracked folder": (TRACKED, "return int(os.read(os.open(tracked(HERE / 'data') / 'n.txt', os.O_RDONLY), 9))"),
}
CONFIGURED = """
from dataclasses import dataclass

@dataclass(frozen=True, kw_only=True)
class Settings(GradientConfig):
    words: str = ""
"""


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, home, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plugins.forget()


def write_number(number, folder="project"):
    projects.write(folder, {"data/n.txt": str(number)})
    np.save(f"{folder}/data/n.npy", [number])
    torch.save(torch.tensor(number), f"{folder}/data/n.pt")


def write_project(imports, scale):
    source = projects.model(HEAD + imports, scale)
    if "Settings" in imports:
        source = source.replace("config_type = GradientConfig", "config_type = Settings")
    projects.write("project", {"mine.py": source})
    write_number(1)


def job_of(corpus, model="project/mine.py", **changes):
    return toy.job(model, corpus, epochs=1, epoch_steps=1, **changes)


def store(job, folder="stored"):
    list(run_job(job, Resources(), ()))
    save_predictor(job, Path(folder))


def load(folder="stored", **options):
    plugins.forget()
    return Predictor(Path(folder).absolute(), **options)


@pytest.mark.parametrize("way", WAYS)
def test_the_key_follows_the_file_and_the_stored_model_does_not(way, toy_corpus, monkeypatch):
    write_project(*WAYS[way])
    first = job_of(toy_corpus)
    store(first)
    scores = load().score(TEXTS)
    write_number(2)
    second = job_of(toy_corpus)
    assert second.key != first.key
    assert (first.build().scale(), second.build().scale()) == (1, 2)
    assert load().score(TEXTS) == scores

    write_number(1)
    Path("elsewhere").mkdir()
    shutil.move("project", "elsewhere/project")
    monkeypatch.chdir("elsewhere")
    assert job_of(toy_corpus).key == first.key
    shutil.rmtree("project")
    assert load("../stored").score(TEXTS) == scores
    assert job_of(toy_corpus, "../stored/code/mine.py").key == first.key


def test_another_machine_needs_neither_the_project_nor_the_home(toy_corpus, home, tmp_path, monkeypatch):
    monkeypatch.setenv("COHLAB_STORAGE", str(tmp_path / "shared"))
    write_project(WAYS["at import"][0], "return N * int(np.load('project/data/n.npy')[0])")
    write_number(3)
    job = job_of(toy_corpus)
    store(job)
    Path("job").write_bytes(pickle.dumps(job))
    shutil.rmtree("project")
    shutil.rmtree(home / "files")
    script = """
import pathlib, pickle
job = pickle.loads(pathlib.Path("../job").read_bytes())
from cohlab.platform.trained.predictor import Predictor
print(job.key, job.build().scale(), Predictor(pathlib.Path("../stored"), "stored").model.scale())
"""
    Path("node").mkdir()
    variables = os.environ | {"COHLAB_HOME": str(tmp_path / "node/home")}
    done = subprocess.run([sys.executable, "-c", script], cwd="node", env=variables, capture_output=True, text=True)
    assert done.stdout.split() == [job.key, "9", "9"], done.stderr


def test_a_field_that_names_a_file_counts_by_its_content(toy_corpus):
    write_project(CONFIGURED, "return int(open(self.config.words).read()) if self.config.words else 1")
    write_number(1, "copy")
    write_number(2, "other")

    def key(folder):
        return job_of(toy_corpus, words=str(Path(folder, "data/n.txt").absolute())).key

    assert key("project") == key("copy") != key("other")
    plain = job_of(toy_corpus)
    assert plain.identity["code"] == digest([LOOP_VERSION, {}, plugins.find("project/mine.py").code])


def test_an_edit_during_a_command_changes_nothing(toy_corpus):
    write_project(*WAYS["working directory"])
    key = job_of(toy_corpus).key
    Path("project/data/n.txt").write_text("5")
    assert (job_of(toy_corpus).key, job_of(toy_corpus, batch_size=3).build().scale()) == (key, 1)


def test_a_file_that_was_absent_stays_absent_for_the_stored_model(toy_corpus):
    write_project(*WAYS["if it exists"])
    shutil.rmtree("project/data")
    store(first := job_of(toy_corpus))
    write_number(2)
    assert job_of(toy_corpus).key != first.key
    assert load().model.scale() == 9


def test_the_models_own_output_is_not_tracked(toy_corpus):
    write_project("", "Path('log').write_text('4'); return int(Path('log').read_text())")
    job = job_of(toy_corpus)
    assert (job.files.key, Path("log").exists()) == ("", False)
    assert job.build().scale() == 4


def test_a_file_that_only_training_reaches_is_refused_until_it_is_declared(toy_corpus):
    late = "return int(open(HERE / 'data/n.txt').read()) if hasattr(self, 'late') else 1"
    write_project("", late)
    model = job_of(toy_corpus).build()
    model.late = True
    with pytest.raises(UserError, match=r"opens .*n\.txt, which it did not open .* tracked\(path\)"):
        model.scale()
    write_project(f"{TRACKED}tracked(HERE / 'data')", late)
    model = job_of(toy_corpus).build()
    model.late = True
    assert model.scale() == 1


def test_a_file_that_compiled_code_reads_is_refused_until_it_is_declared(toy_corpus):
    import sqlite3

    query = "return sqlite3.connect({}).execute('pragma user_version').fetchone()[0]"
    write_project("import sqlite3", query.format("HERE / 'data' / 'n.db'"))
    sqlite3.connect("project/data/n.db").execute("pragma user_version = 7").connection.close()
    with pytest.raises(UserError, match=r"seems to read .*n\.db through compiled code"):
        job_of(toy_corpus).check()
    write_project(f"{TRACKED}import sqlite3", query.format("tracked(HERE / 'data' / 'n.db')"))
    store(job_of(toy_corpus))
    shutil.rmtree("project")
    assert load().model.scale() == 7


def test_a_read_that_cannot_be_redirected_is_refused_once_the_file_has_changed(toy_corpus):
    write_project("", "return int(os.read(os.open(HERE / 'data/n.txt', os.O_RDONLY), 9))")
    store(job_of(toy_corpus))
    assert load().model.scale() == 1
    write_number(2)
    with pytest.raises(UserError, match="has changed or gone"):
        load().model.scale()


def test_stored_files_are_checked_and_trusted_with_the_code(toy_corpus):
    write_project(*WAYS["cached"])
    store(job_of(toy_corpus))
    assert is_known("stored/code/mine.py")
    (copy,) = Path("stored/files").glob("*/n.txt")
    copy.write_text("2")
    with pytest.raises(UserError, match="is missing or has been changed"):
        load()
    copy.unlink()
    copy.symlink_to(Path("project/data/n.txt").absolute())
    with pytest.raises(UserError, match="leads out of the model's folder"):
        load()

    write_number(2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COHLAB_HOME", "strangers")
        store(job_of(toy_corpus), "foreign")
    assert not is_known("foreign/code/mine.py")
    with pytest.raises(UserError, match="model=stored"):
        load("foreign")
    assert load("foreign", model_file="stored").model.scale() == 2


def test_a_description_cannot_name_a_path_outside_its_folder(toy_corpus):
    write_project(*WAYS["cached"])
    store(job_of(toy_corpus))
    text = Path("stored/model.json").read_text()
    with_file, with_module = json.loads(text), json.loads(text)
    with_file["code"]["files"]["opened"][0]["hash"] = "../../project/data"
    with_module["code"]["modules"][0][0] = str(Path("project/mine").absolute())
    for description, message in ((with_file, "is damaged"), (with_module, "lies outside that folder")):
        Path("stored/model.json").write_text(json.dumps(description))
        with pytest.raises(UserError, match=message):
            load(model_file="stored")


def test_a_named_model_file_reads_todays_files_and_says_so(toy_corpus, cli, capsys):
    write_project(*WAYS["cached"])
    store(job_of(toy_corpus))
    cli("train", "model=absent.py")  # a command sends the log to stderr
    write_number(2)
    assert load(model_file="project/mine.py").model.scale() == 2
    assert "reads n.txt, which is not as it was in training" in capsys.readouterr().err
