"""`reproduce` on real Ray and MLflow."""

import csv
import json
from pathlib import Path

import acl_page
import pytest
import toy

from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.text import parser
from cohlab.platform.experiments.stripped_corpus import stripped_copy
from cohlab.platform.tracking.tracker import Tracker

SLUG = "BC-Toy|A Headline"


@pytest.fixture(scope="module")
def data(tmp_path_factory, local_ray):
    """Only its slug tells a document's order."""
    path = tmp_path_factory.mktemp("reproduction") / "my accidents.jsonl"
    texts = toy.texts(150, sizes=(4, 7), cues=False)
    path.write_text("\n".join(json.dumps({"sentences": [SLUG, *each]}) for each in texts))
    return [f"data={path}", "data.dimensions=8", "data.word2vec_passes=1"]


@pytest.fixture
def reproduce(cli, data):
    def run(*words):
        status, out, err = cli("reproduce", *data, *words)
        assert status == 0, err
        return json.loads(out) if "format=json" in words else out

    return run


def test_a_table_is_planned_run_extended_and_logged(reproduce, tmp_path):
    words = ["paper=context", "rows=cbow", "format=json"]
    assert reproduce(*words, "seeds=2", "dry_run=true")["trainings"] == 2
    assert reproduce(*words)["trainings"] == 1
    found, again = reproduce(*words, "seeds=2"), reproduce(*words, "seeds=2")
    assert (found["trainings"], again) == (1, found | {"trainings": 0})

    (row,) = found["rows"]
    assert (row["model"], row["published"], row["metrics"]["pmr"]["published"]) == ("cbow", 0.399, 0.179)
    assert row["ci"][0] < row["ours"] == pytest.approx(0.399 + row["difference"])
    assert "not the paper's corpus" in found["notes"][0]
    assert any(note.startswith("Scores are not weighted") for note in found["notes"])
    assert f"'{SLUG}' occurs in the first sentence only" in found["warnings"][0]
    assert f"Warning: {found['warnings'][0]}" in found["notes"]

    tracker = Tracker()
    children = tracker.client.search_runs([tracker.experiment], f"tags.`mlflow.parentRunId` = '{found['run']}'")
    assert sum(each.data.metrics["test_tau"] for each in children) / 2 == pytest.approx(row["ours"])
    assert pytest.approx(row["ours"]) in list(tracker.client.get_run(found["run"]).data.metrics.values())
    artifacts = Path(tracker.client.download_artifacts(found["run"], "", str(tmp_path)))
    assert len(list(artifacts.glob("figure_[123]_*.png"))) == 3
    assert float(next(csv.DictReader((artifacts / "more_tables.csv").read_text().splitlines()))["ours"]) == row["ours"]
    assert all("NOT the paper" in (artifacts / name).read_text() for name in ("table.tex", "more_tables.tex"))
    if acl_page.IS_INSTALLED:
        acl_page.typeset((artifacts / "more_tables.tex").read_text(), tmp_path)
    assert "networks are far smaller" in (artifacts / "report.html").read_text()
    assert (found["cells"][0]["mean"], found["cells"][0]["published"]) == (pytest.approx(row["ours"]), 0.399)


def test_a_missing_extra_stops_its_row_alone(reproduce, monkeypatch):
    monkeypatch.setattr(parser, "MODEL", "a_parser_that_is_not_installed")
    lines = reproduce("rows=stacked,graph", "seeds=1", "data.leaks=keep").splitlines()
    graph, stacked = (line.split() for line in lines if line.startswith(("graph *", "stacked  ")))
    assert graph[-3:] == ["0.846", "no", "result"]
    assert float(stacked[2]) > 0.7
    assert any(line.startswith("graph has no result") and "install" in line for line in lines)


def test_stripping_removes_what_gave_position_away(reproduce):
    words = ["rows=stacked", "seeds=1", "data.leaks=keep", "format=json"]
    (whole,), (stripped,) = (reproduce(*words, f"stripped={each}")["rows"] for each in ("false", "true"))
    assert stripped["data"].endswith("stripped")
    assert stripped["ci"][0] < 0.5 < whole["ci"][0]


def test_a_stripped_copy_keeps_the_splits(toy_corpus):
    folder = stripped_copy(Corpus(toy_corpus), "(?i)first")
    kept = [json.loads(line)["sentences"] for line in (folder / "dev.jsonl").read_text().splitlines()]
    assert kept == [each[1:] for each in toy.texts(60, seed=1)]


def test_the_help_says_that_the_default_corpora_are_the_papers(cli):
    (line,) = (line for line in cli("reproduce", "--help")[1].splitlines() if line.startswith("  data="))
    assert line.split()[0] == "data=null"
    assert "the paper's own corpora" in line


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["rows=dcm_nosin"], "dcm_nosim"),
        (["rows=,"], "names no row"),
        (["paper=context", "stripped=true"], "is for paper=dcm"),
        (["paper=bert"], "dcm, context"),
        (["data=no/such/file.jsonl"], "no/such/file.jsonl"),
    ],
)
def test_mistakes(cli, words, cause):
    status, out, err = cli("reproduce", *words)
    assert (status, out) == (2, "")
    assert cause in err
