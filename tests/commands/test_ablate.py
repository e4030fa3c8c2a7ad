"""`ablate` on real Ray and MLflow, and its report in a real browser."""

import csv
import html
import json
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import acl_page
import pytest
import torch
import toy
from markdown_it import MarkdownIt

import cohlab
from cohlab.models.loading.registry import model_type
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.training.job import Job
from cohlab.platform.training.outcomes import build_loop
from cohlab.platform.training.workers import WorkerGroup

NAMES = ["a_b & 50%", "=1+1", "<img src=x onerror=alert(1)> | *b* $x^$ \\end{table}", "[diverges]"]
CHANGES = [
    {"dropout": 0.5},
    {"beam_width": 1},
    {"epochs": 1, "epoch_steps": 1},
    {"optimizer": "sgd", "learning_rate": 1e30},
]


@pytest.fixture(scope="module")
def words(tmp_path_factory, local_ray):
    folder = tmp_path_factory.mktemp("ablation")
    (folder / "toy.jsonl").write_text("\n".join(json.dumps({"sentences": each}) for each in toy.texts(300)))
    (folder / "variants.yaml").write_text(json.dumps(dict(zip(NAMES, CHANGES, strict=True))))
    small = ["model.encoder=cbow", "model.batch_size=16", "epochs=3", "data.dimensions=8", "data.word2vec_passes=1"]
    small.append("data.leaks=keep")  # the toy tells each place by a word
    return ["model=pairwise", f"data={folder}/toy.jsonl", "format=json", *small, f"variants={folder}/variants.yaml"]


@pytest.fixture
def ablated(cli, words):
    """Only the first call trains."""
    status, out, err = cli("ablate", *words, "seeds=3", "study=names")
    assert status == 0, err
    assert "too few" in err
    return json.loads(out)


@pytest.fixture
def artifacts(ablated, tmp_path):
    return Path(Tracker().client.download_artifacts(ablated["run"], "", str(tmp_path)))


def test_rows_and_nested_runs(ablated):
    rows = ablated["rows"]
    assert [each["variant"] for each in rows] == ["baseline", *NAMES]
    assert (rows[2]["delta"], rows[2]["p"]) == (0, 1)  # every document is short enough for exhaustive search
    assert rows[3]["ci"][0] < rows[3]["delta"] == pytest.approx(rows[3]["mean"] - rows[0]["mean"])
    assert rows[3]["delta"] < -0.1
    assert (rows[4]["verdict"], rows[4]["mean"]) == ("failed (3 of 3 seeds)", None)

    tracker = Tracker()

    def children(run_id):
        return tracker.client.search_runs([tracker.experiment], f"tags.mlflow.parentRunId = '{run_id}'")

    statuses = {
        run.info.run_name: [each.info.status for each in children(run.info.run_id)] for run in children(ablated["run"])
    }
    assert statuses == {name: ["FINISHED"] * 3 for name in ("baseline", *NAMES[:3])} | {NAMES[3]: ["FAILED"] * 3}


def test_more_seeds_train_only_the_new_ones(ablated, cli, words, session_home):
    def weights():
        return {path: path.stat().st_mtime_ns for path in session_home.glob("runs/*/weights.pt")}

    before = weights()
    plan = json.loads(cli("ablate", *words, "seeds=4", "dry_run=true")[1])
    assert weights() == before
    assert (len(plan["runs"]), plan["trainings"]) == (20, 3 + 4)  # the failed trainings are tried again
    assert 0 < plan["seconds"] <= plan["at_most"]
    more = json.loads(cli("ablate", *words, "seeds=4")[1])
    assert more["trainings"] == plan["trainings"]
    assert more["rows"][0]["seeds"][:3] == ablated["rows"][0]["seeds"]
    assert before.items() <= weights().items()
    assert len(weights()) == len(before) + 3  # none for the variant that changes only decoding


def test_searched_variants_with_folds_on_test(cli, words):
    more = ["model.pairs=adjacent,all", "trials=2", "folds=2", "seeds=2"]
    status, out, err = cli("ablate", *words[:-1], *more)
    assert status == 0, err
    assert json.loads(out)["split"] == "test"
    assert all(each["mean"] > 0.3 for each in json.loads(out)["rows"])


def test_names_stay_text_in_csv_and_markdown(artifacts):
    with (artifacts / "table.csv").open(newline="") as stream:
        assert [row["variant"] for row in csv.DictReader(stream)][1:] == [NAMES[0], "'=1+1", *NAMES[2:]]
    tokens = MarkdownIt().enable("table").parse((artifacts / "table.md").read_text())
    cells = [[(each.type, each.content) for each in token.children] for token in tokens if token.children]
    assert all([("text", name)] in cells for name in NAMES)


@acl_page.needs_latex
def test_the_latex_table_fits_the_acl_page(artifacts):
    text = acl_page.typeset((artifacts / "table.tex").read_text(), artifacts)
    assert "pairwise: tau on toy" in text
    assert all(each in text for each in ("& 50%", "=1+1", "[diverges]", r"\end{table}"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_printed_link_leads_to_the_table_and_the_plot(ablated, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    line = [sys.executable, "-m", "platform.ui", f"run={ablated['run']}", f"port={port}"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            link = server.stdout.readline().split()[-1]
            only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_loopback])
            page = browser.new_page(viewport={"width": 1500, "height": 1100})
            page.goto(link, timeout=120_000)
            report = page.frame_locator("iframe")
            for name in NAMES:
                expect(report.get_by_role("cell", name=name, exact=True)).to_be_visible(timeout=120_000)
            assert report.get_by_alt_text("forest").evaluate("image => image.naturalWidth") > 500
            assert report.locator("img").count() == 3  # with the curve of a numeric factor
            page.screenshot(path=tmp_path / "report.png")
        finally:
            server.send_signal(signal.SIGTERM)
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0


def test_the_page_and_the_notes_hold_what_the_terminal_says(ablated, artifacts):
    assert len(ablated["warnings"]) == 6  # $x^$, few seeds, the toy's three cues, and the beam that changes nothing
    page = html.unescape((artifacts / "report.html").read_text())
    assert all(each in page for each in [*ablated["warnings"], "[diverges] failed", "within 0.01 of zero"])
    assert "too few" in (artifacts / "table.md").read_text()
    assert "too few" not in (artifacts / "table.tex").read_text()
    client = Tracker().client
    tags = client.get_run(ablated["run"]).data.tags
    assert tags["result"].endswith("1 failed")
    best = max(ablated["rows"], key=lambda each: each["mean"] or -1)
    assert client.get_run(tags["best_run"]).info.run_name == best["variant"]


def test_automatic_seeds_stop_on_time_and_go_on_later(ablated, cli, words):
    def auto(*more):
        """The margin is wide, since no number of seeds settles a narrow one on 36 documents."""
        variants = "variants={beam: {beam_width: 1}, dropout: {dropout: 0.5}}"
        status, out, err = cli("ablate", *words[:-1], variants, "seeds=auto", "within=0.3", *more)
        assert status == 0, err
        return json.loads(out)

    hurried = auto("time=0.001s", "seed=1", "max_seeds=5")
    assert [each["seeds_used"] for each in hurried["rows"]] == [3, 3, 3]
    assert hurried["stopped"] == "time"
    found = auto("seed=1", "max_seeds=4")
    assert [(each["seeds_used"], each["verdict"]) for each in found["rows"][1:]] == [
        (3, "negligible"),
        (4, "negligible"),
    ]
    assert found["rows"][1]["identical"]
    assert found["trainings"] == 2
    assert found["stopped"] == "settled"
    again = auto("seed=1", "max_seeds=4", "time=0.001s")  # stored rounds take no time
    assert (again["rows"], again["trainings"]) == (found["rows"], 0)


def test_the_training_size_is_a_factor_with_a_curve(words, session_home, monkeypatch):
    monkeypatch.setattr(Corpus, "warnings", ["'<eos>' gives position away."])
    data = {"dimensions": 8, "word2vec_passes": 1, "leaks": "keep", "limit": [3, 60]}
    found = cohlab.ablate("linear", data=words[1].removeprefix("data="), data_options=data, seeds=2)
    assert [each["variant"] for each in found.rows] == ["baseline", "data.limit=3", "data.limit=60"]
    assert found.rows[1]["delta"] < min(found.rows[2]["delta"], -0.1)
    (curve,) = found.curves
    assert [each["mean"] for each in curve["points"]] == pytest.approx([found.rows[at]["mean"] for at in (1, 2, 0)])
    assert found.warnings.count("'<eos>' gives position away.") == 1
    assert "gives position away" in found.to_markdown()
    assert "curves.png" in [each.path for each in Tracker().client.list_artifacts(found.run)]


def test_variants_meet_the_same_batches_and_permutations(toy_corpus):
    def met(seed, **changes):
        job = Job("pairwise", model_type("pairwise").config_type(**changes), toy_corpus, "tau", seed)
        (learner,) = build_loop(job, WorkerGroup(torch.device("cpu"))).learners
        batch, gold = learner.example(1)
        return batch.tokens.tolist(), gold.tolist(), learner.questions[0].rivals[0].tolist()

    assert met(0) == met(0, encoder="cbow", dropout=0.5) != met(1)
