"""Measure a model on one device: its speed, how busy it keeps a GPU, its memory, and its agreement with the CPU.

gpu.py runs this, and docs/gpu.md explains the columns.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import direct
import made_up
import torch
from gpu_cases import CASES, FULL_SIZE, SMALL
from torch.profiler import ProfilerActivity, profile

from cohlab.models.base import Lexicon, Loss
from cohlab.models.batch import Batch
from cohlab.models.parts.devices import scoring
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.evaluation.tasks import checked_order, questions
from cohlab.platform.training.learner import GradientLearner, Learner
from cohlab.platform.training.workers import WorkerGroup

CPU = torch.device("cpu")
BUSY_TARGETS = {"transformer": 0.9, "context": 0.9}  # the share of a step in which the GPU works
RATIO_TARGET = 3  # speed over that of the direct version
COMPARED_SHARE = 1 / 8  # of the held-out documents, which the CPU orders too
PRETRAINED_SHARE = 1 / 8  # of the held-out documents, which a model on a pretrained network orders

Row = dict[str, Any]


class Setting(NamedTuple):
    """What the command line says of the measurements."""

    device: torch.device
    small: bool  # only to show that everything runs
    seconds: float
    traces: Path | None


def measure(name: str, precisions: list[str], setting: Setting) -> list[Row]:
    """Return the rows of one of `CASES`."""
    bench = Bench.create(setting)
    if CASES[name].is_pretrained:
        bench = replace(bench, held_out=first_share(bench.held_out, PRETRAINED_SHARE))
    return bench.rows(name, precisions)


def first_share(documents: Documents, share: float) -> Documents:
    """Return the first `share` of the documents, but no fewer than eight."""
    return documents[: max(8, int(share * len(documents)))]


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
    @cache
    def create(cls, setting: Setting) -> "Bench":
        """Make up the data, once for all models."""
        device, small, seconds, traces = setting
        if small:
            lexicon = made_up.lexicon(200, 8)
            documents = made_up.documents(8 + 4, lexicon, words=6)
            return cls(device, lexicon, documents[:8], documents[8:], 0.0, 1, SMALL, traces)
        lexicon = made_up.lexicon(30_000, 100)
        documents = made_up.documents(2048 + 512, lexicon)
        steps = 20 if device.type == "cuda" else 2
        return cls(device, lexicon, documents[:2048], documents[2048:], seconds, steps, FULL_SIZE, traces)

    def rows(self, name: str, precisions: list[str]) -> list[Row]:
        """Measure a model. One that is trained by gradients gets a row for each precision."""
        if CASES[name].kind.fitting == "gradient":
            cpu_loss = self.first_loss(self.learner(name, "fp32", CPU))
            direct_rate = self.direct_rate(name) if name in direct.LOSSES else None
            return [self.gradient_row(name, precision, cpu_loss, direct_rate) for precision in precisions]
        self.take_peak_mib()
        learner = Learner(self.model(name), self.train[:256], self.held_out[:0], 0, WorkerGroup(self.device))
        row: Row = {"model": name}
        if learner.model.fitting == "direct":
            row["training"] = len(learner.train) / self.seconds_per_call(learner.epoch, warm_up=False)
        row |= self.decoding(name, learner.model)
        row["peak_mib"] = self.take_peak_mib()
        return [row]

    def gradient_row(self, name: str, precision: str, cpu_loss: float, direct_rate: float | None) -> Row:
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
            "ratio": rate / direct_rate if direct_rate else None,
            "busy": min(1.0, kernel_seconds / step_seconds) if kernel_seconds else None,
            "loss_gap": loss_gap,
            **self.decoding(name, learner.model),
            "peak_mib": self.take_peak_mib(),
        }

    def model(self, name: str) -> Any:
        """Build a model, with the same initial weights every time."""
        return CASES[name].build(self.lexicon, self.fields)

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

    @scoring()
    def decoding(self, name: str, model: Any) -> Row:
        """Measure the documents that the model orders in a second, and its agreement with the CPU."""
        all_questions = list(questions(self.held_out, model.reads(model.config)))
        agreement = self.agreement(name, model.eval())

        def order(call: int) -> None:
            for question in all_questions:
                batch = question.batch.to(self.device)
                checked_order(model, batch, model.encode(batch)).cpu()

        return {"decoding": len(self.held_out) / self.seconds_per_call(order)} | agreement

    @scoring()
    def agreement(self, name: str, model: Any) -> Row:
        """Compare the model's scores and orders with those of the same weights on the CPU, unless it is there."""
        if self.device == CPU:
            return {"score_gap": None, "same_orders": None}
        on_cpu = self.model(name).eval()
        on_cpu.load_state_dict({key: weights.cpu() for key, weights in model.state_dict().items()})
        question = next(questions(first_share(self.held_out, COMPARED_SHARE), model.reads(model.config)))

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
    slowest_first = sorted((row for row in rows if row.get("ratio")), key=lambda row: row["ratio"])
    fastest = {row["model"]: row for row in slowest_first}
    misses = []
    for name, row in sorted(fastest.items()):
        ratio, busy = row["ratio"], row["busy"]
        if ratio < RATIO_TARGET:
            misses.append(f"{name} is {ratio:.1f} times as fast as the direct version; the target is {RATIO_TARGET}")
        if busy is not None and busy < BUSY_TARGETS.get(name, 0):
            misses.append(f"{name} keeps the GPU {busy:.0%} busy; the target is {BUSY_TARGETS[name]:.0%}")
    return misses
