"""One study goes through Ctrl-C and `kill -9`, in processes of its own, while other commands share its home."""

import json
import os
import signal

import pytest
import torch
from kill_search import Driver, alive, audit, finished, wait_for_end
from processes import kill

from cohlab.platform.tracking.client import connect

EPOCHS, TRIALS = 25, 6
SMALL = ["model=cbow", "model.hidden_size=8", "model.layers=1", "model.freeze_embeddings=true", "model.patience=0"]
WORDS = [*SMALL, f"epochs={EPOCHS}", f"trials={TRIALS}", "study=killed", "keep=2", "seed=41", "pruner=none"]


@pytest.fixture
def start(tmp_path):
    drivers = []

    def start():
        drivers.append(Driver(WORDS, tmp_path))
        return drivers[-1]

    yield start
    for each in drivers:
        if each.process.poll() is None:
            kill(each.process)
            each.process.wait()


def running():
    client, experiment = connect()
    found = client.search_runs([experiment], "attributes.status = 'RUNNING' and params.seed = '41'")
    return [each.info.run_name for each in found]


def own_runs(home):
    return [path.parent for path in home.glob("runs/*/job.json") if json.loads(path.read_bytes())["seed"] == 41]


def checkpoints(home):
    """The epochs in each. They hold their durations, which no second training would repeat."""
    paths = [each / "checkpoint.pt" for each in own_runs(home)]
    return {path.parent: torch.load(path)["history"] for path in paths if path.exists()}


@pytest.mark.slow
def test_a_study_outlives_its_drivers_and_shares_its_home(start, cli, session_home, local_ray):
    assert cli("prepare")[0] == 0
    driver = start()
    assert driver.until(lambda: any((each / "checkpoint.pt").exists() for each in own_runs(session_home)))
    family = driver.process.children(recursive=True)
    os.killpg(driver.process.pid, signal.SIGINT)
    assert driver.process.wait() == 130, driver.log
    assert driver.log.endswith("Interrupted. What had finished is stored.\n")
    assert "Traceback" not in driver.log
    assert running() == []
    wait_for_end(family)
    saved, seen = [*checkpoints(session_home).items()], finished("killed")

    driver = start()
    assert driver.until(lambda: driver.ended >= 2)
    family = driver.process.children(recursive=True)
    actors = [each for each in family if "TrialActor" in " ".join(each.cmdline())]
    assert actors
    for each in actors:  # so that the study cannot end meanwhile, and they outlive their driver
        each.suspend()
    status, _, err = cli("tune", *WORDS)
    assert (status, err.splitlines()[-1]) == (2, "error: The study 'killed' is running in another process.")
    corpus = json.loads((own_runs(session_home)[0] / "job.json").read_bytes())["corpus"]
    for name in ("studies/killed", f"corpora/lee-{corpus}"):
        status, _, err = cli("stored", f"remove={name}")
        assert status == 2
        assert f"Nothing was removed: {name} is used by a running command" in err
    driver.process.kill()
    driver.process.wait()
    seen += finished("killed")
    assert "killed" in running()
    assert len(finished("killed")) < TRIALS

    driver = start()  # at once, while the orphans may still hold their runs
    assert driver.until(lambda: "goes on" in driver.log)
    for each in alive(actors):
        each.resume()
    status, _, err = cli(
        "tune", *SMALL, "epochs=3", "trials=3", "study=beside", "finalists=1", "gain=false", "format=json"
    )
    assert status == 0, err
    assert sum(driver.result()["trials"].values()) == TRIALS
    wait_for_end(family)

    audit("killed", TRIALS, seen)
    audit("beside", 3, [])
    assert running() == []
    histories = [(json.loads((folder / "history.json").read_bytes()), before) for folder, before in saved]
    assert all(after[: len(before)] == before for after, before in histories)
    assert any(len(after) == EPOCHS > len(before) for after, before in histories)
    assert sum((each / "weights.pt").exists() for each in own_runs(session_home)) == 2
    assert checkpoints(session_home) == {}
