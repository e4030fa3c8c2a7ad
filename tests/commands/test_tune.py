"""What a search says of its worth, through the command."""

import csv
import html
import json
import math
import shlex
import shutil

import acl_page
import projects
import pytest
import toy

from cohlab.platform.config.model_yaml import space_entries
from cohlab.platform.search.stored_study import best_configs
from cohlab.platform.tracking.tracker import Tracker

SMALL = ["data.dimensions=8", "data.word2vec_passes=1", "data.leaks=keep", "space=none"]
PAIRWISE = ["model=pairwise", "model.encoder=cbow", "model.batch_size=16", "model.exhaustive_up_to=0", "epochs=1"]


@pytest.fixture(scope="module")
def data(tmp_path_factory, local_ray):
    """With a dev set that is large enough to choose by, and with one that is not."""
    found = {}
    for name, dev in (("large", 100), ("tiny", 5)):
        folder = found[name] = tmp_path_factory.mktemp(name)
        for seed, (split, count) in enumerate({"train": 120, "dev": dev, "test": 60}.items()):
            texts = toy.texts(count, seed + 20, sizes=(3, 6))
            (folder / f"{split}.jsonl").write_text("\n".join(json.dumps({"sentences": each}) for each in texts))
    return found


@pytest.fixture
def tune(cli_json, data):
    def run(corpus, *words):
        return cli_json("tune", f"data={data[corpus]}", *SMALL, *words)

    return run


def test_the_gain_is_over_the_default_and_the_reports_command_repeats_the_search(tune, cli, data, tmp_path):
    words = ["model=linear", "model.bigrams=0", "model.trigrams=0", "model.penalty=1e9,1", "model.unigrams=1,100"]
    found = tune("large", *words, "study=gains")
    assert (found["params"]["unigrams"], found["stopped"], found["importance"]) == (100, "exhausted", None)
    alone = json.loads(cli("train", f"data={data['large']}", *SMALL[:3], *words[:3], "format=json")[1])
    assert found["gain"]["delta"] == pytest.approx(found["test"]["tau"] - alone["test"]["tau"], abs=1e-3)

    tracker = Tracker()
    (run,) = tracker.client.search_runs([tracker.experiment], "run_name = 'gains'")
    assert (run.data.metrics["gain"], run.data.tags["verdict"]) == (found["gain"]["delta"], found["gain"]["verdict"])
    tracker.client.download_artifacts(run.info.run_id, "", str(tmp_path))
    assert {"learning_curve.png", "search_history.png"} <= {each.name for each in tmp_path.iterdir()}
    assert not (tmp_path / "parameter_importance.png").exists()

    page = (tmp_path / "report.html").read_text()
    (winner,) = [row for row in csv.DictReader((tmp_path / "table.csv").open()) if row["winner"] == "True"]
    assert f"<b>Trial {winner['trial']} won the search for linear on " in page.partition("<table>")[0]
    assert float(winner["unigrams"]) == 100
    assert f'/runs/{found["run"]}" ' in page
    assert f"/runs/{found['run']})" in run.data.tags["mlflow.note.content"]
    assert "#/" not in (tmp_path / "table.md").read_text()
    assert all("Core hours" in text for text in (page, (tmp_path / "appendix.tex").read_text()))
    if acl_page.IS_INSTALLED:
        acl_page.typeset((tmp_path / "table.tex").read_text() + (tmp_path / "appendix.tex").read_text(), tmp_path)

    command = (tmp_path / "report.html").read_text().partition("To repeat it: ")[2].partition("</p>")[0]
    _, *again = shlex.split(html.unescape(command))
    status, out, err = cli(*again, "format=json")
    assert status == 0, err
    assert [json.loads(out)[key] for key in ("params", "gain", "test")] == [
        found[key] for key in ("params", "gain", "test")
    ]


def test_a_study_that_goes_on_keeps_nothing_of_its_earlier_result_in_mlflow(tune):
    def shown(*words):
        found = tune("large", "model=linear", "model.bigrams=0", "model.trigrams=0", "study=later", *words)
        tracker = Tracker()
        (run,) = tracker.client.search_runs([tracker.experiment], "run_name = 'later'")
        plots = {each.path for each in tracker.client.list_artifacts(run.info.run_id) if each.path.endswith(".png")}
        gains = {key for key, value in run.data.metrics.items() if key.startswith("gain") and not math.isnan(value)}
        assert run.data.tags.get("verdict") == (found["gain"] and found["gain"]["verdict"])
        return plots - {"learning_curve.png", "search_history.png", "expected_best.png"}, len(gains)

    wide = ["model.penalty=1e9,1", "model.unigrams=1,100", "cost=parameters"]
    assert shown(*wide) == ({"front.png", "parallel_coordinates.png"}, 4)
    assert shown("model.penalty=1e9,1", "model.unigrams=1", "gain=false") == (set(), 0)
    assert shown(*wide) == ({"front.png", "parallel_coordinates.png"}, 4)


def test_a_study_keeps_a_field_that_the_models_space_no_longer_has(cli, data):
    def run(*words):
        small = ["epochs=1", "sampler=random", "trials=4", "finalists=1", "gain=false"]
        status, _, err = cli("tune", "model=dcm", f"data={data['large']}", *SMALL[:3], *small, "study=both", *words)
        assert status == 0, err
        return err

    earlier_space = {"encoder": ["cnn", "cbow"]} | space_entries("dcm", None)
    run(f"space={json.dumps(earlier_space)}")
    assert {each["encoder"] for each in best_configs("both")} == {"cnn", "cbow"}
    assert "4 trials have ended" in run()
    assert "4 trials have ended" in run("model.filters=50,100,200,400")
    assert "outside this space, by their encoder." in run("model.encoder=cnn")


def test_a_field_that_cannot_change_the_metric_gains_exactly_nothing_on_the_folds_of_a_tiny_dev(tune):
    found = tune("tiny", *PAIRWISE, "metric=discrimination", "model.beam_width=2,3", "seeds=2", "study=inert")
    assert [found["gain"][key] for key in ("delta", "p", "verdict")] == [0, 1, "cannot tell"]  # on 60 documents
    assert found["gain"]["ci"][0] < 0 < found["gain"]["ci"][1]
    assert found["test_mean"]["seeds"] == 2
    assert found["params"]["patience"] == 0  # the winner was trained again, on all of train


def test_the_result_leads_with_the_mean_over_fresh_seeds_and_labels_the_saved_model(tune, cli, data):
    words = [*PAIRWISE, "model.hidden_size=2,16", "finalists=1", "seeds=2", "study=leads"]
    found = tune("large", *words, "within=0.5")
    mean, saved = found["test_mean"]["metrics"]["tau"], found["saved_model"]["test"]["tau"]
    assert next(iter(found)) == "test_mean"
    assert mean == pytest.approx(found["gain"]["winner"])
    assert (saved, found["gain"]["within"]) == (found["test"]["tau"], 0.5)
    assert mean != saved

    def shown(*more):
        out = cli("tune", f"data={data['large']}", *SMALL, *words, *more)[1]
        tracker = Tracker()
        (run,) = tracker.client.search_runs([tracker.experiment], "run_name = 'leads'")
        return " ".join(out.split()), run.data.tags["result"]

    out, tag = shown()
    assert out.index(f"The winner has test tau {mean:.3f}") < out.index(f"is one other seed, and has {saved:.3f}")
    assert tag.startswith(f"test tau {mean:.3f}")
    out, tag = shown("gain=false")
    assert f"The saved model has test tau {saved:.3f}" in out
    assert tag.endswith("the saved model's one seed")


def test_the_hint_for_going_on_can_be_pasted_into_a_shell(cli, data, tmp_path):
    folder = shutil.copytree(data["large"], tmp_path / "my texts (2)")
    words = ["tune", *PAIRWISE, f"data={folder}", *SMALL, "model.hidden_size=2,16", "finalists=1", "gain=false"]
    hint = cli(*words)[2].partition("interrupted, add ")[2].partition(" to go on")[0]
    (argument,) = shlex.split(hint)
    assert "2 trials have ended" in cli(*words, argument)[2]


def test_a_study_scores_its_trials_again_after_a_fix_to_the_users_code(tune, tmp_path):
    def search(scale):
        code = projects.model(scale=f"return {scale}")
        projects.write(tmp_path, {"mine.py": code})
        words = ["model.learning_rate=1e-6,0.1", "epochs=2", "finalists=1", "gain=false", "study=fixed"]
        return tune("large", f"model={tmp_path}/mine.py", *words)

    broken = search("1 / (self.config.learning_rate < 0.01)")
    assert (broken["params"]["learning_rate"], broken["trials"]) == (1e-6, {"complete": 1, "pruned": 0, "failed": 1})
    fixed = search("1")
    assert (fixed["params"]["learning_rate"], fixed["trials"]) == (0.1, {"complete": 2, "pruned": 0, "failed": 0})
    assert len(best_configs("fixed")) == 1 + 2  # the winner, and each trial once


def test_the_front_and_its_limit(tune, cli, data):
    words = [*PAIRWISE, "model.hidden_size=2,64", "cost=parameters", "finalists=1", "gain=false", "study=costs"]
    found = tune("large", *words)
    cheap, dear = found["front"]
    assert (cheap["params"], found["params"]["hidden_size"], found["gain"]) == ({"hidden_size": 2}, 64, None)
    assert (cheap["cost"] < dear["cost"], cheap["score"] < dear["score"]) == (True, True)
    limited = tune("large", *words, f"max_cost={cheap['cost']}")
    assert (limited["params"]["hidden_size"], limited["front"]) == (2, [cheap])
    status, _, err = cli("tune", f"data={data['large']}", *SMALL, *words, "max_cost=1")
    assert (status, f"the lowest is {cheap['cost']:g}" in err) == (1, True), err
    timed = tune("large", *PAIRWISE, "model.beam_width=1,64", "cost=order_ms", "finalists=1", "gain=false")
    assert min(each["cost"] for each in timed["front"]) > 0


@pytest.mark.parametrize(
    ("corpus", "trainings"),
    [
        ("large", 2 + 2 + 4),  # the trials, each finalist's second seed, and two fresh seeds for each side
        ("tiny", 2 + 2 + 2 + 1 + 4),  # also the default's folds on two seeds, and the winner on all of train
    ],
)
def test_a_dry_run_counts_the_trainings_that_the_search_then_makes(tune, home, corpus, trainings):
    """Both trials are finalists and neither is the default, so the count does not depend on which one wins."""
    words = ["model=linear", "model.bigrams=0", "model.trigrams=0", "model.penalty=7,9", "seeds=2", "study=planned"]
    before = set(home.glob("runs/*/history.json"))
    assert tune(corpus, *words, "dry_run=true")["trainings"] == trainings
    assert set(home.glob("runs/*/history.json")) == before
    tune(corpus, *words)
    assert len(set(home.glob("runs/*/history.json")) - before) == trainings
    assert not any(job["name"].startswith("trial") for job in tune(corpus, *words, "dry_run=true")["runs"])


def test_a_dry_run_counts_a_training_for_each_trial_of_a_long_search(tune):
    words = [*PAIRWISE, "model.learning_rate=interval(0.01,0.1)", "trials=40", "finalists=1", "gain=false"]
    assert tune("large", *words, "dry_run=true")["trainings"] == 40
