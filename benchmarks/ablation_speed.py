"""An ablation's wall time against its training time divided by the cores, and against its own forecast.

Arguments are those of `ablate`; without any it ablates DCM on accidents. Runs that are already stored
are not trained again, so use a COHLAB_HOME that lacks them.
"""

import json
import sys
from time import time

from commands import CORES, timed, training_seconds

from cohlab.platform.store.storage import home

DEFAULT = ["model=dcm", "data=accidents", "model.similarity=true,false", "model.clique_size=2,3,5", "split=test"]


def main() -> None:
    words = sys.argv[1:] or DEFAULT
    _, plan = timed("ablate", *words, "dry_run=true")
    start = time()
    wall, result = timed("ablate", *words)
    ideal = training_seconds(home(), since=start) / CORES
    print(json.dumps(result))
    print(f"{result['trainings']} trainings in {wall:.0f} s; training time / {CORES} cores is {ideal:.0f} s")
    print(f"ratio {wall / ideal:.2f} (target 1.2)")
    print(f"forecast {plan['seconds']:.0f} s, off by {plan['seconds'] / wall - 1:+.0%} (target 30%)")


if __name__ == "__main__":
    main()
