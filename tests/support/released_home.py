"""Homes that hold finished commands, each in another folder than its own: a release's, or one of today's code."""

import json
import os
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from cohlab.platform.commands import run_command
from cohlab.platform.config.progress import no_progress
from cohlab.platform.config.requests import split_arguments
from cohlab.platform.store import usage

ARCHIVES = Path(__file__).parents[1] / "releases"
RELEASES = ("c8a16fc", "a8044ac")
MADE_IN = Path("/tmp/cohlab-release")


def unpack(release, folder):
    with tarfile.open(ARCHIVES / f"{release}.tar.xz") as packed:
        packed.extractall(folder, filter="data")
    if release == RELEASES[0]:  # it had no finalists and no gain, so today these keys ask for the same search
        expected = json.loads((folder / "expected.json").read_text())
        expected["finished"]["words"] += ["finalists=1", "gain=false"]
        (folder / "expected.json").write_text(json.dumps(expected))
    return folder


def fill(folder):
    """Run three of a release's commands with today's code, and note their results as its archive does."""
    release = unpack(RELEASES[-1], folder.with_name("release"))
    folder.mkdir()
    for name in ("stories.jsonl", "new.jsonl"):
        shutil.copy(release / name, folder)
    commands = json.loads((release / "expected.json").read_text())
    expected = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("COHLAB_HOME", str(folder / "home"))
        for name, more in (("prepare", []), ("train", ["cpus=1"]), ("finished", ["finalists=1", "gain=false"])):
            words = [*commands[name]["words"], "data.leaks=keep", *more]  # the stories are made from a template
            expected[name] = {"words": words, "result": _result(words)}
        for name in ("train", "finished"):
            expected[name]["order"] = _result(["order", f"run={expected[name]['result']['run']}", "input=new.jsonl"])
        usage.release()
    (folder / "expected.json").write_text(json.dumps(expected))
    return folder


def _result(words):
    return run_command(words[0], split_arguments(words[1:]), no_progress).to_dict()


class ExampleHome:
    """`folder` holds `home/`, the files that its commands read, and `expected.json`, which has what they printed."""

    def __init__(self, folder, monkeypatch, cli):
        self.monkeypatch, self.cli = monkeypatch, cli
        self.expected = json.loads((folder / "expected.json").read_text())
        monkeypatch.chdir(folder)
        self.use(folder / "home")

    def use(self, path):
        self.path = path
        self.monkeypatch.setenv("COHLAB_HOME", str(path))

    def run_id(self, name):
        return self.expected[name]["result"]["run"]

    def printed(self, *words):
        """The JSON lines of a command that must succeed. What else it said is kept in `notices`."""
        status, out, self.notices = self.cli(*words, "format=json")
        assert status == 0, self.notices
        return [json.loads(each) for each in out.splitlines()]

    def repeat(self, name, *more):
        return self.printed(*self.expected[name]["words"], *more)[0]

    def orders_as_released(self, name="train"):
        return self.printed("order", f"run={self.run_id(name)}", "input=new.jsonl") == self.expected[name]["order"]

    def scores_as_released(self, name, *words):
        """Whether the model gives the orders and the scores that it gave. `words` may name it in another way."""
        words, expected = [*(words or [f"run={self.run_id(name)}"]), "input=new.jsonl"], self.expected[name]
        scores = [row["score"] for row in self.printed("score", *words)]
        same_scores = scores == pytest.approx([row["score"] for row in expected["score"]], abs=1e-5)
        return same_scores and self.printed("order", *words) == expected["order"]

    def refusal(self, *words):
        """The one line of a command that must fail as a user's mistake does."""
        status, out, err = self.cli(*words)
        assert (status, out) == (2, ""), err
        assert err.count("error: ") == 1
        return err.splitlines()[-1]

    def listed(self):
        return {each["name"]: each["about"] for each in self.printed("stored")[0]["items"]}


def snapshot(folder, pattern="**/*"):
    """Each file with its bytes and the time when it was written."""
    files = (path for path in folder.glob(pattern) if path.is_file())
    return {path.relative_to(folder): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def query(database, statement, *values):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def remove(path):
    path.unlink()
