"""A program whose first calls of cohlab meet Ctrl-C, and whose last meets SIGTERM. It writes found.json before that."""

import json
import os
import signal
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

import cohlab

KEYS = {"data": sys.argv[1], "data_options": {"word2vec_passes": 1}, "epochs": 1}
LIBRARIES = ("numpy", "torch", "mlflow", "ray")
imported = Counter()
pressed = []


def press_ctrl_c(moment):
    pressed.append(moment)
    os.killpg(os.getpid(), signal.SIGINT)


def watch(event, arguments):
    """Press Ctrl-C in the middle of each library's import, and when Ray has started half of its processes."""
    if event == "import":
        library = arguments[0].partition(".")[0]
        imported[library] += 1
        if library in LIBRARIES and imported[library] == 30:
            press_ctrl_c(library)
    elif event == "subprocess.Popen" and str(arguments[0]).endswith("raylet") and "raylet" not in pressed:
        press_ctrl_c("raylet")


def processes():
    return [process.pid for process in psutil.Process().children(recursive=True)]


class TerminatingStderr:
    """After one trial, SIGTERM comes to every process as from Slurm, and again to the group as from `timeout`."""

    sent = False

    def write(self, text):
        if "trial 1/" in text and not self.sent:
            self.sent = True
            Path("found.json").write_text(json.dumps(found | {"processes": processes()}))
            for pid in processes():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM)
            try:
                os.kill(os.getpid(), signal.SIGTERM)
            finally:
                os.killpg(os.getpid(), signal.SIGTERM)
        return sys.__stderr__.write(text)

    def __getattr__(self, name):
        return getattr(sys.__stderr__, name)


signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background process would ignore it
sys.addaudithook(watch)
found = {"pressed": pressed, "interrupted": []}
while "trained" not in found:
    try:
        found["trained"] = cohlab.train("cbow", **KEYS).test
    except KeyboardInterrupt:
        found["interrupted"].append({"at": pressed[-1], "processes": processes()})

sys.stderr = TerminatingStderr()
cohlab.tune("cbow", **KEYS, space={"hidden_size": list(range(4, 24))}, trials=20)
