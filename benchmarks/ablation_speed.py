"""Compare an ablation's wall time with its training time per core, and with the forecast of its dry run.

    python benchmarks/ablation_speed.py [KEY=VALUE ...]

The keys are those of `ablate`; without any, it ablates DCM on accidents. Stored jobs are not trained again, so use a
COHLAB_HOME that lacks them.
"""

import json
import sys
from time import time

from commands import CORES, run_command, time_command, training_seconds

from cohlab.platform.store.storage import home

DEFAULT_KEYS = ["model=dcm", "data=accidents", "model.similarity=true,false", "model.clique_size=2,3,5", "split=test"]


def main() -> None:
    """Forecast the ablation, run it, and print the times."""
    keys = sys.argv[1:] or DEFAULT_KEYS
    forecast = run_command("ablate", *keys, "dry_run=true")["seconds"]
    start = time()
    wall, result = time_command("ablate", *keys)
    ideal = training_seconds(home(), since=start) / CORES
    print(json.dumps(result))
    print(f"{result['trainings']} trainings in {wall:.0f} s; training time / {CORES} cores is {ideal:.0f} s")
    print(f"ratio {wall / ideal:.2f} (target 1.2)")
    print(f"forecast {forecast:.0f} s, off by {forecast / wall - 1:+.0%} (target 30%)")


if __name__ == "__main__":
    main()
