"""Hosts on one machine, each with a daemon and its own network, processes, name and home. Needs root.

The caller must be inside `ISOLATED`: there the hosts' bridge has no route out, and everything ends with the caller.
"""

import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from processes import titled

ISOLATED = ["unshare", "--net", "--pid", "--mount", "--fork", "--kill-child", "--mount-proc"]
USER, HOME = "lab", Path("/run/lab")  # on each host, another folder is mounted there
GATEWAY = "10.77.0.1"

BOOT = """
set -e
hostname {name}
mount --bind {folder}/home {home}
for file in passwd hosts nsswitch.conf; do mount --bind {folder}/$file /etc/$file; done
touch {folder}/booted
until [ -e {folder}/wired ]; do sleep 0.1; done
ip link set lo up
ip address add {address}/24 dev {name}-nic
ip link set {name}-nic up
{daemon} &
wait
"""


def sh(line):
    subprocess.run(shlex.split(line), check=True)


def lacking(*programs):
    """What this machine lacks for hosts that run these."""
    if missing := [each for each in ("ip", "nsenter", "ss", "unshare", *programs) if not shutil.which(each)]:
        return ", ".join(missing)
    allowed = not os.geteuid() and not subprocess.run([*ISOLATED, "--uts", "true"], capture_output=True).returncode
    return None if allowed else "root, and namespaces"


def enter(script, *programs):
    """The script starts again within `ISOLATED`, and only there does this return."""
    if os.getpid() != 1:
        if missing := lacking(*programs):
            sys.exit(f"This needs {missing}.")
        os.execvp(ISOLATED[0], [*ISOLATED, sys.executable, script, *sys.argv[1:]])


def run_as_a_test(script, programs, *words):
    if missing := lacking(*programs):
        pytest.skip(f"needs {missing}")
    done = subprocess.run([sys.executable, script, *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    print(done.stdout)


@contextmanager
def step(name):
    print(f"{name} ...", end=" ", flush=True)
    start = time.monotonic()
    yield
    print(f"ok, {time.monotonic() - start:.0f} s", flush=True)


def wait_for(condition, what, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.3)
    return found


def build_network():
    sh("mount -t tmpfs tmpfs /run")
    HOME.mkdir()
    sh("ip link set lo up")
    sh("ip link add lan type bridge")
    sh(f"ip address add {GATEWAY}/24 dev lan")
    sh("ip link set lan up")


@dataclass
class Host:
    name: str
    address: str
    home: Path  # as seen from outside
    process: psutil.Popen

    @classmethod
    def boot(cls, work, name, address, daemon, others=""):
        """`others` are more lines of its /etc/hosts."""
        folder = work / name
        (folder / "home" / "tmp").mkdir(parents=True, exist_ok=True)
        files = {
            "home/ray_bootstrap_config.yaml": "{}",  # without one, Ray asks the cloud metadata addresses
            "passwd": f"{USER}:*:0:0::{HOME}:/bin/bash\n" + Path("/etc/passwd").read_text(),
            "hosts": f"127.0.0.1 localhost\n127.0.1.1 {name}\n{others}",  # as Debian has it
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
        }
        for file, text in files.items():
            (folder / file).write_text(text)
        script = BOOT.format(name=name, folder=folder, home=HOME, address=address, daemon=daemon)
        process = psutil.Popen([*ISOLATED, "--uts", "bash", "-c", script])
        while not (folder / "booted").exists():
            assert process.poll() is None, f"{name} did not boot"
            time.sleep(0.1)
        sh(f"ip link add {name} type veth peer name {name}-nic netns {process.pid}")
        sh(f"ip link set {name} master lan up")
        (folder / "wired").touch()
        return cls(name, address, folder / "home", process)

    @classmethod
    def with_ssh(cls, work, name, address, variables):
        """`work/key` opens it. Its shells have these variables, and an environment that lacks only cohlab."""
        Path("/run/sshd").mkdir(exist_ok=True)
        for key in (each for each in (work / "key", work / "host_key") if not each.exists()):
            sh(f"ssh-keygen -q -t ed25519 -N '' -f {key}")
        folder, settings = work / name, variables | {"TMPDIR": HOME / "tmp"}
        _lend_packages(folder / "home" / "cohlab-venv")
        exports = (f"export {key}={shlex.quote(str(value))}\n" for key, value in settings.items())
        (folder / "home" / ".bashrc").write_text("".join(exports))
        (folder / "sshd_config").write_text(
            f"ListenAddress {address}\nHostKey {work}/host_key\nAuthorizedKeysFile {work}/key.pub\n"
            "StrictModes no\nPasswordAuthentication no\nPidFile none\n"
        )
        return cls.boot(work, name, address, f"{shutil.which('sshd')} -D -f {folder}/sshd_config -E {folder}/sshd.log")

    def listening(self):
        """The address and port of each TCP socket that listens on this host."""
        table = subprocess.check_output(["nsenter", f"--target={self.process.pid}", "--net", "ss", "-Hltn"], text=True)
        return sorted(tuple(line.split()[3].rsplit(":", 1)) for line in table.splitlines())

    def runs(self, title):
        """Whether one of its processes has this title."""
        return bool(titled(self.process, title))

    def pull_the_plug(self):
        """The link goes first, so that no peer is told that its connections have closed."""
        sh(f"ip link set {self.name} down")
        self.process.kill()


def _lend_packages(venv):
    """A host reaches no package index, so its environment borrows this one's libraries, all but cohlab."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    borrowed = [each for each in sys.path if list(Path(each).glob("*.dist-info"))]
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text("\n".join(borrowed))
    for name, module in (("pip", "pip"), ("ray", "ray.scripts.scripts")):
        (venv / "bin" / name).write_text(f'#!/bin/sh\nexec {HOME / venv.name}/bin/python -m {module} "$@"\n')
        os.chmod(venv / "bin" / name, 0o755)
