"""A `train` whose work is stored gives its earlier run, and stores nothing more."""

from released_home import cut

from cohlab.platform.runtime import final_model
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.store.storage import entries
from cohlab.platform.tracking.client import connect


def artifacts(filled):
    return {file.name for file in entries(filled.path / "artifacts")}


def test_a_repeat_adds_no_run_and_no_file_and_mends_the_model(filled, monkeypatch):
    run_id, before = filled.repeat("train")["run"], artifacts(filled)
    cut(filled.path / "artifacts" / run_id / "artifacts/model/data/cohlab/weights.pt")
    assert filled.repeat("train")["run"] == run_id
    assert artifacts(filled) == before
    assert filled.printed("order", f"run={run_id}", "input=new.jsonl") == filled.expected["train"]["order"]

    def fail(results):
        raise RunFailed("The repeat fails.")

    monkeypatch.setattr(final_model, "report", fail)
    assert filled.cli(*filled.expected["train"]["words"])[0] == 1
    assert connect()[0].get_run(run_id).info.status == "FINISHED"


def test_a_second_training_or_a_deleted_run_gets_a_new_run(filled):
    first = filled.repeat("train")["run"]
    client, _ = connect()
    filled.printed("stored", f"remove=runs/{client.get_run(first).data.tags['cohlab.job']}")
    second = filled.repeat("train")["run"]
    client.delete_run(second)
    assert len({first, second, filled.repeat("train")["run"]}) == 3
