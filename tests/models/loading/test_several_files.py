"""A user's model in several files: its key covers them all, and they travel with its jobs."""

import json
import pickle
import shutil
import sys
from pathlib import Path

import projects
import pytest
import toy
from projects import model, write

import cohlab
from cohlab.models.errors import UserError
from cohlab.models.loading import plugins, sources
from cohlab.models.loading.registry import model_type
from cohlab.models.loading.syntax import code_hash
from cohlab.models.parts import regression
from cohlab.platform.execution.placement import place
from cohlab.platform.execution.resources import Resources
from cohlab.platform.trained.predictor import Predictor, save_predictor
from cohlab.platform.training import outcomes
from cohlab.platform.training.workers import WorkerGroup

POINT = {
    "path/mine-1.dist-info/METADATA": "Name: mine\nVersion: 1\n",
    "path/mine-1.dist-info/entry_points.txt": "[cohlab.models]\nmine = lab.mine\n",
    "path/mine-1.dist-info/RECORD": "lab/__init__.py,,\nlab/mine.py,,\nextra.py,,\n",
}
# What `model=` is given, the file that holds `N = 1`, and the other files. The folder `path` is on sys.path.
LAYOUTS = {
    "sibling": ("mine.py", "helper.py", {"mine.py": model("from helper import N")}),
    "in a function": ("mine.py", "helper.py", {"mine.py": model(scale="import helper; return helper.N")}),
    "through another, in a circle": (
        "mine.py",
        "far.py",
        {"mine.py": model("from near import N"), "near.py": "import mine\nfrom far import *"},
    ),
    "package": (
        "mine.py",
        "lab/deep/n.py",
        {"mine.py": model("import lab.deep.n", "return lab.deep.n.N"), "lab/__init__.py": ""},
    ),
    "__init__": ("mine.py", "lab/__init__.py", {"mine.py": model("import lab as it", "return it.N")}),
    "relative": ("mine.py", "helper.py", {"mine.py": model("from .helper import N")}),
    "relative, with a standard name": ("mine.py", "json.py", {"mine.py": model("import json\nfrom .json import N")}),
    "relative, upwards": (
        "lab/nets/mine.py",
        "lab/n.py",
        {
            "lab/nets/mine.py": model("from .. import n", "return n.N"),
            "lab/__init__.py": "from .nets.mine import Mine",
            "lab/nets/__init__.py": "",
        },
    ),
    "its own package by name": (
        "lab/mine.py",
        "lab/n.py",
        {"lab/mine.py": model("from lab.n import N"), "lab/__init__.py": ""},
    ),
    "the class from another file": (
        "mine.py",
        "helper.py",
        {"mine.py": "from net import Mine", "net.py": model("from helper import N")},
    ),
    "named as a library": ("torch.py", "helper.py", {"torch.py": model("from helper import N")}),
    "not an identifier": ("my-net.v2.py", "helper.py", {"my-net.v2.py": model("from helper import N")}),
    "PYTHONPATH": ("mine.py", "path/shared_n.py", {"mine.py": model("from shared_n import N")}),
    "added to sys.path": (
        "mine.py",
        "more/added_n.py",
        {"mine.py": model("import sys\nsys.path.append(__file__[:-7] + 'more')\nfrom added_n import N")},
    ),
    "import_module": (
        "mine.py",
        "helper.py",
        {"mine.py": model("import importlib", "return importlib.import_module('helper').N")},
    ),
    "a computed name": (
        "mine.py",
        "lab/n.py",
        {"mine.py": model("from importlib import import_module", "return import_module(f'lab.{chr(110)}').N")},
    ),
    "entry point": (
        "mine",
        "path/extra.py",
        POINT | {"path/lab/mine.py": model("from . import N"), "path/lab/__init__.py": "from extra import N"},
    ),
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Makes a folder the one that the user works in."""
    path = list(sys.path)

    def enter(name):
        (tmp_path / name / "path").mkdir(parents=True, exist_ok=True)
        monkeypatch.chdir(tmp_path / name)
        monkeypatch.setattr(sys, "path", [str(tmp_path / name / "path"), *path])
        sys.modules.pop("added_n", None)
        plugins.forget()
        return tmp_path / name

    yield enter
    plugins.forget()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_key_covers_each_file_and_the_job_carries_it(layout, project, toy_corpus):
    name, edited, files = LAYOUTS[layout]
    write(first := project("first"), files | {edited: "N = 1\n", "unused.py": "broken("})
    job = toy.job(name, toy_corpus)
    key, sent = job.key, pickle.dumps(job)

    write(first, {edited: '"""A docstring."""\n\nN = (1)  # a comment\n', "unused.py": "N = 3"})
    assert toy.job(name, toy_corpus).key == key
    first.rename(first.with_name("moved here"))
    moved = project("moved here")
    assert toy.job(name, toy_corpus).key == key
    write(moved, {edited: "N = 2\n"})
    changed = toy.job(name, toy_corpus)
    assert changed.key != key

    shutil.rmtree(project("moved here"))
    arrived = pickle.loads(sent)
    assert (arrived.key, arrived.build().scale(), changed.build().scale()) == (key, 1, 2)


def test_one_worker_keeps_apart_helpers_of_one_name(tmp_path, toy_corpus, local_ray):
    jobs = [
        toy.job(projects.with_helper(tmp_path / folder, number), toy_corpus)
        for folder, number in (("a", 1), ("b", 2), ("a", 3), ("b", 4))
    ]
    for folder in "ab":
        shutil.rmtree(tmp_path / folder)

    def report(job):
        raise ValueError(f"{job.key} has {job.build().scale()}.")

    said = {job.key: str(failure) for job, failure in place(report, jobs, Resources())}
    assert all(f"{job.key} has {number}." in said[job.key] for number, job in enumerate(jobs, 1)), said


def test_an_edit_counts_between_calls_and_not_during_one(project, local_ray):
    folder = project("notebook")
    projects.with_helper(folder)
    Path("mine.py").write_text(Path("mine.py").read_text() + "\nopen(__file__[:-7] + 'helper.py', 'w').write('N = 5')")
    texts = [" ".join(each) for each in toy.texts(60)]

    def scale():
        found = cohlab.train("mine.py", data=texts, epochs=1, data_options={"dimensions": 4, "word2vec_passes": 1})
        return cohlab.load(found.run).model.scale()

    assert (scale(), scale()) == (1, 5)


def test_a_study_goes_on_in_a_moved_project(project, cli, local_ray):
    projects.with_helper(first := project("first"))
    words = [
        "tune",
        "model=mine.py",
        "space=none",
        "model.batch_size=16,32",
        "epochs=1",
        "study=moves",
        "finalists=1",
        "gain=false",
        "format=json",
    ]
    before = json.loads(cli(*words)[1])
    first.rename(first.with_name("moved"))
    project("moved")
    status, out, err = cli(*words)
    assert (status, "changed" in err, "MLflow" in err) == (0, False, False), err
    assert json.loads(out)["run"] == before["run"]


def test_the_key_holds_the_versions_of_the_built_in_code_that_any_file_imports(project, toy_corpus, monkeypatch):
    from cohlab.models import dcm
    from cohlab.models.parts import layers, markov

    write(project("one"), {"mine.py": model("import helper"), "helper.py": "def f():\n    import cohlab.models.dcm"})
    keys = [toy.job("mine.py", toy_corpus).key]
    for module in (markov, dcm, regression, layers):
        monkeypatch.setattr(module, "VERSION", 99, raising=False)
        keys.append(toy.job("mine.py", toy_corpus).key)
    assert (keys[0] == keys[1], len(set(keys))) == (True, 4)


def test_libraries_are_not_carried(project, monkeypatch, caplog):
    files = {
        "mine.py": model("import numpy, json, put_by_pip, compiled, large\nN = 1"),
        "json.py": "raise SystemExit",
        "numpy/data.txt": "",
        "path/put_by_pip.py": "",
        "path/put-1.dist-info/RECORD": "put_by_pip.py,,\n",
        "path/compiled/__init__.py": "",
        "path/compiled/fast.so": "",
        "path/large/__init__.py": "#" * (sources.LIBRARY_BYTES + 1),
    }
    write(project("one"), files)
    monkeypatch.setattr("logging.Logger.warning", lambda self, text: said.append(text))
    said = []
    assert plugins.find("mine.py").others == ()
    assert sorted(Path(each.partition(" is compiled or large")[0]).name for each in said) == ["compiled", "large"]


def test_a_compiled_package_is_in_the_key_though_it_is_not_stored(project, toy_corpus):
    files = {"mine.py": model("import speedy\nN = 1"), "path/speedy/__init__.py": "", "path/speedy/fast.so": "1"}
    write(folder := project("one"), files)
    job = toy.job("mine.py", toy_corpus, epochs=1, epoch_steps=1)
    assert not toy.complete(job, Resources(), (), weights=True).failure
    save_predictor(job, Path("stored"))
    Predictor(Path("stored"))
    write(folder, {"path/speedy/fast.so": "2"})
    assert toy.job("mine.py", toy_corpus, epochs=1, epoch_steps=1).key != job.key
    with pytest.raises(UserError, match="The package speedy has changed"):
        Predictor(Path("stored"))


@pytest.mark.parametrize("function", ["importlib.import_module", "__import__"])
def test_a_module_that_no_import_names_is_refused(project, toy_corpus, function):
    computed = model("import importlib", f"return {function}('n_nedd' [::-1]).N")
    write(project("one"), {"mine.py": computed, "path/dden_n.py": "N = 7"})
    with pytest.raises(UserError, match="Add `import dden_n`"):
        toy.job("mine.py", toy_corpus).build().scale()


def test_a_module_that_is_run_by_its_path_is_in_the_key(project, toy_corpus):
    by_path = """from importlib import util
spec = util.spec_from_file_location("n", "far/n.py")
spec.loader.exec_module(n := util.module_from_spec(spec))"""
    write(folder := project("one"), {"mine.py": model(by_path, "return n.N"), "far/n.py": "N = 1"})
    key = toy.job("mine.py", toy_corpus).key
    write(folder, {"far/n.py": "N = 22"})
    assert toy.job("mine.py", toy_corpus).key != key


def test_a_model_that_needs_vectors_which_the_corpus_lacks_gets_a_message(project, toy_corpus):
    corpus = shutil.copytree(toy_corpus, project("one") / "corpus")
    for path in corpus.glob("*.vectors.npy"):
        path.unlink()
    reads = "    @classmethod\n    def reads(cls, config):\n        return frozenset({'tokens', 'vectors'})\n"
    write(".", {"needs.py": model("N = 1").replace("self.scale()", "batch.vectors.sum(1)") + reads})
    write(".", {"copes.py": model("N = 1") + reads})
    with pytest.raises(UserError, match=r"reads sentence vectors, and toy has none\. Add data\.sentence_vectors=mean"):
        toy.job("needs.py", corpus).check()
    with pytest.raises(UserError, match="reads sentence vectors"):  # as a trial or a variant, which is not checked
        list(outcomes.train_here(toy.job("needs.py", corpus), WorkerGroup()))
    toy.job("needs.py", toy_corpus).check()
    toy.job("copes.py", corpus).check()


def test_a_fault_in_a_helper_is_named(project):
    write(folder := project("one"), {"mine.py": model("import lab.n"), "lab/n.py": "\nimport lab.absent"})
    with pytest.raises(UserError, match=f"{folder}/lab/n.py, line 2, cannot be loaded: .* named 'lab.absent'"):
        model_type("mine.py")


def test_the_hash_of_code_is_the_same_under_every_python():
    text = '''
class A(B, metaclass=C):
    """Left out."""
    async def f(self, a, /, b=0, *c, d, e=None, **g) -> "A":
        x = f"{a!r:>{b}} {c[0]:.2f}{{}}" u"é\\U0001fae8" f"{d=}{e:}"
        return {**g, 1: [*c][::2], b"": lambda: (yield)}, 1e400, 2j, ...
'''
    assert code_hash(text)[:16] == "ca44dbb01bb128e0"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("x = 1", "x = 1.0"),
        ("x = 1", "x = True"),
        ("x = 0", "x = None"),
        ("x = ''", "x = None"),
        ("x = y[1:]", "x = y[:1]"),
        ("x = [[1], 2]", "x = [[1, 2]]"),
        ("if x:\n y()\n z()", "if x:\n y()\nz()"),
        ("def f(*, a=1, b): pass", "def f(*, a, b=1): pass"),
        ("x = f'{a}b'", "x = f'b{a}'"),
    ],
)
def test_other_code_has_another_hash(one, other):
    assert code_hash(one) != code_hash(other)
