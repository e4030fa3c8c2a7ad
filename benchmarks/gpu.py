"""Every model on one device: its speed, how busy it keeps a GPU, its memory, and its agreement with the CPU.

It needs this checkout, torch, NumPy and PyArrow, and makes up its own data. docs/gpu.md explains the columns.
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
from cohlab.models.loading.registry import model_names, model_type
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.evaluation.scoring import checked_order, questions
from cohlab.platform.training.learner import GradientLearner, Learner
from cohlab.platform.training.workers import WorkerGroup

CPU = torch.device("cpu")
BUSY_TARGETS, RATIO_TARGET = {"transformer": 0.9, "context": 0.9}, 3
COLUMNS = {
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


def covered(spans: Iterable[tuple[float, float]]) -> float:
    """The length of their union."""
    total, reached = 0.0, float("-inf")
    for start, end in sorted(spans):
        total, reached = total + max(0, end - max(start, reached)), max(end, reached)
    return total


@dataclass(frozen=True)
class Bench:
    device: torch.device
    lexicon: Lexicon
    train: Documents
    held_out: Documents
    seconds: float  # of each timing, at least
    steps: int  # between two readings of the clock
    changes: dict[str, Any]  # to the fields that a model has
    traces: Path | None

    def model(self, name: str) -> Any:
        kind = model_type(name)
        config = kind.config_type(**{k: v for k, v in self.changes.items() if k in kind.config_type.options()})
        base = self.model(named) if (named := kind.builds_on(config)) else None
        torch.manual_seed(0)
        return kind(config, replace(self.lexicon, base=base))

    def timed(self, work: Callable[[int], object], warm_up: bool = True) -> float:
        """Seconds for a call, with all that it leaves to the device."""
        if warm_up:
            work(0)
        self.wait()
        start = perf_counter()
        for calls in count(1):
            work(calls)
            if perf_counter() - start >= self.seconds:
                break
        self.wait()
        return (perf_counter() - start) / calls

    def wait(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize()

    def learner(self, name: str, precision: Any, device: torch.device) -> GradientLearner:
        return GradientLearner(self.model(name), self.train, self.held_out[:0], 0, WorkerGroup(device), precision)

    def step_seconds(self, learner: GradientLearner, steps: int) -> float:
        """Through the training loop, so with building the batches and updating the weights."""
        learner.config = replace(learner.config, epochs=10**6)  # a step size that falls must not pass zero
        learner.model.train()
        return self.timed(lambda call: learner.take_steps(range(call * steps, (call + 1) * steps))) / steps

    def kernel_seconds(self, learner: GradientLearner, label: str) -> float | None:
        """In a step. The profiler slows the host, so the step's own time is taken without it."""
        if self.device.type != "cuda" and not self.traces:
            return None
        kinds = [ProfilerActivity.CUDA] if self.device.type == "cuda" else []
        if self.traces:
            kinds.append(ProfilerActivity.CPU)
        with profile(activities=kinds) as found:
            learner.take_steps(range(self.steps))
            self.wait()
        if self.traces:
            found.export_chrome_trace(str(self.traces / f"{label}.json"))
        ran = [each for each in found.events() if each.device_type.name == "CUDA" and not each.is_user_annotation]
        return covered((each.time_range.start, each.time_range.end) for each in ran) / 1e6 / self.steps or None

    def first_loss(self, learner: GradientLearner) -> float:
        """Without dropout, which each device draws in its own way."""
        learner.model.train()
        for each in learner.model.modules():
            if isinstance(each, torch.nn.Dropout):
                each.eval()
        return float(learner.backward(0))

    @torch.no_grad()
    def decoding(self, name: str, model: Any) -> Row:
        """Measure the documents that the model orders in a second, and its agreement with the CPU."""
        asked = list(questions(self.held_out, model.reads(model.config)))
        agreement = self.agreement(name, model.eval())

        def order(call: int) -> None:
            for question in asked:
                batch = question.batch.to(self.device)
                checked_order(model, batch, model.encode(batch)).cpu()

        return {"decoding": len(self.held_out) / self.timed(order)} | agreement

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

    def peak_mib(self) -> float | None:
        """Since the last call."""
        if self.device.type != "cuda":
            return None
        peak = torch.cuda.max_memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        return peak / 2**20

    def direct_rate(self, name: str) -> float:
        """In the same loop, in fp32."""
        learner, one = self.learner(name, "fp32", self.device), torch.ones((), device=self.device)
        network: Any = lambda batch, gold: Loss(direct.LOSSES[name](learner.model, batch, gold), one)  # noqa: E731
        learner.network = network
        return learner.config.batch_size / self.step_seconds(learner, max(1, self.steps // 10))

    def by_gradients(self, name: str, precision: str, exact: float, baseline: float) -> Row:
        self.peak_mib()
        learner = self.learner(name, precision, self.device)
        is_reference = self.device == CPU and precision == "fp32"
        gap = None if is_reference else abs(self.first_loss(learner) / exact - 1)
        seconds = self.step_seconds(learner, self.steps)
        rate, kernels = learner.config.batch_size / seconds, self.kernel_seconds(learner, f"{name}-{precision}")
        row = {"model": name, "precision": precision, "training": rate, "direct": baseline, "ratio": rate / baseline}
        row |= {"busy": kernels and min(1.0, kernels / seconds), "loss_gap": gap} | self.decoding(name, learner.model)
        return row | {"peak_mib": self.peak_mib()}

    def rows(self, name: str, precisions: list[str]) -> list[Row]:
        if model_type(name).fitting == "gradient":
            exact, baseline = self.first_loss(self.learner(name, "fp32", CPU)), self.direct_rate(name)
            return [self.by_gradients(name, each, exact, baseline) for each in precisions]
        self.peak_mib()
        learner = Learner(self.model(name), self.train[:256], self.held_out[:0], 0, WorkerGroup(self.device))
        row: Row = {"model": name}
        if learner.model.fitting == "direct":
            row["training"] = len(learner.train) / self.timed(learner.epoch, warm_up=False)
        return [row | self.decoding(name, learner.model) | {"peak_mib": self.peak_mib()}]


def missed(rows: list[Row]) -> list[str]:
    """By each model's faster precision."""
    fastest = {
        row["model"]: row for row in sorted((each for each in rows if "ratio" in each), key=lambda r: r["ratio"])
    }
    found = []
    for name, row in sorted(fastest.items()):
        if row["ratio"] < RATIO_TARGET:
            found.append(
                f"{name} is {row['ratio']:.1f} times as fast as the direct version; the target is {RATIO_TARGET}"
            )
        if row["busy"] is not None and row["busy"] < BUSY_TARGETS.get(name, 0):
            found.append(f"{name} keeps the GPU {row['busy']:.0%} busy; the target is {BUSY_TARGETS[name]:.0%}")
    return found


def line(cells: Iterable[str]) -> str:
    return " ".join(f"{each:>11}" for each in cells)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--models", nargs="+", default=model_names(), choices=model_names(), metavar="MODEL")
    parser.add_argument("--small", action="store_true", help="tiny models and data, to check that it runs")
    parser.add_argument("--seconds", type=float, default=2, help="of each timing")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.add_argument("--traces", type=Path, help="a folder for the profiler's traces, which Perfetto opens")
    given = parser.parse_args(words)
    if given.device == "cuda" and not torch.cuda.is_available():
        parser.error(f"torch {torch.__version__} can use no GPU here. --device cpu measures the CPU.")
    if given.traces:
        given.traces.mkdir(parents=True, exist_ok=True)
    device, cuda = torch.device(given.device), given.device == "cuda"
    lexicon = made_up.lexicon(*((200, 8) if given.small else (30_000, 100)))
    train, held_out = (8, 4) if given.small else (2048, 512)
    documents = made_up.documents(train + held_out, lexicon, 6 if given.small else 26)
    small = {"batch_size": 2, "unigrams": 50, "bigrams": 20, "trigrams": 10, "states": 3, "content_states": 3}
    effort = (0.0, 1, small) if given.small else (given.seconds, 20 if cuda else 2, {})
    bench = Bench(device, lexicon, documents[:train], documents[train:], *effort, given.traces)
    precisions = ["fp32", "bf16"] if not cuda or torch.cuda.is_bf16_supported() else ["fp32"]

    machine = f"{torch.cuda.get_device_name() if cuda else 'CPU'}, torch {torch.__version__}"
    print(f"{machine}. Rates are documents a second.\n{line(COLUMNS)}")
    rows, left_out = [], {}
    for name in given.models:
        try:
            found = bench.rows(name, precisions)
        except ModuleNotFoundError as error:  # of a model that computes on the host
            left_out[name] = f"needs {error.name}"
            print(line([name, left_out[name]]))
            continue
        for row in found:
            print(line("-" if row.get(k) is None else format(row[k], form) for k, form in COLUMNS.items()), flush=True)
        rows += found
    misses = missed(rows) if cuda and not given.small else None
    print("The targets are for a GPU, at full size." if misses is None else "\n".join(misses) or "No target is missed.")
    if given.json:
        given.json.write_text(json.dumps({"device": machine, "rows": rows, "left_out": left_out, "missed": misses}))


if __name__ == "__main__":
    main()
