"""What the first release stored opens whole in another folder. The fixture checks that its own is never made."""

import json

import pytest
from released_home import query, snapshot


def work(home):
    """All that preparing or training would write."""
    patterns = ("corpora/[!.]*/*", "tokenized/[!.]*/*", "runs/*/*.pt", "runs/*/history.json", "runs/*/*.parquet")
    return {path: content for pattern in patterns for path, content in snapshot(home, pattern).items()}


@pytest.mark.parametrize("name", ["train", "finished"])
def test_models_give_the_same_orders_and_scores(released, name):
    assert released.orders_as_released(name)
    scores = released.printed("score", f"run={released.run_id(name)}", "input=new.jsonl")
    expected = released.expected[name]["score"]
    assert [each["score"] for each in scores] == pytest.approx([each["score"] for each in expected], abs=1e-5)


def test_finished_commands_repeat_their_results_from_what_is_stored(released, local_ray):
    before, expected = work(released.path), {name: each.get("result") for name, each in released.expected.items()}
    prepared = released.repeat("prepare")
    assert (prepared["cached"], prepared["fingerprint"]) == (True, expected["prepare"]["fingerprint"])
    for name, keys in (("train", ["dev", "test"]), ("finished", ["dev", "test", "run", "trials"])):
        found = released.repeat(name)
        assert {key: found[key] for key in keys} == {key: expected[name][key] for key in keys}
        assert found["params"].items() >= expected[name]["params"].items()
    ablation = released.repeat("ablation")
    assert (ablation["run"], ablation["trainings"]) == (expected["ablation"]["run"], 0)
    assert [row["mean"] for row in ablation["rows"]] == [row["mean"] for row in expected["ablation"]["rows"]]
    assert work(released.path) == before


def test_the_unfinished_study_goes_on_from_its_checkpoint_and_its_outbox(released, local_ray):
    (checkpoint,) = released.path.glob("runs/*/checkpoint.pt")
    history = checkpoint.with_name("history.json")
    first_epochs, before = json.loads(history.read_text()), work(released.path)
    assert len(list(released.path.glob("outbox/*/*/write.json"))) == 2

    found = released.repeat("unfinished")
    assert found["trials"] == {"complete": 2, "pruned": 0, "failed": 0}
    epochs = json.loads(history.read_text())
    assert (len(epochs), epochs[0]) == (60, first_epochs[0])  # with its seconds, so it was not trained again
    after, resumed = work(released.path), checkpoint.parent.relative_to(released.path)
    assert {path.parent for path in before.keys() | after.keys() if before.get(path) != after.get(path)} == {resumed}

    assert not list(released.path.glob("outbox/*/*/write.json"))
    trials = """SELECT name, status FROM runs JOIN tags USING (run_uuid) WHERE key = 'mlflow.parentRunId'
        AND value IN (SELECT run_uuid FROM runs WHERE name = 'unfinished') ORDER BY name"""
    assert query(released.path / "mlflow.db", trials) == [("trial 0", "FINISHED"), ("trial 1", "FINISHED")]
    assert len(released.printed("order", f"run={found['run']}", "input=new.jsonl")) == 6


def test_evaluate_takes_the_prepared_corpus_for_data_that_is_gone(released):
    run, before = f"run={released.run_id('train')}", work(released.path)
    assert released.printed("evaluate", run)[0]["metrics"] == pytest.approx(
        released.expected["train"]["result"]["test"]
    )
    assert released.printed("evaluate", run, "split=all")[0]["documents"] == 200
    assert "prepared corpus stand in" in released.notices
    assert work(released.path) == before
    released.printed("stored", "remove=corpora/*")
    assert "Say where it is now with data=" in released.refusal("evaluate", run)
