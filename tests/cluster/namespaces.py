"""Launch cluster/local.yaml with `ray up` on three hosts in namespaces, and work on it as a user would.

    sudo PATH="$PATH" python tests/cluster/namespaces.py [short]

It needs Linux, root, the `cluster` and `dev` extras, and sshd, ssh, rsync, ip, ss and SeaweedFS's `weed` on PATH.
The head has no core to give and each worker has one, so all work leaves the head and two workers span two hosts.
The short form, which CI runs, has one worker and one training, and does without the `cluster` extra.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(CHECKOUT / "tests" / "support"))

import hosts  # noqa: E402
import seaweed  # noqa: E402
from hosts import step, wait_for  # noqa: E402

from cohlab.platform.corpus.reading.inputs.names import lee_path  # noqa: E402
from cohlab.platform.corpus.shared_storage import stored_corpora  # noqa: E402
from cohlab.platform.store.storage import read_json, storage  # noqa: E402
from cohlab.platform.training.inventory import stored_outcomes  # noqa: E402

PROGRAMS = ("rsync", "ssh", "ssh-keygen", "sshd", "weed")
HOSTS = {"head": ("10.77.0.10", 0), "one": ("10.77.0.11", 1), "two": ("10.77.0.12", 1)}  # address and cores
STORAGE = f"s3://{seaweed.BUCKET}/storage"
DATA = "data=data/news data.word2vec_passes=5"
SECONDS_A_STEP = 400

MLFLOW_RUNS = """
import json, urllib.request
query = json.dumps({"experiment_ids": ["1"]}).encode()
request = urllib.request.Request("http://127.0.0.1:5000/api/2.0/mlflow/runs/search", query)
request.add_header("Content-Type", "application/json")
print(urllib.request.urlopen(request).read().decode())
"""


class Lab:
    def __init__(self, work, s3, short):
        self.work, self.file = work, work / "local.yaml"
        offline = {"PIP_NO_INDEX": 1, "PIP_NO_BUILD_ISOLATION": 0}  # pip reads the second as "no isolation"
        offline |= {"PIP_NO_DEPS": int(short), "RAY_ENABLE_AUTO_CONNECT": 0}
        shared = s3 | offline | {"COHLAB_CHECKPOINT_SECONDS": 0, "RAY_worker_niceness": 0}
        self.head, *self.workers = (
            hosts.Host.with_ssh(work, name, address, shared | {"RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": cores})})
            for name, (address, cores) in list(HOSTS.items())[: 2 if short else None]
        )
        # Only the lines that the file tells its user to edit are changed.
        config = yaml.safe_load((CHECKOUT / "cluster/local.yaml").read_text().replace("/mnt/shared/cohlab", STORAGE))
        config["provider"] |= {"head_ip": self.head.address, "worker_ips": [each.address for each in self.workers]}
        config["auth"] = {"ssh_user": hosts.USER, "ssh_private_key": str(work / "key")}
        self.file.write_text(yaml.safe_dump(config))
        self.laptop = work / "laptop"
        self.laptop.mkdir()
        (self.laptop / "ray_bootstrap_config.yaml").write_text("{}")

    def start(self, verb, *words):
        line = [sys.executable, "-m", "ray.scripts.scripts", verb, self.file, *words]
        environment = os.environ | {"HOME": str(self.laptop), "TMPDIR": str(self.laptop)}
        with (self.work / "ray.log").open("a") as log:
            return subprocess.Popen(
                line, cwd=CHECKOUT, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def ray(self, verb, *words):
        assert self.start(verb, *words).wait(SECONDS_A_STEP) == 0, f"ray {verb} failed"

    def output(self, command):
        self.ray("exec", f"{command} >output")
        return (self.head.home / "output").read_text()

    def runs(self):
        inside = ["nsenter", f"--target={self.head.process.pid}", "--net", sys.executable, "-c", MLFLOW_RUNS]
        found = json.loads(subprocess.check_output(inside))["runs"]
        return {run["info"]["run_id"]: run["info"]["status"] for run in found}

    def cohlab(self, command, prefix=""):
        text = self.output(f"{prefix} python -m platform.{command} {DATA} format=json")
        return json.loads(next(line for line in text.splitlines() if line.startswith("{")))


def losses(run):
    return [each["loss"] for each in read_json(run.folder / "history.json")]


def launch(lab):
    with step("ray up, and the head passes its check"):
        # Ray gives its agents 15 s to start, which a busy machine can miss.
        attempts = (lab.start("up", "--yes", *more).wait(SECONDS_A_STEP) for more in ([], *[["--restart-only"]] * 2))
        assert 0 in attempts, "ray up failed"
        passed = f"head passed its check: the storage at {STORAGE}; a step on the CPU; MLflow."
        assert passed in (lab.work / "ray.log").read_text(errors="replace")
    with step("a folder goes to ~/data, as the manual has it"):
        (lab.laptop / "news").mkdir()
        shutil.copy(lee_path(), lab.laptop / "news" / "news.txt")
        lab.ray("rsync-up", f"{lab.laptop}/news/", "data/news/")
    with step("the workers join"):
        for each in lab.workers:
            wait_for(lambda each=each: list(each.home.glob("tmp/ray/session_*/logs/raylet.out")), each.name)
        wait_for(lambda: f"/{len(lab.workers)}.0 CPU" in lab.output("ray status"), "the workers to join")


def train_once(lab):
    with step("train on the worker, from a file that only the head has"):
        trained = lab.cohlab("train model=cbow epochs=3")
        ((run,), (corpus,)) = stored_outcomes(), stored_corpora()
        assert (len(losses(run)), sum(corpus.manifest()["documents"].values())) == (3, 293)
        assert [path.name for path in lab.workers[0].home.glob(".cohlab/corpora/[!.]*")] == [corpus.folder.name]
        assert lab.runs() == {trained["run"]: "FINISHED"}
    with step("MLflow listens on loopback alone"):
        assert [address for address, port in lab.head.listening() if port == "5000"] == ["127.0.0.1"]


def refuse(lab):
    with step("MLflow and Ray's dashboard listen on loopback alone"):
        found = lab.head.listening()
        assert [address for address, port in found if port in ("5000", "8265")] == ["127.0.0.1"] * 2, found
    with step("without shared storage the command is refused"):
        lab.ray("exec", "COHLAB_STORAGE= python -m platform.train model=cbow 2>output; test $? = 2")
        assert "Set COHLAB_STORAGE" in (lab.head.home / "output").read_text()


def work(lab):
    with step("prepare, from a file that only the head has"):
        assert sum(lab.cohlab("prepare")["documents"].values()) == 293
        (corpus,) = stored_corpora()
    with step("tune, as a Ray job"):
        tuned = lab.cohlab(
            "tune model=cbow trials=4 epochs=3 folds=0 finalists=1 gain=false", prefix="ray job submit --"
        )
        assert (sum(tuned["trials"].values()), tuned["trials"]["failed"]) == (4, 0), tuned
        assert len(stored_outcomes()) == 4
    with step("train with two workers on two hosts"):
        trained = lab.cohlab("train model=context workers=2 epochs=3")
        assert stored_outcomes()[-1].identity()["workers"] == 2
        curve = losses(stored_outcomes()[-1])
        assert curve[-1] < curve[0], curve
        for each in lab.workers:
            assert [path.name for path in each.home.glob(".cohlab/corpora/[!.]*")] == [corpus.folder.name]
        assert not list(lab.work.glob("*/home/.cohlab/runs"))
    with step("MLflow has every run, ended"):
        found = lab.runs()
        assert (len(found), found[tuned["run"]], found[trained["run"]]) == (6, "FINISHED", "FINISHED"), found
        assert "RUNNING" not in found.values()


def lose_a_host(lab):
    """The same training, unbroken in a storage of its own and then with its host cut off."""
    command = "train model=cbow epochs=40 model.patience=0 model.batch_size=4"
    with step("a host dies, and its run goes on from the checkpoint with the same losses"):
        lab.cohlab(command, prefix=f"COHLAB_STORAGE={STORAGE}/unbroken")
        (unbroken,) = stored_outcomes(storage() / "unbroken")
        training = lab.start("exec", f"python -m platform.{command} {DATA}")
        folder = storage() / "runs" / unbroken.key
        wait_for((folder / "checkpoint.pt").exists, "a checkpoint")
        first = read_json(folder / "history.json")[0]
        (busy,) = (each for each in lab.workers if each.runs("ray::cohlab-job"))
        busy.pull_the_plug()
        assert not (folder / "weights.pt").exists(), "the run ended too soon to be broken"
        assert training.wait(SECONDS_A_STEP) == 0
        history = read_json(folder / "history.json")
        assert [each["loss"] for each in history] == losses(unbroken)
        assert history[0] == first  # with its time, so it was not trained again


def leave(lab, secret):
    with step("fetch the results, and ray down"):
        lab.ray("rsync-down", ".cohlab/tracking/", str(lab.laptop / "tracking"))
        assert list(lab.laptop.glob("tracking/artifacts/**/weights.pt"))
        lab.ray("down", "--yes")
        assert "6379" not in [port for _, port in lab.head.listening()]
    with step("the storage's key is in no log and not in MLflow"):
        files = [lab.work / "ray.log", *lab.laptop.glob("tracking/**/*"), *lab.work.glob("*/home/tmp/ray/*/logs/**/*")]
        assert [each for each in files if each.is_file() and secret.encode() in each.read_bytes()] == []


def main():
    hosts.enter(__file__, *PROGRAMS)
    short = sys.argv[1:] == ["short"]
    folder = Path(tempfile.mkdtemp(prefix="cohlab-lab-"))
    hosts.build_network()
    (folder / "s3").mkdir()
    os.environ |= {"COHLAB_STORAGE": STORAGE, "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_AUTO_CONNECT": "0"}
    try:
        with seaweed.serving(folder / "s3", hosts.GATEWAY) as s3:
            lab = Lab(folder, s3, short)
            for part in (launch, train_once) if short else (launch, refuse, work, lose_a_host):
                part(lab)
            leave(lab, s3["AWS_SECRET_ACCESS_KEY"])
    except BaseException:
        if (log := folder / "ray.log").exists():
            print("failed\n" + re.sub(r"\x1b\[[\d;?]*\w", "", log.read_text(errors="replace"))[-4000:])
        print(f"The hosts' files and logs are in {folder}")
        raise
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
