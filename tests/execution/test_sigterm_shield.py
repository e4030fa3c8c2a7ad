"""A node outlives SIGTERM, but a model's own subprocesses can still be ended by it."""

import os
import re
import signal
from pathlib import Path

import ray


def test_sigterm_is_blocked_in_the_raylet_and_not_in_its_workers(local_ray):
    def blocked_here_and_in_parent():
        masks = []
        for pid in (os.getpid(), os.getppid()):
            (mask,) = re.findall(r"SigBlk:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())
            masks.append(bool(int(mask, 16) >> (signal.SIGTERM - 1) & 1))
        return masks

    assert ray.get(ray.remote(blocked_here_and_in_parent).remote()) == [False, True]
