"""Run a command where there is no route out, and list the addresses that it used."""

import re
import shutil
import subprocess

import pytest

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
ONLY_LOOPBACK = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def prefix(trace):
    """Return the words that isolate a command and write its `trace`, or none if this machine cannot do that."""
    if not all(map(shutil.which, ("unshare", "ip", "strace"))):
        return []
    if subprocess.run([*ONLY_LOOPBACK, "strace", "true"], capture_output=True).returncode != 0:
        return []
    return [*ONLY_LOOPBACK, "strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto", "-o", trace]


def addresses(trace):
    """Return the IP addresses in a trace. Skip the test if none could be written."""
    if not trace.exists():
        pytest.skip("needs strace and a network namespace")
    return set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace.read_text()))
