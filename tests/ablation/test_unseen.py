"""What was tuned on some documents and seeds is judged on others."""

import json
from functools import partial

import pytest
import toy

from cohlab.platform.search.stored_study import winner_of
from cohlab.platform.tracking.tracker import Tracker

SMALL = ["data.dimensions=8", "data.word2vec_passes=1", "data.leaks=keep"]
LINEAR = ["model=linear", "model.bigrams=0", "model.trigrams=0"]
FACTOR = ["model.token_count=true,false", "seeds=2"]


@pytest.fixture(scope="module")
def data(tmp_path_factory, local_ray):
    """Two corpora. The test split of `other` has 20 documents that are in the dev split of `first`."""
    texts = list(dict.fromkeys(map(tuple, toy.texts(400, 31, sizes=(4, 6)))))
    splits = {
        "first": {"train": texts[:60], "dev": texts[60:90], "test": texts[90:120]},
        "other": {"train": texts[120:180], "dev": texts[180:190], "test": texts[70:90] + texts[190:215]},
    }
    folders = {name: tmp_path_factory.mktemp(name) for name in splits}
    for name, folder in folders.items():
        for split, documents in splits[name].items():
            (folder / f"{split}.jsonl").write_text("\n".join(json.dumps({"sentences": text}) for text in documents))
    return folders


@pytest.fixture
def ablate(cli_json):
    return partial(cli_json, "ablate")


@pytest.fixture
def baseline(cli, data):
    """Only the first call trains."""
    words = ["space=none", "model.penalty=1,10", "finalists=1", "gain=false", "study=chosen"]
    status, _, err = cli("tune", *LINEAR, f"data={data['first']}", *SMALL, *words)
    assert status == 0, err
    return "baseline=chosen"


def test_a_studys_winner_is_judged_on_test_and_on_fresh_seeds(ablate, baseline, cli):
    table = ablate(baseline, *FACTOR)
    assert (table["split"], table["documents"]) == ("test", 30)
    assert {run["seed"] for run in ablate(baseline, *FACTOR, "dry_run=true")["runs"]} == {1, 2}
    for seen in (["split=dev"], ["split=dev", "folds=2"]):
        status, _, err = cli("ablate", baseline, *FACTOR, *seen)
        assert (status, "Leave split= out" in err) == (2, True), err


def test_in_other_data_only_the_documents_that_the_study_never_saw_count(ablate, baseline, data):
    words = [baseline, f"data={data['other']}", *SMALL, *FACTOR, "folds=0"]
    table = ablate(*words)
    assert table["documents"] == 25
    assert any("20 of 45 documents are left out" in warning for warning in table["warnings"])
    assert ablate(*words, "split=dev")["documents"] == 10


def test_a_tuned_model_meets_untuned_ones_only_when_asked(ablate, baseline, cli):
    words = [baseline, "model=linear,cbow", "epochs=1", "seeds=2"]
    status, _, err = cli("ablate", *words)
    assert (status, "untuned=true" in err) == (2, True), err
    assert len(ablate(*words, "untuned=true", "dry_run=true")["runs"]) == 4


def test_a_variants_search_records_its_model_and_data(ablate, cli, data, tmp_path):
    words = [*LINEAR, f"data={data['first']}", *SMALL, *FACTOR, "trials=1"]
    status, _, err = cli("ablate", *words, "split=dev")
    assert (status, "Leave split= out" in err) == (2, True), err

    table = ablate(*words)
    assert table["split"] == "test"
    tracker = Tracker()
    searches = f"tags.mlflow.parentRunId = '{table['run']}' and tags.kind = 'study'"
    search = tracker.client.search_runs([tracker.experiment], searches)[0]
    tracker.client.download_artifacts(search.info.run_id, "study.json", str(tmp_path))
    assert json.loads((tmp_path / "study.json").read_text())["settings"]["model"] == "linear"
    assert winner_of(search.info.run_name).data["source"] == str(data["first"])
    assert ablate(f"baseline={search.info.run_name}", *FACTOR)["corpus"] == table["corpus"]


@pytest.mark.parametrize(
    ("keys", "jobs"),
    [
        (["folds=0", "seed=10"], 4),
        (["folds=2", "split=test", "seed=20"], 8),  # each seed's cross-validation, then all of train
        (["folds=0", "seed=30", "seeds=auto", "max_seeds=3"], 6),
    ],
)
def test_a_dry_run_counts_what_the_command_then_trains(ablate, data, keys, jobs):
    seeds = [] if "seeds=auto" in keys else ["seeds=2"]
    words = [*LINEAR, f"data={data['first']}", *SMALL, "model.token_count=true,false", *seeds, *keys]
    before = ablate(*words, "dry_run=true")
    assert (len(before["runs"]), before["trainings"], ablate(*words)["trainings"]) == (jobs, jobs, jobs)
    after = ablate(*words, "dry_run=true")
    assert (len(after["runs"]), after["trainings"], ablate(*words)["trainings"]) == (jobs, 0, 0)


def test_folds_take_the_place_of_a_tiny_dev(ablate, data):
    table = ablate(*LINEAR, f"data={data['other']}", *SMALL, *FACTOR)
    assert (table["split"], table["documents"]) == ("3 folds of train", 60)
