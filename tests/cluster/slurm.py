"""Submit cluster/slurm.sbatch to a real Slurm, whose two nodes are hosts in namespaces.

    sudo PATH="$PATH" python tests/cluster/slurm.py [more]

It needs Linux, root, the `dev` extra, and Debian's slurmctld, slurmd, munge and iproute2. One search meets its time
limit, and goes on with the other node as its head. `more` has the other ways in which a job goes.
"""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(CHECKOUT / "tests" / "support"))

import hosts  # noqa: E402
from hosts import step, wait_for  # noqa: E402

NODES = {"one": "10.77.0.11", "two": "10.77.0.12"}
CONFIG = """
ClusterName=lab
SlurmctldHost=login({gateway})
SlurmUser=root
AuthInfo=cred_expire=20
StateSaveLocation={work}/state
SlurmdSpoolDir={work}/%n/spool
SlurmctldPidFile={work}/slurmctld.pid
SlurmdPidFile={work}/%n/slurmd.pid
SlurmctldLogFile={work}/slurmctld.log
SlurmdLogFile={work}/%n/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
NodeName=one NodeAddr=10.77.0.11 CPUs=4
NodeName=two NodeAddr=10.77.0.12 CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""

MODEL = """
import os, time
from cohlab.models.cbow import CbowRegressor

class Paced(CbowRegressor):
    def loss(self, *arguments):  # all but stands still after a checkpoint, until the test lets it go
        # A shell looks, since the files that a model opens itself are part of its job, and stay as it found them.
        if os.system("cd {work} && test ! -e go && ls shared/runs/*/checkpoint.pt >/dev/null 2>&1") == 0:
            time.sleep(10)
        return super().loss(*arguments)
"""
SEARCH = "model=paced.py data=lee data.word2vec_passes=1 trials=2 epochs=4 model.patience=0 pruner=none"
SEARCH += " folds=0 finalists=1 gain=false format=json"

CLIENT = """
import sys, ray
try:
    ray.init(sys.argv[1])
    print("joined", ray.cluster_resources()["CPU"])
except Exception as error:
    print(type(error).__name__)
"""


def output(line):
    return subprocess.check_output(line.split(), text=True).strip()


class Site:
    def __init__(self, work):
        self.work = work
        hosts.build_network()
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", hosts.HOME], check=True)
        (hosts.HOME / "ray_bootstrap_config.yaml").write_text("{}")  # as each host has
        (work / "slurm.conf").write_text(CONFIG.format(work=work, gateway=hosts.GATEWAY))
        (work / "paced.py").write_text(MODEL.format(work=str(work)))
        (work / "paced.yaml").write_text("space: {learning_rate: [0.003, 0.01]}")
        (work / "munge.key").write_bytes(os.urandom(128))
        (work / "munge.key").chmod(0o600)
        Path("/run/munge").mkdir()
        os.environ |= {
            "SLURM_CONF": str(work / "slurm.conf"),
            "HOME": str(hosts.HOME),
            "TMPDIR": str(hosts.HOME / "tmp"),  # on each node's own disk
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "COHLAB_HOME": str(work / "shared"),
            "COHLAB_CHECKPOINT_SECONDS": "0",
            "RAY_ENABLE_AUTO_CONNECT": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",
        }
        files = " ".join(f"--{each}-file={work}/munge.{each}" for each in ("key", "log", "pid", "seed"))
        hosts.sh(f"munged --force {files}")
        names = "".join(f"{address} {name}\n" for name, address in (NODES | {"login": hosts.GATEWAY}).items())
        subprocess.Popen(["unshare", "--uts", "sh", "-c", "hostname login; exec slurmctld -D 2>/dev/null"])
        self.nodes = {
            name: hosts.Host.boot(work, name, address, "slurmd -D 2>/dev/null", names)
            for name, address in NODES.items()
        }
        wait_for(lambda: subprocess.getoutput("sinfo -h -o '%D %t'") == "2 idle", "the nodes", 60)

    def submit(self, options, command, **variables):
        line = ["sbatch", "--parsable", "-c1", *options.split(), CHECKOUT / "cluster/slurm.sbatch", *command]
        return subprocess.check_output(line, cwd=self.work, env=os.environ | variables, text=True).strip()

    def log(self, job):
        path = self.work / f"slurm-{job}.out"
        return path.read_text() if path.exists() else ""

    def field(self, job, name):
        return re.search(rf"\b{name}=(\S+)", output(f"scontrol show job {job}"))[1]

    def lasts(self, job):
        """Asks the queue, since a job passes through brief states such as SIGNALING."""
        return bool(output(f"squeue -h -j {job}"))

    def while_it_lasts(self, job, condition, what):
        def met():
            going = self.lasts(job)
            found = condition()
            assert found or going, f"the job ended before {what}"
            return found

        return wait_for(met, what)

    def release(self, job):
        """Slurm holds a requeued job for a while, and fails one that starts in the second of its last end."""
        time.sleep(2)
        output(f"scontrol update JobId={job} StartTime=now")

    def ending(self, job):
        wait_for(lambda: not self.lasts(job), "the job's end")
        return self.field(job, "JobState"), self.field(job, "ExitCode")

    def processes(self, name):
        """Each of the node's, with its command line and the files that it has open."""
        found = (each.as_dict(["cmdline", "open_files", "environ"]) for each in self.nodes[name].process.children(True))
        return [each for each in found if each["cmdline"]]

    def left_behind(self):
        files = [each for node in self.nodes.values() for each in (node.home / "tmp").glob("cohlab*")]
        lines = [each["cmdline"] for name in NODES for each in self.processes(name)]
        return files + [each for each in lines if re.search("ray|python", each[0])] + list(self.work.glob("*/claim"))

    def client(self, address, **variables):
        """What a program on the head's machine that is no part of the job meets."""
        (init,) = self.nodes["one"].process.children()
        line = ["nsenter", f"--target={init.pid}", "--net", "--pid", "--mount", "--uts", sys.executable, "-c", CLIENT]
        done = subprocess.run([*line, address], env=os.environ | variables, capture_output=True, text=True, timeout=120)
        return done.stdout.strip().splitlines()[-1]

    def query(self, pattern, text):
        (path,) = self.work.glob(f"shared/{pattern}")
        with closing(sqlite3.connect(path)) as database:
            return database.execute(text).fetchall()


def histories(site):
    return {each.parent.name: json.loads(each.read_text()) for each in site.work.glob("shared/runs/*/history.json")}


def search(site):
    with step("both nodes pass their checks, and Ray spans them"):
        job = site.submit("-N2 --time=30", [sys.executable, "-m", "platform.tune", *SEARCH.split()])
        address = site.while_it_lasts(job, lambda: re.search(r"2 node\(s\), at (\S+)\.", site.log(job)), "Ray")[1]
        assert address.startswith(NODES["one"]), address
        assert sorted(re.findall(r"(\w+) passed its check", site.log(job))) == sorted(NODES)
    with step("Ray admits only the job's token, which is on no command line, and its folders are private"):
        (token,) = {each["environ"].get("RAY_AUTH_TOKEN") for name in NODES for each in site.processes(name)} - {None}
        assert site.client(address, RAY_AUTH_MODE="disabled") == "AuthenticationError"
        assert site.client(address, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="0" * 64) == "AuthenticationError"
        assert site.client(address, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=token) == "joined 2.0"
        assert token not in str([each["cmdline"] for name in NODES for each in site.processes(name)]) + site.log(job)
        for node in site.nodes.values():
            (sockets,) = node.home.glob("tmp/*/ray/session_2*/sockets")
            assert sockets.parents[2].stat().st_mode & 0o077 == 0
    with step("the search trains on both nodes"):
        site.while_it_lasts(job, lambda: list(site.work.glob("shared/runs/*/checkpoint.pt")), "a checkpoint")
        site.while_it_lasts(job, lambda: all(each.runs("ray::TrialActor") for each in site.nodes.values()), "trials")
        minutes_so_far = int(site.field(job, "RunTime").split(":")[1])
        output(f"scontrol update JobId={job} TimeLimit={minutes_so_far + 2}")  # so the warning is due at once
    with step("only the head has SQLite open, and another machine is refused"):
        opened = {name: str([each["open_files"] for each in site.processes(name)]) for name in NODES}
        assert ("mlflow.db" in opened["one"], ".db'" in opened["two"]) == (True, False), opened
        done = subprocess.run([sys.executable, "-m", "platform.stored"], capture_output=True, text=True)
        assert (done.returncode, f"in use by job {job} on one" in done.stderr) == (2, True), done.stderr
    with step("Slurm warns of the time limit, and the job requeues itself, leaving nothing"):
        site.while_it_lasts(job, lambda: site.field(job, "JobState") == "PENDING", "the requeue")
        assert site.left_behind() == []
        assert "Interrupted. What had finished is stored." in site.log(job)
        assert site.query("mlflow.db", "SELECT DISTINCT status FROM runs") == [("KILLED",)]
        before, kept = histories(site), {each.parent.name for each in site.work.glob("shared/runs/*/checkpoint.pt")}
        assert kept
        assert not list(site.work.glob("shared/runs/*/weights.pt"))
    with step("on the other node alone, the same study goes on from its checkpoints"):
        (site.work / "go").touch()
        output(f"scontrol update JobId={job} TimeLimit=30 NumNodes=1-1 NumTasks=1 ExcNodeList=one")
        site.release(job)
        assert site.ending(job) == ("COMPLETED", "0:0")
        assert (site.field(job, "Restarts"), site.field(job, "BatchHost")) == ("1", "two")
        assert "1 node(s), at 127.0.0.1:" in site.log(job)
        result = json.loads(re.search(r"^\{.*", site.log(job), re.M)[0])
        assert (result["study"], result["trials"]) == (f"slurm-{job}", {"complete": 2, "pruned": 0, "failed": 0})
        after = histories(site)
        assert [len(each) for each in after.values()] == [4, 4]
        assert all(after[key][0] == before[key][0] for key in kept)  # with its time, so it was not trained again
        assert site.query("studies/*/optuna.db", "SELECT state FROM trials") == [("COMPLETE",)] * 2
        assert site.query("mlflow.db", "SELECT status FROM runs") == [("FINISHED",)] * 3
        assert site.left_behind() == []


def more(site):
    with step("a training on two workers goes on after Slurm itself requeues the job, as on preemption"):
        words = "model=paced.py workers=2 data=lee data.word2vec_passes=1 epochs=4 model.patience=0"
        job = site.submit("-N2", [sys.executable, "-m", "platform.train", *words.split()])
        site.while_it_lasts(job, lambda: list(site.work.glob("shared/runs/*/checkpoint.pt")), "a checkpoint")
        assert all(each.runs("ray::RayTrainWorker") for each in site.nodes.values())
        (before,) = histories(site).values()
        output(f"scontrol requeue {job}")
        site.while_it_lasts(job, lambda: site.field(job, "JobState") == "PENDING", "the requeue")
        (site.work / "go").touch()
        site.release(job)
        assert (site.ending(job), site.field(job, "Restarts")) == (("COMPLETED", "0:0"), "1")
        (after,) = histories(site).values()
        assert (len(before) < 4, len(after), after[0]) == (True, 4, before[0])
        assert site.query("mlflow.db", "SELECT status FROM runs WHERE status = 'RUNNING'") == []
    with step("a node that cannot use the storage fails the job, and the command does not run"):
        job = site.submit("-N2", ["touch", "ran"], COHLAB_STORAGE=f"{site.work}/paced.py/storage")
        assert site.ending(job) == ("FAILED", "2:0")
        assert ("failed its check of storage" in site.log(job), (site.work / "ran").exists()) == (True, False)
    with step("any command runs, with its words as given, and its status is the job's"):
        job = site.submit("-N1", ["sh", "-c", 'echo "$1"; exit 3', "sh", "two  $words"])
        assert (site.ending(job), "\ntwo  $words\n" in site.log(job)) == (("FAILED", "3:0"), True)
    with step("a cancelled job is not requeued, and leaves nothing"):
        job = site.submit("-N2", ["sleep", "600"])
        site.while_it_lasts(job, lambda: "Ray runs" in site.log(job), "Ray")
        output(f"scancel {job}")
        assert (site.ending(job)[0], site.left_behind()) == ("CANCELLED", []), site.left_behind()


def main():
    hosts.enter(__file__, "munged", "sbatch", "slurmctld", "slurmd")
    work = Path(tempfile.mkdtemp(prefix="cohlab-slurm-"))
    try:
        site = Site(work)
        (more if sys.argv[1:] == ["more"] else search)(site)
    except BaseException:
        print("failed", *(each.read_text()[-4000:] for each in sorted(work.glob("slurm-*.out"))), sep="\n")
        print(f"The nodes' files and logs are in {work}")
        raise
    shutil.rmtree(work, ignore_errors=True)


if __name__ == "__main__":
    main()
