"""`order`, `score` and `cohlab.load` on one text, each against a process that only imports torch.

Give a run's id; without one, DCM is first trained for an epoch on the default corpus.
"""

import resource
import subprocess
import sys
from statistics import median
from time import perf_counter

from commands import timed

ROUNDS = 5
TEXT = 'It isn\'t out yet. A fire began on Monday, "near the old mill". Crews came from three towns.'
# The command line spares itself the collection at exit, so the baseline does too.
TORCH = "import atexit, gc; gc.set_threshold(50_000); atexit.register(gc.freeze); import torch"


def seconds(*words: str) -> tuple[float, float]:
    """Of the wall and of the CPU."""
    before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), perf_counter()
    subprocess.run([sys.executable, *words], input=TEXT, text=True, stdout=subprocess.DEVNULL, check=True)
    return perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    run = sys.argv[1] if len(sys.argv) > 1 else timed("train", "model=dcm", "epochs=1")[1]["run"]
    cases = {
        "import torch": ["-c", "import torch"],
        "the same, collecting as little as a command": ["-c", TORCH],
        "order": ["-m", "platform.order", f"run={run}", "input=-"],
        "score": ["-m", "platform.score", f"run={run}", "input=-"],
        "cohlab.load, and one order": ["-c", f"import cohlab; cohlab.load({run!r}).order([input()])"],
    }
    rounds = [{name: seconds(*words) for name, words in cases.items()} for _ in range(ROUNDS)]
    for name in cases:
        wall, cpu = (median(each[name][at] / each["import torch"][at] for each in rounds) for at in (0, 1))
        print(
            f"{name}: {median(each[name][0] for each in rounds):.2f} s, {wall:.2f} x import torch ({cpu:.2f} x in CPU)"
        )


if __name__ == "__main__":
    main()
