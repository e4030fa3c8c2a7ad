"""The same DCM trials on lee by `tune` and by plain_optuna.py, in turn, each in a new home that has the corpus."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from commands import CORES, TRIALS_ALONE, timed, training_seconds

from cohlab.platform.search import database


def new_home(folder: Path, prepared: Path) -> Path:
    os.environ["COHLAB_HOME"] = str(folder)
    return shutil.copytree(prepared, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=24)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    words = [f"trials={given.trials}", f"epochs={given.epochs}", *TRIALS_ALONE]
    ratios = []
    with TemporaryDirectory() as scratch:
        os.environ["COHLAB_HOME"] = str(prepared := Path(scratch, "prepared"))
        corpus = timed("prepare")[1]["path"]
        for number in range(given.rounds):
            home = new_home(Path(scratch, f"tune-{number}"), prepared)
            ours, _ = timed("tune", *words)
            with database.reading() as found:
                configs = [each.user_attrs["config"] for study, _ in found for each in study.trials]
            (trials := Path(scratch, "trials.json")).write_text(json.dumps(configs))

            by_hand, start = new_home(Path(scratch, f"plain-{number}"), prepared), perf_counter()
            line = [sys.executable, Path(__file__).with_name("plain_optuna.py"), corpus, trials]
            subprocess.run(line, check=True, capture_output=True)
            theirs = perf_counter() - start
            assert {*os.listdir(home / "runs")} == {*os.listdir(by_hand / "runs")}, "the trials must be the same"
            shares = training_seconds(home) / ours / CORES, training_seconds(by_hand) / theirs / CORES
            print(
                f"tune {ours:.1f} s ({shares[0]:.0%} in epochs), by hand {theirs:.1f} s ({shares[1]:.0%})", flush=True
            )
            ratios.append(ours / theirs)
    print(f"Ratios {', '.join(f'{each:.2f}' for each in ratios)}; median {median(ratios):.2f} (target 1.05)")


if __name__ == "__main__":
    main()
