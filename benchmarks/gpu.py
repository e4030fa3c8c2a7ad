"""Measure every model on one device: its speed, how busy it keeps a GPU, its memory, and its agreement with the CPU.

It needs only this checkout, torch, NumPy and PyArrow, and makes up its data. docs/gpu.md explains the columns.
The models that need a pretrained network are therefore left out.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "src"))  # cohlab need not be installed

import direct
import made_up
import torch
from torch.profiler import ProfilerActivity, profile

from cohlab.models.base import Lexicon, Loss
from cohlab.models.batch import Batch
from cohlab.models.loading.registry import model_names, model_type
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.evaluation.tasks import checked_order, questions
from cohlab.platform.training.learner import GradientLearner, Learner
from cohlab.platform.training.workers import WorkerGroup

CPU = torch.device("cpu")
MODELS = [name for name in model_names() if not model_type(name).downloads(model_type(name).config_type())]
BUSY_TARGETS = {"transformer": 0.9, "context": 0.9}  # the share of a step in which the GPU works
RATIO_TARGET = 3  # speed over that of the direct version
SMALL_FIELDS = {"batch_size": 2, "unigrams": 50, "bigrams": 20, "trigrams": 10, "states": 3, "content_states": 3}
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

Row = dict[str, Any]


def union_length(spans: Iterable[tuple[float, float]]) -> float:
    """Return the time that these (start, end) spans cover, counting overlaps once."""
    total = 0.0
    latest_end = float("-inf")
    for start, end in sorted(spans):
        total += max(0, end - max(start, latest_end))
        latest_end = max(end, latest_end)
    return total


@dataclass(frozen=True)
class Bench:
    """A device and made-up data, with the measurements that can be taken of a model on them."""

    device: torch.device
    lexicon: Lexicon
    train: Documents
    held_out: Documents
    seconds: float  # each timing lasts at least this long
    steps: int  # training steps between two readings of the clock
    fields: dict[str, Any]  # set on every model that has them
    traces: Path | None  # a folder for the profiler's traces

    @classmethod
    def create(cls, device: torch.device, small: bool, seconds: float, traces: Path | None) -> "Bench":
        """Make up the data. A `small` bench only shows that everything runs."""
        if small:
            lexicon = made_up.lexicon(200, 8)
            documents = made_up.documents(8 + 4, lexicon, words=6)
            return cls(device, lexicon, documents[:8], documents[8:], 0.0, 1, SMALL_FIELDS, traces)
        lexicon = made_up.lexicon(30_000, 100)
        documents = made_up.documents(2048 + 512, lexicon)
        steps = 20 if device.type == "cuda" else 2
        return cls(device, lexicon, documents[:2048], documents[2048:], seconds, steps, {}, traces)

    def rows(self, name: str, precisions: list[str]) -> list[Row]:
        """Measure a model. One that is trained by gradients gets a row for each precision."""
        if model_type(name).fitting == "gradient":
            cpu_loss = self.first_loss(self.learner(name, "fp32", CPU))
            direct_rate = self.direct_rate(name)
            return [self.gradient_row(name, precision, cpu_loss, direct_rate) for precision in precisions]
        self.take_peak_mib()
        learner = Learner(self.model(name), self.train[:256], self.held_out[:0], 0, WorkerGroup(self.device))
        row: Row = {"model": name}
        if learner.model.fitting == "direct":
            row["training"] = len(learner.train) / self.seconds_per_call(learner.epoch, warm_up=False)
        row |= self.decoding(name, learner.model)
        row["peak_mib"] = self.take_peak_mib()
        return [row]

    def gradient_row(self, name: str, precision: str, cpu_loss: float, direct_rate: float) -> Row:
        """Measure a model that is trained by gradients, in one precision."""
        self.take_peak_mib()
        learner = self.learner(name, precision, self.device)
        is_reference = self.device == CPU and precision == "fp32"
        loss_gap = None if is_reference else abs(self.first_loss(learner) / cpu_loss - 1)
        step_seconds = self.step_seconds(learner, self.steps)
        kernel_seconds = self.kernel_seconds(learner, f"{name}-{precision}")
        rate = learner.config.batch_size / step_seconds
        return {
            "model": name,
            "precision": precision,
            "training": rate,
            "direct": direct_rate,
            "ratio": rate / direct_rate,
            "busy": min(1.0, kernel_seconds / step_seconds) if kernel_seconds else None,
            "loss_gap": loss_gap,
            **self.decoding(name, learner.model),
            "peak_mib": self.take_peak_mib(),
        }

    def model(self, name: str) -> Any:
        """Build a model, with the same initial weights every time."""
        model_class = model_type(name)
        options = model_class.config_type.options()
        config = model_class.config_type(**{field: value for field, value in self.fields.items() if field in options})
        base_name = model_class.builds_on(config)
        base = self.model(base_name) if base_name else None
        torch.manual_seed(0)
        return model_class(config, replace(self.lexicon, base=base))

    def learner(self, name: str, precision: Any, device: torch.device) -> GradientLearner:
        """Build a model inside cohlab's training loop."""
        return GradientLearner(self.model(name), self.train, self.held_out[:0], 0, WorkerGroup(device), precision)

    def seconds_per_call(self, work: Callable[[int], object], warm_up: bool = True) -> float:
        """Time `work`, including what it queues on the device. It is given the number of the call."""
        if warm_up:
            work(0)
        self.wait_for_device()
        start = perf_counter()
        for calls in count(1):
            work(calls)
            if perf_counter() - start >= self.seconds:
                break
        self.wait_for_device()
        return (perf_counter() - start) / calls

    def wait_for_device(self) -> None:
        """Wait until a GPU has done all that is queued on it."""
        if self.device.type == "cuda":
            torch.cuda.synchronize()

    def step_seconds(self, learner: GradientLearner, steps: int) -> float:
        """Time a step of the training loop, which includes building the batch and updating the weights."""
        learner.config = replace(learner.config, epochs=10**6)  # a decaying learning rate must not pass zero
        learner.model.train()
        return self.seconds_per_call(lambda call: learner.take_steps(range(call * steps, (call + 1) * steps))) / steps

    def kernel_seconds(self, learner: GradientLearner, label: str) -> float | None:
        """Return how long the GPU works in a step, or None without a GPU. Also write the trace, if one is wanted.

        The profiler slows the host, so the whole step is timed separately, by `step_seconds`.
        """
        activities = []
        if self.device.type == "cuda":
            activities.append(ProfilerActivity.CUDA)
        if self.traces:
            activities.append(ProfilerActivity.CPU)
        if not activities:
            return None
        with profile(activities=activities) as profiler:
            learner.take_steps(range(self.steps))
            self.wait_for_device()
        if self.traces:
            profiler.export_chrome_trace(str(self.traces / f"{label}.json"))
        microseconds = union_length(
            (event.time_range.start, event.time_range.end)
            for event in profiler.events()
            if event.device_type.name == "CUDA" and not event.is_user_annotation
        )
        return microseconds / 1e6 / self.steps if microseconds else None

    def direct_rate(self, name: str) -> float:
        """Return the documents a second at which the direct version trains, in the same loop and in fp32."""
        learner: Any = self.learner(name, "fp32", self.device)
        one = torch.ones((), device=self.device)

        def direct_loss(batch: Batch, gold: torch.Tensor) -> Loss:
            return Loss(direct.LOSSES[name](learner.model, batch, gold), one)

        learner.network = direct_loss
        return learner.config.batch_size / self.step_seconds(learner, max(1, self.steps // 10))

    def first_loss(self, learner: GradientLearner) -> float:
        """Return the loss of the first step. Dropout is off, since each device draws it differently."""
        learner.model.train()
        for module in learner.model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.eval()
        return float(learner.backward(0))

    @torch.no_grad()
    def decoding(self, name: str, model: Any) -> Row:
        """Measure the documents that the model orders in a second, and its agreement with the CPU."""
        all_questions = list(questions(self.held_out, model.reads(model.config)))
        agreement = self.agreement(name, model.eval())

        def order(call: int) -> None:
            for question in all_questions:
                batch = question.batch.to(self.device)
                checked_order(model, batch, model.encode(batch)).cpu()

        return {"decoding": len(self.held_out) / self.seconds_per_call(order)} | agreement

    @torch.no_grad()
    def agreement(self, name: str, model: Any) -> Row:
        """Compare the model's scores and orders with those of the same weights on the CPU, unless it is there."""
        if self.device == CPU:
            return {"score_gap": None, "same_orders": None}
        on_cpu = self.model(name).eval()
        on_cpu.load_state_dict({key: weights.cpu() for key, weights in model.state_dict().items()})
        question = next(questions(self.held_out, model.reads(model.config)))

        def outputs(subject: Any, device: torch.device) -> tuple[Any, Any]:
            batch = question.batch.to(device)
            encoded = subject.encode(batch)
            scores = subject.score(batch, encoded, batch.shuffles(0, 4))
            return scores.cpu(), checked_order(subject, batch, encoded).cpu()

        scores, orders = outputs(model, self.device)
        cpu_scores, cpu_orders = outputs(on_cpu, CPU)
        return {
            "score_gap": float((scores - cpu_scores).abs().max()),
            "same_orders": float((orders == cpu_orders).all(1).float().mean()),
        }

    def take_peak_mib(self) -> float | None:
        """Return the GPU's peak memory since the last call, and reset it. Return None without a GPU."""
        if self.device.type != "cuda":
            return None
        peak = torch.cuda.max_memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        return peak / 2**20


def missed_targets(rows: list[Row]) -> list[str]:
    """Describe each target that a model misses in its faster precision."""
    slowest_first = sorted((row for row in rows if "ratio" in row), key=lambda row: row["ratio"])
    fastest = {row["model"]: row for row in slowest_first}
    misses = []
    for name, row in sorted(fastest.items()):
        ratio, busy = row["ratio"], row["busy"]
        if ratio < RATIO_TARGET:
            misses.append(f"{name} is {ratio:.1f} times as fast as the direct version; the target is {RATIO_TARGET}")
        if busy is not None and busy < BUSY_TARGETS.get(name, 0):
            misses.append(f"{name} keeps the GPU {busy:.0%} busy; the target is {BUSY_TARGETS[name]:.0%}")
    return misses


def print_cells(cells: Iterable[str]) -> None:
    """Print one line of the table."""
    print(" ".join(f"{cell:>11}" for cell in cells), flush=True)


def main(command_line: list[str] | None = None) -> None:
    """Measure the models, and print the table and the missed targets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS, metavar="MODEL")
    parser.add_argument("--small", action="store_true", help="tiny models and data, to check that it runs")
    parser.add_argument("--seconds", type=float, default=2, help="how long each timing lasts")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.add_argument("--traces", type=Path, help="a folder for the profiler's traces, which Perfetto opens")
    arguments = parser.parse_args(command_line)
    on_gpu = arguments.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error(f"torch {torch.__version__} can use no GPU here. --device cpu measures the CPU.")
    if arguments.traces:
        arguments.traces.mkdir(parents=True, exist_ok=True)
    bench = Bench.create(torch.device(arguments.device), arguments.small, arguments.seconds, arguments.traces)
    precisions = ["fp32"]
    if not on_gpu or torch.cuda.is_bf16_supported():
        precisions.append("bf16")

    machine = f"{torch.cuda.get_device_name() if on_gpu else 'CPU'}, torch {torch.__version__}"
    print(f"{machine}. Rates are documents a second.")
    print_cells(COLUMN_FORMATS)
    rows, left_out = [], {}
    for name in arguments.models:
        try:
            model_rows = bench.rows(name, precisions)
        except ModuleNotFoundError as error:  # the models that compute on the host need more packages
            left_out[name] = f"needs {error.name}"
            print_cells([name, left_out[name]])
            continue
        for row in model_rows:
            print_cells("-" if row.get(key) is None else format(row[key], spec) for key, spec in COLUMN_FORMATS.items())
        rows += model_rows

    if on_gpu and not arguments.small:
        misses = missed_targets(rows)
        print("\n".join(misses) or "No target is missed.")
    else:
        misses = None
        print("The targets are for a GPU, at full size.")
    if arguments.json:
        arguments.json.write_text(json.dumps({"device": machine, "rows": rows, "left_out": left_out, "missed": misses}))


if __name__ == "__main__":
    main()
