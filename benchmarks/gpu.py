"""Check every model on a GPU, and then measure it, within a time limit. A failure costs only its own result.

It needs only this checkout, torch, NumPy and PyArrow, and makes up its data. docs/gpu.md explains the output.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "src"))  # cohlab need not be installed

import gpu_checks
import gpu_speed
import torch
from gpu_cases import CASES, LEFT_OUT
from isolated import Answer, IsolatedProcess

from cohlab.platform.execution import gpus

TASK_SECONDS = 90  # for one check, or for the measurements of one model
COLUMN_FORMATS = {
    "model": "",
    "precision": "",
    "training": ",.0f",
    "direct": ",.0f",
    "ratio": ".1f",
    "busy": ".0%",
    "peak_mib": ",.0f",
    "decoding": ",.0f",
    "loss_gap": ".0e",
    "score_gap": ".0e",
    "same_orders": ".0%",
}
NAME_WIDTH = max(map(len, CASES))


def describe(device: torch.device) -> tuple[str, list[str]]:
    """Return the device's name, and the precisions to train in. Raise if torch cannot use it."""
    if device.type == "cpu":
        return f"CPU, torch {torch.__version__}", ["fp32", "bf16"]
    gpus.checked(device)
    precisions = ["fp32", "bf16"] if gpus.have_bf16() else ["fp32"]
    return f"{torch.cuda.get_device_name()}, torch {torch.__version__}", precisions


class Survey:
    """Runs the checks and the measurements, and prints and saves each result as it comes.

    They run in another process. This one never starts CUDA, which a GPU in exclusive-process mode would not allow.
    """

    def __init__(self, process: IsolatedProcess, minutes: float, file: Path | None) -> None:
        self.process = process
        self.deadline = monotonic() + 60 * minutes
        self.file = file
        self.results: dict[str, Any] = {
            "device": None,
            "passed": [],
            "failed": {},
            "out_of_time": [],
            "rows": [],
            "left_out": LEFT_OUT,
            "missed": None,
        }

    def attempt(self, label: str, work: Callable[[], Any]) -> Answer | None:
        """Return the answer of `work`, or record why there is none."""
        seconds_left = self.deadline - monotonic()
        answer = self.process.call(work, min(TASK_SECONDS, seconds_left)) if seconds_left > 0 else None
        if answer and not answer.error:
            return answer
        if answer and monotonic() < self.deadline:
            self.results["failed"][label] = {"error": answer.error, "traceback": answer.traceback}
            print(f"FAILED {label}: {answer.error}", flush=True)
        else:
            self.results["out_of_time"].append(label)
        self.save()
        return None

    def check(self, label: str, check: Callable[[], None]) -> None:
        """Run one check."""
        if self.attempt(label, check):
            self.results["passed"].append(label)
            print(f"ok     {label}", flush=True)
            self.save()

    def measure(self, name: str, measurement: Callable[[], Any]) -> None:
        """Measure one model, and print its rows of the table."""
        if answer := self.attempt(f"{name} is measured", measurement):
            self.results["rows"] += answer.value
            for row in answer.value:
                print_cells(format_cell(row.get(key), spec) for key, spec in COLUMN_FORMATS.items())
            self.save()

    def save(self) -> None:
        """Write the results so far."""
        if self.file:
            self.file.write_text(json.dumps(self.results, indent=1))


def format_cell(value: Any, spec: str) -> str:
    """Return a cell of the table, with a dash for what was not measured."""
    return "-" if value is None else format(value, spec)


def print_cells(cells: Iterable[str]) -> None:
    """Print one line of the table."""
    name, *others = cells
    print(name.ljust(NAME_WIDTH), *(cell.rjust(11) for cell in others), flush=True)


def parse(command_line: list[str] | None) -> argparse.Namespace:
    """Return the arguments, once the folders that they name exist."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--models", nargs="+", default=list(CASES), choices=CASES, metavar="MODEL")
    parser.add_argument("--only", choices=["checks", "speed"], help="leave out the other part")
    parser.add_argument("--small", action="store_true", help="measure tiny models and data, to see that it runs")
    parser.add_argument("--seconds", type=float, default=1, help="how long each timing lasts")
    parser.add_argument("--minutes", type=float, default=7.5, help="what has not run by then is left out")
    parser.add_argument("--json", type=Path, help="also write the results, with tracebacks, to this file")
    parser.add_argument("--traces", type=Path, help="a folder for the profiler's traces, which Perfetto opens")
    arguments = parser.parse_args(command_line)
    if arguments.traces:
        arguments.traces.mkdir(parents=True, exist_ok=True)
    if arguments.json:
        arguments.json.parent.mkdir(parents=True, exist_ok=True)
    return arguments


def run(survey: Survey, arguments: argparse.Namespace) -> None:
    """Check the models, measure them, and name the targets that they miss."""
    device, results = torch.device(arguments.device), survey.results
    described = survey.attempt("the device works", partial(describe, device))
    if not described:
        print("Nothing else was run. --device cpu runs everything without a GPU.")
        return
    results["device"], precisions = described.value
    print(results["device"])
    print("Left out:", ", ".join(f"{name} ({reason})" for name, reason in LEFT_OUT.items()), flush=True)

    if arguments.only != "speed":
        for name in arguments.models:
            for claim, check in gpu_checks.checks(name, device, precisions).items():
                survey.check(f"{name} {claim}", check)
    if arguments.only != "checks":
        print("Rates are documents a second.")
        print_cells(COLUMN_FORMATS)
        setting = gpu_speed.Setting(device, arguments.small, arguments.seconds, arguments.traces)
        for name in arguments.models:
            survey.measure(name, partial(gpu_speed.measure, name, precisions, setting))
        if device.type == "cuda" and not arguments.small:
            results["missed"] = gpu_speed.missed_targets(results["rows"])
            print("\n".join(results["missed"]) or "No model that was measured misses a target.")
        else:
            print("The targets are for a GPU, at full size.")
    survey.save()


def main(command_line: list[str] | None = None) -> int:
    """Run everything, and return the exit status: 1 if anything failed, or was left out for lack of time."""
    arguments = parse(command_line)
    with closing(IsolatedProcess()) as process:
        survey = Survey(process, arguments.minutes, arguments.json)
        run(survey, arguments)
    passed, failed, out_of_time = (survey.results[key] for key in ("passed", "failed", "out_of_time"))
    print(f"Checks passed: {len(passed)}. Failures: {len(failed)}.")
    if out_of_time:
        print(f"Out of time for: {'; '.join(out_of_time)}. Raise --minutes, or choose --models.")
    return 1 if failed or out_of_time else 0


if __name__ == "__main__":
    sys.exit(main())
