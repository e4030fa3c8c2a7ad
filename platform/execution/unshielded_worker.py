"""The script by which a node of `sigterm_shield` starts a worker: Ray's own, but with SIGTERM let through again.

A model's subprocesses would inherit the shield, and a `multiprocessing.Pool` could then never be closed.
"""

import os
import signal
import sys
from importlib.util import find_spec

if __name__ == "__main__":
    ray = find_spec("ray")  # importing it would take half a second
    assert ray is not None
    script = os.path.join(os.path.dirname(str(ray.origin)), "_private", "workers", "default_worker.py")
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # reading the terminal would suspend the whole background group
    os.execv(sys.executable, [sys.executable, script, *sys.argv[1:]])
