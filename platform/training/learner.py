"""One model on one set of documents: its gradient steps, its weight average and its held-out score."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cohlab.models.base import GradientConfig, Model
from cohlab.models.batch import Batch
from cohlab.models.parts.devices import to_device, wide
from cohlab.platform.config.training_settings import Precision
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.scoring import Diverged, answer, questions
from cohlab.platform.training.arithmetic import autocast, tensor_float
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
    """A model that is fitted directly or not at all: its one epoch does everything."""

    def __init__(
        self, model: Model[Any], train: Documents, held_out: Documents, seed: int, workers: WorkerGroup
    ) -> None:
        self.model, self.train, self.seed, self.workers = model.to(workers.device), train, seed, workers
        self.reads = model.reads(model.config)
        self.held_out = len(held_out)
        self.questions = list(questions(held_out[workers.rank :: workers.count], self.reads))

    def epoch(self, number: int) -> float | None:
        """Train for epoch `number`, counted from 0; returns the mean loss if there is one."""
        if self.model.fitting == "direct":
            self.model.fit(self._examples)
        return None

    def _examples(self) -> Iterator[tuple[Batch, Tensor]]:
        order = np.random.default_rng(self.seed).permutation(len(self.train))
        for step, indices in enumerate(np.array_split(order, ceil(len(order) / DIRECT_BATCH_SIZE))):
            yield self._sent(for_training(self.train[indices], self.reads, self.seed, step))

    def _sent(self, example: Example) -> Example:
        return example[0].to(self.workers.device), to_device(example[1], self.workers.device)

    @contextmanager
    def scored_weights(self) -> Iterator[None]:
        """Within the block the model holds the weights that are scored and kept."""
        yield

    def validate(self, metric: str) -> Results:
        with self.scored_weights():
            own = Results.join(answer(self.model, each, self.workers.device, [metric]) for each in self.questions)
        results = Results.join(self.workers.gather(own))
        assert len(results) == self.held_out, "every held-out document must be scored once"
        return results

    def weights(self) -> dict[str, Tensor]:
        with self.scored_weights():
            return {name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()}

    def state(self) -> dict[str, Any]:
        return {"model": self.model.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])


def _by_step_size(model: Model[Any]) -> dict[float, list[Tensor]]:
    groups: dict[float, list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            own = (size for prefix, size in model.step_sizes().items() if name.startswith(prefix))
            groups.setdefault(next(own, model.config.learning_rate), []).append(parameter)
    return groups


class GradientLearner(Learner):
    """All randomness is a function of the seed and the step, so a restored run repeats an unbroken one."""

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
        self.network = workers.wrap(self.model)
        self.parameters: list[Tensor] = [each for each in model.parameters() if each.requires_grad]
        self.average = [each.detach().clone() for each in self.parameters]
        self.groups = _by_step_size(model)
        self.optimizer = OPTIMIZERS[self.config.optimizer](
            [{"params": group} for group in self.groups.values()],
            lr=self.config.learning_rate,
            weight_decay=self.config.weight_decay,
            **({"fused": True} if self.config.optimizer == "sgd" and workers.device.type == "cuda" else {}),
        )
        self.steps_per_pass = ceil(len(train) / self.config.batch_size)
        self.steps_per_epoch = min(self.steps_per_pass, self.config.epoch_steps)
        self._pass = (-1, np.arange(0))

    def epoch(self, number: int) -> float:
        self.model.train()
        torch.manual_seed(int(np.random.SeedSequence([self.seed, number, self.workers.rank]).generate_state(1)[0]))
        steps = range(number * self.steps_per_epoch, (number + 1) * self.steps_per_epoch)
        loss = float(self.workers.sum(self.take_steps(steps).mean()))
        if not np.isfinite(loss):
            raise Diverged(f"the training loss was {loss} in epoch {number + 1}")
        return loss

    def take_steps(self, steps: range) -> Tensor:
        """Their losses. Nothing here waits for a GPU."""
        with closing(prefetched(self.example, steps, self.workers.device)) as examples:
            return torch.stack([self.step(*each) for each in zip(steps, examples, strict=True)])

    def step(self, step: int, example: Example | None = None) -> Tensor:
        with tensor_float(self.workers.device):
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
        left = len(self.train) - step % self.steps_per_pass * self.config.batch_size
        weight = float(self.workers.rank < min(left, self.config.batch_size))
        with autocast(self.workers.device, self.precision):
            total, count = self.network(*self._sent(example or self.example(step)))
        loss = weight * wide(total) / self.workers.sum(weight * count).clamp(min=1e-9)
        self.optimizer.zero_grad()
        (loss * self.workers.count).backward()  # DDP averages the workers' gradients, in buckets
        return loss.detach()

    def example(self, step: int) -> Example:
        """This worker's batch, on the host."""
        indices = self._global_batch(step)
        own = indices[self.workers.rank :: self.workers.count]
        return for_training(self.train[own if len(own) else indices[:1]], self.reads, self.seed, step)

    def _global_batch(self, step: int) -> Any:
        number, place = divmod(step, self.steps_per_pass)
        if self._pass[0] != number:
            self._pass = number, np.random.default_rng([self.seed, number]).permutation(len(self.train))
        return self._pass[1][place * self.config.batch_size :][: self.config.batch_size]

    @contextmanager
    def scored_weights(self) -> Iterator[None]:
        self._swap_with_average()
        try:
            yield
        finally:
            self._swap_with_average()

    @torch.no_grad()
    def _swap_with_average(self) -> None:
        for average, parameter in zip(self.average, self.parameters, strict=True):
            held = parameter.clone()
            parameter.copy_(average)
            average.copy_(held)

    def state(self) -> dict[str, Any]:
        return super().state() | {"optimizer": self.optimizer.state_dict(), "average": self.average}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.optimizer.load_state_dict(state["optimizer"])
        self.average = [each.to(self.workers.device) for each in state["average"]]
