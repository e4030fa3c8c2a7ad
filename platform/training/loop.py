"""The one training loop. It yields after each epoch; pruning, logging and checkpoints stay outside."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from time import perf_counter
from typing import Any

from torch import Tensor

from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.training.learner import Learner


@dataclass(frozen=True)
class Epoch:
    number: int  # from 1
    loss: float | None
    score: float  # the objective on held-out documents
    best: float  # that of the epoch whose weights are kept
    best_number: int
    seconds: float


@dataclass
class Loop:
    """Trains one learner, or those of a cross-validation side by side, so that they share one curve."""

    learners: Sequence[Learner]
    metric: str
    epochs: int
    patience: int  # 0: never stop early, and keep the last epoch
    history: list[Epoch] = field(default_factory=list)
    best_weights: list[dict[str, Tensor]] = field(default_factory=list)

    def __iter__(self) -> Iterator[Epoch]:
        while not self.finished:
            start, done = perf_counter(), len(self.history)
            losses = [loss for each in self.learners if (loss := each.epoch(done)) is not None]
            score = Results.join(each.validate(self.metric) for each in self.learners).value(self.metric)
            # A tie goes to the later epoch: on a few documents the score saturates long before the model does.
            if not done or not self.patience or score >= self.history[-1].best:
                best = score, done + 1
                self.best_weights = [each.weights() for each in self.learners]
            else:
                best = self.history[-1].best, self.history[-1].best_number
            loss = sum(losses) / len(losses) if losses else None
            self.history.append(Epoch(done + 1, loss, score, *best, perf_counter() - start))
            yield self.history[-1]

    @property
    def finished(self) -> bool:
        done = len(self.history)
        return done >= self.epochs or (done > 0 and 0 < self.patience <= done - self.history[-1].best_number)

    def state(self) -> dict[str, Any]:
        return {
            "learners": [each.state() for each in self.learners],
            "history": [asdict(each) for each in self.history],
            "best_weights": self.best_weights,
        }

    def restore(self, state: dict[str, Any]) -> None:
        for learner, each in zip(self.learners, state["learners"], strict=True):
            learner.restore(each)
        self.history = [Epoch(**each) for each in state["history"]]
        self.best_weights = state["best_weights"]
