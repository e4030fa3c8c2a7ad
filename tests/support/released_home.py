"""The home that a release wrote, unpacked in another folder than its own."""

import json
import os
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

ARCHIVES = Path(__file__).parents[1] / "releases"
RELEASES = ("c8a16fc", "a8044ac")
MADE_IN = Path("/tmp/cohlab-release")


class ReleasedHome:
    def __init__(self, folder, monkeypatch, cli, release=RELEASES[0]):
        with tarfile.open(ARCHIVES / f"{release}.tar.xz") as packed:
            packed.extractall(folder, filter="data")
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
