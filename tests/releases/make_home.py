"""Make the archive of a home that `test_homes.py` opens. Run it once for each release, with that release's code:

    git worktree add /tmp/release COMMIT
    PYTHONPATH=/tmp/release/src python tests/releases/make_home.py COMMIT

The archive holds `home/`, the files that its commands read, exported folders, and `expected.json`: each command with
what it printed. The first release had no `export` and no `init=`, so its archive lacks those.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from time import sleep

FOLDER = Path("/tmp/cohlab-release")  # what is stored names this path, which the tests never have
PLOT = [
    "First the {} found a {}.",
    "Then a {} carried the {} away.",
    "Later the {} wanted the {} back.",
    "After that a {} hid the {} well.",
    "Finally the {} sold the {}.",
]
PEOPLE = ["baker", "judge", "miner", "nurse", "tailor", "porter"]
THINGS = ["lamp", "kettle", "ladder", "violin", "basket", "map"]
OWN_MODEL = """import torch

from cohlab.models.base import GradientConfig
from cohlab.models.parts.regression import Regressor


class Opener(Regressor):
    config_type = GradientConfig

    def __init__(self, config, lexicon):
        super().__init__(config, lexicon)
        self.places = torch.nn.Embedding(len(lexicon.vocabulary), 1)

    def encode(self, batch):
        return self.places(batch.tokens[batch.lengths.cumsum(0) - batch.lengths])[:, 0]
"""

DATA = ["data=stories.jsonl", "data.dimensions=8", "data.word2vec_passes=2"]
SMALL = [*DATA, "model.hidden_size=8", "model.batch_size=16", "model.patience=0"]
DCM = ["model=dcm", *SMALL, "model.filters=4", "epochs=2", "space=none"]
COMMANDS = {
    "prepare": ["prepare", *DATA],
    "train": ["train", "model=cbow", *SMALL, "epochs=2"],
    "own": ["train", "model=opener.py", *DATA, "epochs=2"],
    "finished": ["tune", *DCM, "model.dropout=0,0.2,0.4", "pruner=none", "keep=1", "study=finished"],
    "ablation": ["ablate", "model=cbow", *SMALL, "epochs=2", "model.layers=1,2", "seeds=2", "study=layers"],
}
UNFINISHED = ["tune", "model=cbow", *SMALL, "space=none", "model.epochs=1,60", "pruner=none", "study=unfinished"]


def stories(count, seed):
    draw = random.Random(seed)
    return [
        [line.format(draw.choice(PEOPLE), draw.choice(THINGS)) for line in PLOT[: draw.randint(3, 5)]]
        for _ in range(count)
    ]


def line(name, *words):
    return [sys.executable, "-m", f"platform.{name}", *words, "format=json"]


def printed(*words):
    return [json.loads(each) for each in subprocess.check_output(line(*words)).splitlines()]


def leave_unfinished():
    """Killed when one trial has ended, and the other has a checkpoint."""
    with subprocess.Popen(line(*UNFINISHED), stderr=subprocess.PIPE, text=True) as driver:
        next(each for each in driver.stderr if each.startswith("trial 1/"))
        while not list(Path("home/runs").glob("*/checkpoint.pt")):
            sleep(0.01)
        driver.kill()
    sleep(10)  # for its workers to end
    assert list(Path("home/runs").glob("*/checkpoint.pt"))


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main(release):
    archive = Path(__file__).resolve().with_name(f"{release}.tar.xz")
    FOLDER.mkdir()
    os.chdir(FOLDER)
    os.environ.update(COHLAB_HOME="home", COHLAB_CHECKPOINT_SECONDS="0", RAY_ENABLE_AUTO_CONNECT="0")
    Path("opener.py").write_text(OWN_MODEL)
    Path("stories.jsonl").write_text("".join(json.dumps({"text": " ".join(each)}) + "\n" for each in stories(200, 0)))
    Path("new.jsonl").write_text("".join(json.dumps({"sentences": each[::-1]}) + "\n" for each in stories(6, 1)))

    expected = {name: {"words": words, "result": printed(*words)[0]} for name, words in COMMANDS.items()}
    runs = {name: expected[name]["result"]["run"] for name in ("train", "own")}
    for name, run in runs.items():
        printed("export", f"run={run}", f"to=exported-{name}")
    Path("more.jsonl").write_text("".join(json.dumps({"text": " ".join(each)}) + "\n" for each in stories(100, 2)))
    fine_tuning = ["train", f"init={runs['train']}", "data=more.jsonl", "data.word2vec_passes=2", "epochs=1"]
    expected["fine_tuned"] = {"words": fine_tuning, "result": printed(*fine_tuning)[0]}
    for name in ("train", "own", "finished", "fine_tuned"):
        for use in ("order", "score"):
            expected[name][use] = printed(use, f"run={expected[name]['result']['run']}", "input=new.jsonl")
    leave_unfinished()
    Path("expected.json").write_text(json.dumps(expected | {"unfinished": {"words": UNFINISHED}}, indent=1))

    with tarfile.open(archive, "w:xz") as packed:
        for each in sorted(Path().iterdir()):
            packed.add(each, filter=anonymous)
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main(sys.argv[1])
