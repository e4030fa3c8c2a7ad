"""What a study keeps of its runs, and the command that lists and removes what is stored."""

import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
import toy

from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.corpus import in_memory
from cohlab.platform.execution.jobs import run_jobs
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.worker import run_job
from cohlab.platform.search.retention import WeightRetention
from cohlab.platform.search.space import Space
from cohlab.platform.search.trials import TrialHistory
from cohlab.platform.training import inventory, outcomes

STUDY = "a, b*"
READER = """
import sys
from pathlib import Path
from cohlab.platform.corpus.cache import ensure
ensure(Path(sys.argv[1]), None)
print("reading", flush=True)
sys.stdin.read()
"""


def trained(job):
    assert toy.complete(job, Resources(), ["dev"]).error is None
    return job


@pytest.fixture
def jobs(toy_corpus, home):
    return [toy.job("cbow", toy_corpus, seed=seed, epochs=1) for seed in range(6)]


def test_a_study_keeps_its_best_and_what_others_use(jobs):
    best, spare, earlier, asked_for, shared, running = jobs
    trained(earlier)
    retention = WeightRetention("one", 1)
    for place, job in enumerate(jobs):
        retention.hold(job)
        retention.rank(trained(job), (place,))
    list(run_jobs([asked_for], Resources(), ["dev"]))  # as `train` does
    other = WeightRetention("two", 1)
    other.hold(shared)

    resumed = WeightRetention("one", 1)
    resumed.take_over(best)
    resumed.rank(best, (0,))
    assert resumed.remove_spare([running])
    assert [job for job in jobs if not outcomes.is_trained(job)] == [spare]
    assert len(outcomes.results(spare, "dev")) == 60
    assert toy.complete(spare, Resources(), ["dev"]).reused
    assert resumed.remove_spare()
    assert other.remove_spare()
    assert [job for job in jobs if outcomes.is_trained(job)] == [best, earlier, asked_for]


@pytest.fixture
def stocked(jobs, toy_corpus, home):
    held, base, free = map(trained, jobs[:3])
    above = trained(replace(jobs[3], base=base))
    with TrialHistory.open(
        STUDY, Space.build(held.config, "tau", {}, {}), SearchSettings(), {"model": "cbow"}
    ) as history:
        WeightRetention(history.stored.key, 1).hold(held)
    shutil.copytree(toy_corpus, home / "corpora" / "toy-1")
    for name in ("tokenized/2/words", "inputs/downloads/3", "inputs/unpacked/4/a.txt", "inputs/unpacked/4.lock"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(b"x" * 1500)
    return [f"runs/{job.key}" for job in (held, base, free, above)]


@pytest.fixture
def stored(cli_json):
    return partial(cli_json, "stored")


def listed(stored):
    return {each["name"]: each for each in stored()["items"]}


def test_everything_is_listed_with_its_size_and_users(stocked, stored, cli, home):
    held, base, free, above = stocked
    items, files = listed(stored), {"tokenized/2", "inputs/downloads/3", "inputs/unpacked/4"}
    assert items.keys() == {*stocked, *files, f"studies/{STUDY}", "corpora/toy-1"}
    assert {items[name]["bytes"] for name in files} == {1500}
    assert items[free]["bytes"] == sum(path.stat().st_size for path in (home / free).iterdir())
    used = {name: each["used_by"] for name, each in items.items() if each["used_by"]}
    assert used == {held: [f"studies/{STUDY}"], base: [above]}
    assert all(text in cli("stored")[1] for text in ("1.5 kB", "280 documents", "cbow, seed 2", STUDY))


def test_only_what_is_named_and_unused_is_removed(stocked, stored, cli):
    held, base, free, above = stocked
    before = listed(stored).keys()
    for given, message in (
        (f"{free},runs/absent", "Nothing stored is named 'runs/absent'"),
        ("*", "Nothing stored is named '*'"),
        ("runs/../corpora", "Nothing stored is named"),
        (base, f"{base} is used by {above}"),
    ):
        status, _, err = cli("stored", f"remove={given}")
        assert (status, message in err) == (2, True), err
    assert len(stored("remove=runs/*", "dry_run=true")["items"]) == 4
    assert listed(stored).keys() == before

    done = stored("remove=runs/*, inputs/downloads/3")
    assert {*done["removed"]} == {base, free, above, "inputs/downloads/3"}
    assert [each["name"] for each in done["kept"]] == [held]
    assert stored(f"remove=studies/{STUDY}")["removed"] == [f"studies/{STUDY}"]
    assert listed(stored).keys() == {held, "corpora/toy-1", "tokenized/2", "inputs/unpacked/4"}
    assert inventory.stored_outcomes()[0].state == "trained"
    stored(f"remove={held},corpora/*,tokenized/*,inputs/*")
    assert stored() == {"items": [], "bytes": 0, "mlflow_bytes": 0}


def test_force_disregards_only_the_studies_that_are_not_here(stocked, stored, cli, home):
    held, _, free, _ = stocked
    inventory.hold(home / free, "study-of-a-cluster-that-is-gone")
    status, _, err = cli("stored", f"remove={free}")
    assert (status, "force=true" in err) == (2, True)
    assert stored(f"remove={held},{free}", "force=true")["removed"] == [free]


def test_what_a_command_reads_or_trains_stays(stocked, jobs, stored, cli, home):
    training = run_job(replace(jobs[4], config=replace(jobs[4].config, epochs=3)), Resources())
    next(training)
    (name,) = (f"runs/{each.key}" for each in inventory.stored_outcomes() if each.state == "unfinished")
    line = [sys.executable, "-c", READER, home / "corpora" / "toy-1"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
        assert reader.stdout.readline() == "reading\n"
        status, _, err = cli("stored", f"remove=corpora/toy-1,{name}")
        assert (status, "used by a running command, and the other 1" in err) == (2, True), err
        reader.kill()
    training.close()
    assert len(stored(f"remove=corpora/toy-1,{name}")["removed"]) == 2


def study_of(job, corpus, **data):
    space, identity = Space.build(job.config, "tau", {}, {}), {"model": "cbow", "corpus": corpus}
    with TrialHistory.open(STUDY, space, SearchSettings(), identity, data):
        pass


def test_texts_from_python_stay_while_a_study_has_no_other_copy(jobs, stored, cli, monkeypatch):
    source, spare = in_memory.keep(["One. Two."]), in_memory.keep(["Three. Four."])
    given, unneeded = (path.removeprefix("$COHLAB_HOME/").removesuffix("/data") for path in (source, spare))
    study_of(jobs[0], "1", source=source)
    assert listed(stored)[given]["used_by"] == [f"studies/{STUDY}"]
    status, _, err = cli("stored", f"remove={given}")
    assert (status, "cannot be made again" in err) == (2, True), err
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")
        assert "MLFLOW_TRACKING_URI" in cli("stored", f"remove={unneeded}")[2]
    assert stored("remove=inputs/*")["removed"] == [unneeded]
    assert stored("remove=inputs/*,studies/*")["removed"] == [f"studies/{STUDY}", given]


def test_a_corpus_stays_while_it_is_the_only_copy_of_a_saved_models_texts(filled):
    run, (folder,) = filled.run_id("train"), filled.path.glob("corpora/[!.]*")

    def users():
        return filled.printed("stored", "kind=corpora")[0]["items"][0]["used_by"]

    assert users() == []
    data_file = filled.path / "artifacts" / run / "artifacts" / "data.json"
    data_file.write_text(data_file.read_text().replace("stories.jsonl", "gone.jsonl"))
    assert users() == [f"the MLflow run {run}"]
    assert "force=true" in filled.refusal("stored", "remove=corpora/*")
    filled.printed("stored", "remove=corpora/*", "force=true")
    assert not folder.exists()
