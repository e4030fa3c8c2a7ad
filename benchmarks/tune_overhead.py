"""Time the same DCM trials on lee by `tune` and by plain_optuna.py, in turn, each in a new home that has the corpus."""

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

from commands import TRIALS_ONLY, check_same_jobs, epoch_share, run_command, time_command

from cohlab.platform.search import database


def use_copy_of_home(original: Path, copy: Path) -> Path:
    """Copy a home, and make the copy the home of later commands."""
    os.environ["COHLAB_HOME"] = str(copy)
    return shutil.copytree(original, copy)


def write_trial_configs(path: Path) -> None:
    """Write the configuration of each trial in the current home, for plain_optuna.py to repeat."""
    configs = []
    with database.reading() as studies:
        for study, _ in studies:
            configs += [trial.user_attrs["config"] for trial in study.trials]
    path.write_text(json.dumps(configs))


def time_plain_optuna(corpus: str, trials_file: Path) -> float:
    """Return the wall seconds of plain_optuna.py's whole process."""
    command = [sys.executable, str(Path(__file__).with_name("plain_optuna.py")), corpus, str(trials_file)]
    start = perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return perf_counter() - start


def main() -> None:
    """Time both searches for several rounds, and print the ratios."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=24)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    keys = [f"trials={arguments.trials}", f"epochs={arguments.epochs}", *TRIALS_ONLY]
    ratios = []
    with TemporaryDirectory() as scratch:
        prepared_home = Path(scratch, "prepared")
        trials_file = Path(scratch, "trials.json")
        os.environ["COHLAB_HOME"] = str(prepared_home)
        corpus = run_command("prepare")["path"]
        for number in range(arguments.rounds):
            tune_home = use_copy_of_home(prepared_home, Path(scratch, f"tune-{number}"))
            tune_seconds, _ = time_command("tune", *keys)
            write_trial_configs(trials_file)

            plain_home = use_copy_of_home(prepared_home, Path(scratch, f"plain-{number}"))
            plain_seconds = time_plain_optuna(corpus, trials_file)

            check_same_jobs(tune_home, plain_home)
            print(
                f"tune {tune_seconds:.1f} s ({epoch_share(tune_home, tune_seconds):.0%} in epochs), "
                f"by hand {plain_seconds:.1f} s ({epoch_share(plain_home, plain_seconds):.0%})",
                flush=True,
            )
            ratios.append(tune_seconds / plain_seconds)
    print(f"Ratios {', '.join(f'{ratio:.2f}' for ratio in ratios)}; median {median(ratios):.2f} (target 1.05)")


if __name__ == "__main__":
    main()
