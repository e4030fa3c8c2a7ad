"""Hosts on one machine, each with sshd and its own network, processes, name and home. Needs root.

The caller must be inside `ISOLATED`: there the hosts' bridge has no route out, and everything ends with the caller.
"""

import os
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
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
{sshd} -D -f {folder}/sshd_config -E {folder}/sshd.log &
wait
"""


def sh(line):
    subprocess.run(shlex.split(line), check=True)


def build_network(work):
    """The bridge, and the key that opens every host."""
    sh("mount -t tmpfs tmpfs /run")
    for folder in (HOME, Path("/run/sshd")):
        folder.mkdir()
    sh("ip link set lo up")
    sh("ip link add lan type bridge")
    sh(f"ip address add {GATEWAY}/24 dev lan")
    sh("ip link set lan up")
    for name in ("key", "host_key"):
        sh(f"ssh-keygen -q -t ed25519 -N '' -f {work / name}")


@dataclass
class Host:
    name: str
    address: str
    home: Path  # as seen from outside
    process: psutil.Popen

    @classmethod
    def boot(cls, work, name, address, variables):
        folder = work / name
        (folder / "home" / "tmp").mkdir(parents=True)
        _lend_packages(folder / "home" / "cohlab-venv")
        settings = variables | {"TMPDIR": HOME / "tmp"}
        files = {
            "home/.bashrc": "".join(f"export {key}={shlex.quote(str(value))}\n" for key, value in settings.items()),
            "home/ray_bootstrap_config.yaml": "{}",  # without one, Ray asks the cloud metadata addresses
            "passwd": f"{USER}:*:0:0::{HOME}:/bin/bash\n" + Path("/etc/passwd").read_text(),
            "hosts": f"127.0.0.1 localhost\n127.0.1.1 {name}\n",  # as Debian has it
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
            "sshd_config": f"ListenAddress {address}\nHostKey {work}/host_key\nAuthorizedKeysFile {work}/key.pub\n"
            "StrictModes no\nPasswordAuthentication no\nPidFile none\n",
        }
        for file, text in files.items():
            (folder / file).write_text(text)
        script = BOOT.format(name=name, folder=folder, home=HOME, address=address, sshd=shutil.which("sshd"))
        process = psutil.Popen([*ISOLATED, "--uts", "bash", "-c", script])
        while not (folder / "booted").exists():
            assert process.poll() is None, f"{name} did not boot"
            time.sleep(0.1)
        sh(f"ip link add {name} type veth peer name {name}-nic netns {process.pid}")
        sh(f"ip link set {name} master lan up")
        (folder / "wired").touch()
        return cls(name, address, folder / "home", process)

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
