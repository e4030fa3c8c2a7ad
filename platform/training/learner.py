"""One model on one set of documents: its gradient steps, its weight average and its held-out score."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import cached_property, partial
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cohlab.models.base import GradientConfig, Model
from cohlab.models.batch import Batch
from cohlab.models.errors import UserError
from cohlab.models.parts import heartbeat
from cohlab.models.parts.devices import seeded, to_device, wide
from cohlab.platform.config.training_settings import Precision
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.tasks import Diverged, answer, questions
from cohlab.platform.training.arithmetic import autocast, products
from cohlab.platform.training.preferences import ComparedTexts
from cohlab.platform.training.prefetch import Example, prefetched
from cohlab.platform.training.workers import WorkerGroup

OPTIMIZERS: dict[str, Any] = {
    "adam": partial(torch.optim.Adam, fused=True),
    "adamw": partial(torch.optim.AdamW, fused=True),
    "adagrad": torch.optim.Adagrad,
    "sgd": torch.optim.SGD,
}
DIRECT_BATCH_SIZE = 256


class Learner:
    """Trains a model that is fitted directly or not at all. Its one epoch does everything."""

    def __init__(
        self, model: Model[Any], train: Documents, held_out: Documents, seed: int, workers: WorkerGroup
    ) -> None:
        self.model = model.to(workers.device)
        self.train = train
        self.seed = seed
        self.workers = workers
        self.reads = model.reads(model.config)
        self._held_out_count = len(held_out)
        self.questions = list(questions(held_out[workers.rank :: workers.count], self.reads))

    def epoch(self, number: int) -> float | None:
        """Train for epoch `number`, counted from 0; returns the mean loss if there is one."""
        if self.model.fitting == "direct":
            device = self.workers.device  # building the model has seeded the host
            with seeded(self.seed, device) if device.type == "cuda" else nullcontext():
                self.model.fit(self._examples)
        return None

    def _examples(self) -> Iterator[tuple[Batch, Tensor]]:
        order = np.random.default_rng(self.seed).permutation(len(self.train))
        for step, indices in enumerate(np.array_split(order, ceil(len(order) / DIRECT_BATCH_SIZE))):
            heartbeat.beat()
            batch, gold = for_training(self.train[indices], self.reads, self.seed, step)
            yield batch.to(self.workers.device), to_device(gold, self.workers.device)

    def _on_device(self, example: Example) -> Example:
        batch, *targets = example
        return batch.to(self.workers.device), *(to_device(target, self.workers.device) for target in targets)

    @contextmanager
    def scored_weights(self) -> Iterator[None]:
        """Within the block the model holds the weights that are scored and kept."""
        yield

    def validate(self, metric: str) -> Results:
        """Score the held-out documents. Each worker takes a share, and all get the whole result."""
        with self.scored_weights():
            answers = [answer(self.model, question, self.workers.device, [metric]) for question in self.questions]
        results = Results.join(self.workers.gather(Results.join(answers)))
        assert len(results) == self._held_out_count, "every held-out document must be scored once"
        return results

    def weights(self) -> dict[str, Tensor]:
        """Return a copy of the scored weights, on the CPU."""
        with self.scored_weights():
            return {name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()}

    def state(self) -> dict[str, Any]:
        """Return what a checkpoint must hold."""
        return {"model": self.model.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from what `state` returned."""
        self.model.load_state_dict(state["model"])


def _by_step_size(model: Model[Any]) -> dict[float, list[Tensor]]:
    """Group the trainable parameters by their learning rate, which a model can set for a prefix of their names."""
    groups: dict[float, list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            declared = (size for prefix, size in model.step_sizes().items() if name.startswith(prefix))
            step_size = next(declared, model.config.learning_rate)
            groups.setdefault(step_size, []).append(parameter)
    return groups


class GradientLearner(Learner):
    """Trains a model by gradient steps.

    All randomness is a function of the seed and the step, so a training that is restored repeats an unbroken one.
    """

    def __init__(
        self,
        model: Model[Any],
        train: Documents,
        held_out: Documents,
        seed: int,
        workers: WorkerGroup,
        precision: Precision = "fp32",
    ) -> None:
        super().__init__(model, train, held_out, seed, workers)
        self.precision = precision
        self.config: GradientConfig = model.config
        if not train.are_judged:
            self.model.before_training(self._examples)
        self.network = workers.wrap(self.model)
        self.parameters: list[Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.average = [parameter.detach().clone() for parameter in self.parameters]
        self.groups = _by_step_size(model)
        options: dict[str, Any] = {"lr": self.config.learning_rate, "weight_decay": self.config.weight_decay}
        if self.config.optimizer == "sgd" and workers.device.type == "cuda":
            options["fused"] = True
        parameter_groups = [{"params": group} for group in self.groups.values()]
        self.optimizer = OPTIMIZERS[self.config.optimizer](parameter_groups, **options)
        if workers.device.type != "cuda":
            # This check makes a CUDA context on any GPU in sight, and a driver cannot hide those of its caller.
            self.optimizer._accelerator_graph_capture_health_check = lambda: None
        self.units_per_pass, self.units_per_step = self._count_units()
        self.steps_per_pass = ceil(self.units_per_pass / self.units_per_step)
        self.steps_per_epoch = min(self.steps_per_pass, self.config.epoch_steps)
        self._shuffle: tuple[int, Any] = (-1, [])  # the latest pass over train: its number, and its units in order

    def _count_units(self) -> tuple[int, int]:
        """Return the units of a pass, and of a step. A unit is what no worker shares with another: here a document."""
        return len(self.train), self.config.batch_size

    def _shuffled_units(self, random: np.random.Generator) -> Any:
        return random.permutation(len(self.train))

    def _example_of(self, units: Any, step: int) -> Example:
        return for_training(self.train[units], self.reads, self.seed, step)

    def epoch(self, number: int) -> float:
        """Train for epoch `number`, counted from 0, and return the mean loss."""
        self.model.train()
        seed = int(np.random.SeedSequence([self.seed, number, self.workers.rank]).generate_state(1)[0])
        steps = range(number * self.steps_per_epoch, (number + 1) * self.steps_per_epoch)
        with seeded(seed, self.workers.device):
            loss = float(self.workers.sum(self.take_steps(steps).mean()))
        if not np.isfinite(loss):
            raise Diverged(f"the training loss was {loss} in epoch {number + 1}")
        return loss

    def take_steps(self, steps: range) -> Tensor:
        """Take these steps, and return their losses. Nothing here waits for a GPU."""
        with closing(prefetched(self.example, steps, self.workers.device)) as examples:
            return torch.stack([self.step(step, example) for step, example in zip(steps, examples, strict=True)])

    def step(self, step: int, example: Example | None = None) -> Tensor:
        """Take one step of the optimizer, update the weight average, and return this worker's share of the loss."""
        heartbeat.beat()
        loss = self.backward(step, example)
        pace = self.model.pace((step + 0.5) / (self.steps_per_epoch * self.config.epochs))
        for group, size in zip(self.optimizer.param_groups, self.groups, strict=True):
            group["lr"] = size * pace
        self.optimizer.step()
        decay = min(self.config.averaging, step / (step + 9))  # forgets the first weights quickly
        with torch.no_grad():
            torch._foreach_lerp_(self.average, self.parameters, 1 - decay)
        return loss

    def backward(self, step: int, example: Example | None = None) -> Tensor:
        """Set the gradients of the global batch's mean loss; returns this worker's share of that loss."""
        # A worker with no document takes part with a weight of zero, or the others would wait for it.
        left_in_pass = self.units_per_pass - step % self.steps_per_pass * self.units_per_step
        weight = 1.0 if self.workers.rank < min(left_in_pass, self.units_per_step) else 0.0
        with products(self.workers.device, self.precision):
            with autocast(self.workers.device, self.precision):
                total, count = self.network(*self._on_device(example or self.example(step)))
            loss = weight * wide(total) / self.workers.sum(weight * count).clamp(min=1e-9)
            self.optimizer.zero_grad()
            (loss * self.workers.count).backward()  # DDP averages the workers' gradients, in buckets
        return loss.detach()

    def example(self, step: int) -> Example:
        """Return this worker's batch of a step, on the host."""
        units = self._global_batch(step)
        share = units[self.workers.rank :: self.workers.count]
        return self._example_of(share if len(share) else units[:1], step)

    def _global_batch(self, step: int) -> Any:
        """Return the units that all workers together take in a step."""
        pass_number, step_in_pass = divmod(step, self.steps_per_pass)
        shuffled_for, order = self._shuffle
        if shuffled_for != pass_number:
            order = self._shuffled_units(np.random.default_rng([self.seed, pass_number]))
            self._shuffle = pass_number, order
        start = step_in_pass * self.units_per_step
        return order[start : start + self.units_per_step]

    @contextmanager
    def scored_weights(self) -> Iterator[None]:
        """Within the block the model holds the running average of its weights."""
        self._swap_with_average()
        try:
            yield
        finally:
            self._swap_with_average()

    @torch.no_grad()
    def _swap_with_average(self) -> None:
        for average, parameter in zip(self.average, self.parameters, strict=True):
            current = parameter.clone()
            parameter.copy_(average)
            average.copy_(current)

    def state(self) -> dict[str, Any]:
        """Return what a checkpoint must hold, with the optimizer's state and the weight average."""
        return super().state() | {"optimizer": self.optimizer.state_dict(), "average": self.average}

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from what `state` returned."""
        super().restore(state)
        self.optimizer.load_state_dict(state["optimizer"])
        self.average = [average.to(self.workers.device) for average in state["average"]]


class PreferenceLearner(GradientLearner):
    """Trains a model on judged texts, to score higher those that people preferred. Its unit is a list of texts."""

    @cached_property
    def _texts(self) -> ComparedTexts:
        return ComparedTexts(self.train)

    def _count_units(self) -> tuple[int, int]:
        list_count = len(self._texts.lists(np.random.default_rng(0)))
        if not list_count:
            raise UserError(
                "No two training texts that can be compared have different ratings, so nothing can be learnt."
            )
        return list_count, max(1, self.config.batch_size // self._texts.list_size)

    def _shuffled_units(self, random: np.random.Generator) -> Any:
        return self._texts.lists(random)

    def _example_of(self, units: Any, step: int) -> Example:
        batch, given = for_training(self.train[np.concatenate(units)], self.reads, self.seed, step)
        return batch, given, self._texts.pairs(units)


def gradient_learner(
    model: Model[Any], train: Documents, held_out: Documents, seed: int, workers: WorkerGroup, precision: Precision
) -> GradientLearner:
    """Return the learner for these training documents: from their true order, or from what people said of them."""
    if not train.are_judged:
        return GradientLearner(model, train, held_out, seed, workers, precision)
    if model.judges_only_order:
        train = train[train.sizes > 1]
    return PreferenceLearner(model, train, held_out, seed, workers, precision)
