"""A stored model through MLflow: in this process, behind its server, and in an environment of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from time import sleep
from zipfile import ZipFile

import mlflow.pyfunc
import numpy as np
import pandas as pd
import projects
import psutil
import pytest
import requests
import toy
from processes import kill
from servers import answers, free_port

from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.worker import run_job
from cohlab.platform.tracking.requirements import requirements
from cohlab.platform.tracking.saved_models import save_model
from cohlab.platform.trained.predictor import Predictor, save_predictor
from cohlab.platform.training.ensembles import EnsembleJob

ROOT = Path(__file__).parents[2]
SENTENCES = [["Second w1.", "Third w2 w3.", "First w4 isn't “é”."], ["First w5.", "Second w6."], []]
TEXTS = [" ".join(each) for each in SENTENCES]
FRAME = pd.DataFrame({"id": [7, 8, 9], "Abstract": [*TEXTS[:2], None]}, index=[5, 3, 1])
AS_JSON = {
    "texts": TEXTS,
    "texts with a null": [*TEXTS[:2], None],
    "separated": [" <eos> ".join(each) for each in SENTENCES],
    "dicts": [{"id": n, "text": each} for n, each in enumerate(TEXTS)],
    "unlike dicts": [{"sentences": SENTENCES[0]}, {"text": TEXTS[1]}, {"text": None}],
    "columns": {"id": [1, 2, 3], "text": TEXTS},
    "a lone column": {"body": TEXTS},
}
FORMS = AS_JSON | {
    "sentences": SENTENCES,
    "a column of sentences": {"sentences": SENTENCES},
    "frame": FRAME,
    "nullable frame": FRAME.convert_dtypes(),
    "padded frame": pd.DataFrame(AS_JSON["unlike dicts"]),
    "series": FRAME.Abstract,
    "array": np.array(TEXTS),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, toy_corpus):
    """An ensemble, in another place than the one it was saved in."""
    job, saved = EnsembleJob.of(toy.job("cbow", toy_corpus, epochs=1), 2), tmp_path_factory.mktemp("serving") / "a"
    for each in job.members:
        list(run_job(each, Resources(), ()))
    job.join()
    save_model(job, saved, save_predictor)
    return saved.rename(saved.with_name("model"))


@pytest.fixture(scope="module")
def model(folder):
    return mlflow.pyfunc.load_model(str(folder))


@pytest.fixture(scope="module")
def expected(folder):
    own = Predictor(folder / "data" / "cohlab")
    return [
        {"order": each.order, "sentences": each.sentences, "score": scored.score and pytest.approx(scored.score)}
        for each, scored in zip(own.order(SENTENCES), own.score(SENTENCES), strict=True)
    ]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_one_answer(model, expected, form):
    assert model.predict(FORMS[form]).to_dict("records") == expected


def test_one_text_and_none(model, expected):
    for given in (TEXTS[0], {"text": TEXTS[0], "tags": ["a", "b"]}, [{"sentences": SENTENCES[0]}]):
        assert model.predict(given).to_dict("records") == expected[:1]
    assert model.predict([]).shape == (0, 3)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([{"text": "A."}, {"id": 2, "body": "B."}], "Row 2 of the input: no text column.*'id', 'body'"),
        ([{"id": "a"}], "no text column"),
        ([{"text": "A.", "summary": "B."}], "more than one text"),
        (["A.", 4], "Row 2 of the input: not text"),
        ({"text": ["A.", "B."], "id": [1]}, "differ in length"),
        ({"sentences": ["A.", "B."]}, "one text or several"),
        (pd.DataFrame([["A.", "B."]], columns=["text", "text"]), "two columns named 'text'"),
        ([["A."] * 1001], "too many sentences"),
        (4, "must be a list of texts"),
    ],
)
def test_what_could_be_misread_is_refused(model, given, message):
    with pytest.raises(UserError, match=message):
        model.predict(given)


def test_its_example_gives_what_its_signature_says(model):
    found, outputs = model.predict(model.input_example), model.metadata.get_output_schema()
    assert (list(found), len(found)) == (outputs.input_names(), 2)
    mlflow.models.validate_schema(found, outputs)


def test_it_carries_this_cohlab_and_asks_no_index_for_it(folder):
    listed = (folder / "requirements.txt").read_text().splitlines()
    (wheel,) = [each for each in listed if "cohlab" in each]
    files = [path for each in ("platform", "models", "search_spaces") for path in (ROOT / each).rglob("*.*")]
    with ZipFile(folder / wheel) as archive:
        for path in (each for each in files if "__pycache__" not in each.parts):
            assert archive.read(f"cohlab/{path.relative_to(ROOT)}") == path.read_bytes()
    assert not [each for each in listed if each.startswith(("ray", "spacy", "transformers"))]


def test_it_records_what_only_some_models_need(toy_corpus, tmp_path):
    pytest.importorskip("transformers").BertConfig().save_pretrained(tmp_path / "encoder")
    job = toy.job("transformer", toy_corpus, pretrained=str(tmp_path / "encoder"))
    assert f"transformers=={version('transformers')}" in requirements(job).lines

    manifest = json.loads((toy_corpus / "manifest.json").read_text())
    parsed = toy.write_corpus(tmp_path / "parsed")
    manifest["featurizer"]["parser"] = "en_core_web_sm-3.8.0"
    (parsed / "manifest.json").write_text(json.dumps(manifest))
    *pins, parser = requirements(toy.job("graph", parsed)).lines
    assert f"spacy=={version('spacy')}" in pins
    assert parser.startswith("en_core_web_sm @ https://github.com/explosion/")

    projects.write(tmp_path, {"mine.py": projects.model("import yaml, os, helper", "return 1"), "helper.py": ""})
    added = set(requirements(toy.job(str(tmp_path / "mine.py"), toy_corpus)).lines)
    plugins.forget()
    assert added - set(requirements(toy.job("cbow", toy_corpus)).lines) == {f"PyYAML=={version('PyYAML')}"}


@contextmanager
def served(folder, programs, **variables):
    port = free_port()
    line = [programs / "mlflow", "models", "serve", "-m", folder, "--env-manager=local", "-h", "127.0.0.1", "-p", port]
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"} | variables
    server = psutil.Popen(list(map(str, line)), cwd=folder.parent, env=environment)
    try:
        while not answers(port):
            assert server.poll() is None
            sleep(0.2)
        with requests.Session() as session:
            session.trust_env = False
            yield lambda **body: session.post(f"http://127.0.0.1:{port}/invocations", **body)
    finally:
        kill(server)
        server.wait()


def check(post, folder, expected):
    bodies = [{"inputs": each} for each in AS_JSON.values()] + [
        {"instances": TEXTS},
        {"instances": AS_JSON["dicts"]},
        {"dataframe_records": AS_JSON["unlike dicts"]},
        {"dataframe_split": json.loads(FRAME.to_json(orient="split"))},
    ]
    table = {"data": FRAME.to_csv().encode(), "headers": {"Content-Type": "text/csv"}}
    for sent in [*({"json": each} for each in bodies), table]:
        assert post(**sent).json() == {"predictions": expected}, sent  # a NaN would not equal the blank text's None
    example = json.loads((folder / "serving_input_example.json").read_text())
    assert len(post(json=example).json()["predictions"]) == 2
    refusal = post(json={"inputs": [{"id": 1, "body": "A."}]})
    assert (refusal.status_code, "Call it text, abstract" in refusal.json()["message"]) == (400, True)


def test_mlflows_server_gives_the_same(folder, expected):
    with served(folder, Path(sys.executable).parent) as post:
        check(post, folder, expected)


@pytest.mark.slow
def test_so_it_does_from_nothing_but_what_the_model_records(folder, expected, tmp_path):
    programs, alone = tmp_path / "venv" / "bin", {"PYTHONPATH": "", "COHLAB_HOME": str(tmp_path / "no home")}
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", programs.parent], check=True)
    install = ["-m", "pip", "--python", programs / "python", "install", "-q", "--no-compile", "-r", "requirements.txt"]
    subprocess.run([sys.executable, *install], cwd=folder, env=os.environ | alone, check=True)
    assert not list(programs.parent.glob("lib/*/site-packages/ray"))
    with served(folder, programs, **alone) as post:
        check(post, folder, expected)
