"""Time `order`, `score` and `cohlab.load` on one text, each against a process that only imports torch.

    python benchmarks/order_speed.py [RUN]

Without a run's id, DCM is first trained for an epoch on the default corpus.
"""

import resource
import subprocess
import sys
from statistics import median
from time import perf_counter
from typing import NamedTuple

from commands import run_command

ROUNDS = 5
TEXT = 'It isn\'t out yet. A fire began on Monday, "near the old mill". Crews came from three towns.'
BASELINE = "import torch"
# Commands collect garbage rarely, and not at exit. This second baseline does the same.
TUNED_BASELINE = "import atexit, gc; gc.set_threshold(50_000); atexit.register(gc.freeze); import torch"


class Seconds(NamedTuple):
    """The time that a process took."""

    wall: float
    cpu: float


def children_cpu_seconds() -> float:
    """Return the CPU time of all child processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_python(arguments: list[str]) -> Seconds:
    """Time a Python process that is given the text on its standard input."""
    cpu_before = children_cpu_seconds()
    start = perf_counter()
    subprocess.run([sys.executable, *arguments], input=TEXT, text=True, stdout=subprocess.DEVNULL, check=True)
    return Seconds(perf_counter() - start, children_cpu_seconds() - cpu_before)


def main() -> None:
    """Time the cases in turn for several rounds, and print their medians."""
    run = sys.argv[1] if len(sys.argv) > 1 else run_command("train", "model=dcm", "epochs=1")["run"]
    cases = {
        BASELINE: ["-c", BASELINE],
        "import torch, with a command's garbage collection": ["-c", TUNED_BASELINE],
        "order": ["-m", "platform.order", f"run={run}", "input=-"],
        "score": ["-m", "platform.score", f"run={run}", "input=-"],
        "cohlab.load, and one order": ["-c", f"import cohlab; cohlab.load({run!r}).order([input()])"],
    }
    rounds = []
    for _ in range(ROUNDS):
        rounds.append({name: time_python(arguments) for name, arguments in cases.items()})
    for name in cases:
        wall = median(times[name].wall for times in rounds)
        wall_ratio = median(times[name].wall / times[BASELINE].wall for times in rounds)
        cpu_ratio = median(times[name].cpu / times[BASELINE].cpu for times in rounds)
        print(f"{name}: {wall:.2f} s, {wall_ratio:.2f} x import torch ({cpu_ratio:.2f} x in CPU)")


if __name__ == "__main__":
    main()
