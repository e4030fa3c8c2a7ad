"""Migrations of the home, and of MLflow's and Optuna's schemas."""

import json
import multiprocessing
import os
import signal
from pathlib import Path

import mlflow.store.db.utils
import pytest
from alembic import command
from released_home import query, snapshot

from cohlab.platform.search import database as studies
from cohlab.platform.search.stored_study import winner_of
from cohlab.platform.store import upgrades
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.migrations.home_formats import Migration
from cohlab.platform.store.upgrades import current_format, open_home
from cohlab.platform.tracking import database
from cohlab.platform.tracking.client import connect

REVISION = "SELECT version_num FROM alembic_version"
RUNS = "SELECT run_uuid, name, status, artifact_uri FROM runs"


def format_of(home):
    return json.loads((home / "home.json").read_text())["format"]


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def in_processes(work, count=1):
    """Their exit codes."""
    processes = [multiprocessing.get_context("fork").Process(target=work) for _ in range(count)]
    for each in processes:
        each.start()
    for each in processes:
        each.join()
    return [each.exitcode for each in processes]


def test_the_first_format_is_backed_up_and_upgraded_once(released):
    runs = query(released.path / "mlflow.db", RUNS)
    assert "backups/format-1" in released.listed()
    assert "upgraded to format 2" in released.notices
    assert format_of(released.path) == current_format()
    assert query(released.path / "backups" / "format-1" / "mlflow.db", RUNS) == runs
    assert query(released.path / "mlflow.db", RUNS) != runs
    before = snapshot(released.path)
    assert released.orders_as_released()
    assert (snapshot(released.path), released.notices) == (before, "")


def test_a_home_is_made_only_for_work_and_in_the_present_format(home, cli):
    for words in (["train", "epoch=1"], ["train", "model.size=1"], ["order", "run=none", "input=-"], ["stored", "-h"]):
        assert cli(*words)[0] == (0 if "-h" in words else 2)
    assert not home.exists()
    connect()
    assert format_of(home) == current_format()
    assert not (home / "backups").exists()


def test_a_migration_that_is_killed_is_finished_by_one_of_the_next_commands(released, monkeypatch, tmp_path):
    open_home()
    files, attempts = sorted(released.path.glob("runs/*/job.json")), tmp_path / "attempts"
    originals = [each.read_text() for each in files]

    def add_a_key():
        first = not attempts.exists()
        with attempts.open("a") as log:
            log.write("x")
        for at, path in enumerate(files):
            if first and at == 3:
                die()
            path.write_text(json.dumps(json.loads(path.read_text()) | {"new": 1}))

    monkeypatch.setattr(upgrades, "MIGRATIONS", [*upgrades.MIGRATIONS, Migration(("runs/*/job.json",), add_a_key)])
    assert in_processes(open_home) == [-signal.SIGKILL]
    assert format_of(released.path) == current_format() - 1
    assert in_processes(open_home, count=3) == [0, 0, 0]
    assert (format_of(released.path), attempts.read_text()) == (current_format(), "xx")
    assert all("new" in json.loads(each.read_text()) for each in files)
    backup = released.path / "backups" / f"format-{current_format() - 1}"
    assert [each.read_text() for each in sorted(backup.glob("runs/*/job.json"))] == originals


def test_an_older_mlflow_schema_is_upgraded_and_a_kill_or_a_failure_changes_nothing(released, monkeypatch):
    path = released.path / "mlflow.db"
    ((head,),) = query(path, REVISION)
    older = Path.cwd().parent / "older.db"
    path.rename(older)
    command.downgrade(mlflow.store.db.utils._get_alembic_config(f"sqlite:///{older}"), "-3")
    older.rename(path)
    assert released.orders_as_released()
    before, revision, runs = path.read_bytes(), query(path, REVISION), query(path, RUNS)
    assert revision != [(head,)]

    for ending, status in ((die, -signal.SIGKILL), (lambda: 1 / 0, 1)):

        def halfway(draft, ending=ending):
            query(draft, "DROP TABLE tags")
            ending()

        with monkeypatch.context() as patch:
            patch.setattr(database, "_upgrade", halfway)
            assert in_processes(connect) == [status]
        assert path.read_bytes() == before

    client, _ = connect()
    assert client.get_run(released.run_id("train")).data.metrics["test_pmr"] == 0.4
    assert query(path, REVISION) == [(mlflow.store.db.utils._get_latest_schema_revision(),)]
    assert query(path, RUNS) == runs
    backup = max(released.path.glob("backups/mlflow-schema-*.db"))
    assert (query(backup, REVISION), query(backup, RUNS)) == (revision, runs)
    assert not list(released.path.glob("backups/.draft-*"))


def test_an_older_optuna_schema_is_upgraded(released, monkeypatch):
    path, index = studies.folder_of("finished") / "optuna.db", "SELECT 1 FROM sqlite_master WHERE name = ?"
    winner = winner_of("finished")
    query(path, "DROP INDEX ix_trials_study_id")  # what the next revision added
    query(path, "UPDATE alembic_version SET version_num = 'v3.0.0.d'")
    with monkeypatch.context() as patch:
        patch.setattr(studies, "_upgrade", lambda draft: 1 / 0)
        with pytest.raises(StorageFailed, match="which is unchanged"):
            winner_of("finished")
    assert winner_of("finished") == winner
    assert query(path, index, "trials_study_id_key") == [(1,)]
    assert query(max(released.path.glob("backups/studies-finished-*.db")), REVISION) == [("v3.0.0.d",)]


@pytest.mark.parametrize("newer", ["home", "MLflow"])
def test_what_is_newer_is_refused_before_anything_is_written(released, newer):
    import cohlab

    if newer == "home":
        (released.path / "home.json").write_text(json.dumps({"format": current_format() + 1}))
    else:
        query(released.path / "mlflow.db", "UPDATE alembic_version SET version_num = 'f0f0f0f0f0f0'")
    before, remedy = snapshot(released.path), "Upgrade cohlab" if newer == "home" else "Upgrade MLflow"
    for words in (["prepare"], ["train"], ["stored"], ["ui"], ["order", f"run={released.run_id('train')}"]):
        assert remedy in released.refusal(*words)
    for call in (lambda: cohlab.prepare(["One. Two."]), lambda: cohlab.load(released.run_id("train"))):
        with pytest.raises(cohlab.UserError, match=remedy):
            call()
    assert snapshot(released.path) == before


def test_a_study_of_a_newer_optuna_is_refused_and_hides_no_other(released):
    path = studies.folder_of("finished") / "optuna.db"
    query(path, "UPDATE alembic_version SET version_num = 'v9.0.0.a'")
    before = path.read_bytes()
    assert "Upgrade Optuna" in released.refusal(*released.expected["finished"]["words"])
    listed = released.listed()
    assert ("newer Optuna" in listed["studies/finished"], "cbow" in listed["studies/unfinished"]) == (True, True)
    assert path.read_bytes() == before
