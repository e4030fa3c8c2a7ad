"""What each release stored opens whole in another folder. The fixture checks that the original is never made."""

import json
from pathlib import Path

import pytest
from released_home import RELEASES, query, snapshot

import cohlab
from cohlab.platform.corpus.stored_corpus import find_corpus, prepared_records

of_every_release = pytest.mark.parametrize("released", RELEASES, indirect=True)
of_the_second_release = pytest.mark.parametrize("released", RELEASES[1:], indirect=True)


def work(home):
    """All that preparing or training would write."""
    patterns = ("corpora/[!.]*/*", "tokenized/[!.]*/*", "runs/*/*.pt", "runs/*/history.json", "runs/*/*.parquet")
    return {path: content for pattern in patterns for path, content in snapshot(home, pattern).items()}


@of_every_release
def test_models_give_the_same_orders_and_scores(released):
    for name in ("train", "finished", "fine_tuned"):
        if name in released.expected:  # the first release could not fine-tune
            assert released.scores_as_released(name), name


def test_an_own_model_of_the_first_release_runs_from_its_file_in_a_moved_project(released):
    assert released.scores_as_released("own", f"run={released.run_id('own')}", "model=opener.py")
    assert "not as it was" not in released.notices


@of_the_second_release
def test_an_own_model_of_the_second_release_runs_from_its_stored_code(released):
    Path("opener.py").unlink()
    assert released.scores_as_released("own")


@of_the_second_release
def test_exported_folders_open_in_any_home(released, tmp_path):
    assert released.scores_as_released("own", "run=exported-own")  # this home has trained that code
    released.use(tmp_path / "another home")
    before = snapshot(Path(), "exported-*/**/*")
    assert released.scores_as_released("train", "run=exported-train")
    assert "model=stored" in released.refusal("score", "run=exported-own", "input=new.jsonl")
    assert released.scores_as_released("own", "run=exported-own", "model=stored")
    assert snapshot(Path(), "exported-*/**/*") == before


@of_every_release
def test_a_model_can_be_exported_today(released):
    released.printed("export", f"run={released.run_id('train')}", "to=today")
    assert released.scores_as_released("train", "run=today")


@of_every_release
def test_a_finished_study_repeats_its_result_from_what_is_stored(released, local_ray):
    before, expected = work(released.path), released.expected["finished"]["result"]
    result = released.repeat("finished")
    keys = ("dev", "test", "run", "trials")
    assert {key: result[key] for key in keys} == {key: expected[key] for key in keys}
    assert result["params"].items() >= expected["params"].items()
    assert "the corpus that it started with" in result["warnings"][0]
    assert work(released.path) == before


@of_every_release
def test_a_study_refuses_other_data_and_says_when_its_corpus_is_gone(released):
    words = released.expected["finished"]["words"]
    assert "data.limit was null and is now 50" in released.refusal(*words, "data.limit=50")
    assert "new.jsonl" in released.refusal(*(word.replace("stories.jsonl", "new.jsonl") for word in words))
    assert "used by studies/finished" in released.cli("stored", "remove=corpora/*")[2]
    released.printed("stored", "remove=corpora/*", "force=true")
    assert "The corpus of the study 'finished' is gone" in released.refusal(*words)


def test_a_new_command_prepares_anew_and_leaves_what_is_stored(released, local_ray):
    before = work(released.path)
    prepared = released.repeat("prepare", "data.leaks=keep")
    assert not prepared["cached"]
    assert prepared["fingerprint"] != released.expected["prepare"]["result"]["fingerprint"]
    assert work(released.path).items() > before.items()

    words = ["ablate", "baseline=finished", "data=stories.jsonl", "factors=similarity", "seeds=2", "dry_run=true"]
    assert "chose its winner by" in released.refusal(*words, "data.dimensions=8", "data.leaks=keep", "split=dev")


@pytest.mark.parametrize(("released", "waiting_writes"), [("c8a16fc", 2), ("a8044ac", 4)], indirect=["released"])
def test_the_unfinished_study_goes_on_from_its_checkpoint_and_its_outbox(released, waiting_writes, local_ray):
    (checkpoint,) = released.path.glob("runs/*/checkpoint.pt")
    history = checkpoint.with_name("history.json")
    first_epochs, before = json.loads(history.read_text()), work(released.path)
    assert len(list(released.path.glob("outbox/*/*/write.json"))) == waiting_writes

    result = released.repeat("unfinished", "finalists=1", "gain=false")  # or it would train more seeds
    assert result["trials"] == {"complete": 2, "pruned": 0, "failed": 0}
    epochs = json.loads(history.read_text())
    assert len(epochs) == 60
    assert epochs[0].items() >= first_epochs[0].items()  # with its seconds, so it was not trained again
    after, resumed = work(released.path), checkpoint.parent.relative_to(released.path)
    assert {path.parent for path in before.keys() | after.keys() if before.get(path) != after.get(path)} == {resumed}

    assert not list(released.path.glob("outbox/*/*/write.json"))
    trials = """SELECT name, status FROM runs JOIN tags USING (run_uuid) WHERE key = 'mlflow.parentRunId'
        AND value IN (SELECT run_uuid FROM runs WHERE name = 'unfinished') ORDER BY name"""
    assert query(released.path / "mlflow.db", trials) == [("trial 0", "FINISHED"), ("trial 1", "FINISHED")]
    assert len(released.printed("order", f"run={result['run']}", "input=new.jsonl")) == 6


def test_evaluate_takes_the_prepared_corpus_for_data_that_is_gone(released):
    run, before = f"run={released.run_id('train')}", work(released.path)
    stored_test = prepared_records(find_corpus(released.expected["prepare"]["result"]["fingerprint"]), "test")
    as_released = cohlab.load(released.run_id("train")).evaluate(stored_test).metrics()
    assert as_released == pytest.approx(released.expected["train"]["result"]["test"])
    # That release left near copies of its 157 training documents in dev and test: two among the 15 of test.
    (tested,) = released.printed("evaluate", run)
    assert (tested["documents"], tested["skipped_by_reason"]) == (13, {"seen in training": 2})
    (unseen,) = released.printed("evaluate", run, "split=all")
    assert (unseen["documents"], unseen["skipped_by_reason"]) == (35, {"seen in training": 165})
    assert "prepared corpus stand in" in released.notices
    assert work(released.path) == before
    released.printed("stored", "remove=corpora/*", "force=true")
    assert "Say where it is now with data=" in released.refusal("evaluate", run)
