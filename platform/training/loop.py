"""The one training loop. It yields after each epoch; pruning, logging and checkpoints stay outside."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from time import perf_counter
from typing import Any, TypedDict

from torch import Tensor

from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.training.learner import Learner


@dataclass(frozen=True)
class Epoch:
    number: int  # from 1
    loss: float | None
    score: float  # the objective on held-out documents
    best: float  # that of the epoch whose weights are kept
    best_number: int  # 0 if no epoch has beaten the weights that a fine-tuning started from
    seconds: float


class Pick(TypedDict):
    """The best epoch so far, in the opinion of some held-out documents."""

    score: float
    number: int
    weights: list[dict[str, Tensor]]  # of each learner


@dataclass
class Loop:
    """Trains one learner, or those of a cross-validation side by side, so that they share one curve.

    It keeps the epoch that is best on `all` held-out documents, and those best on the `even` and on the `odd`
    ones. A score of the first is flattered by its choice; each of the others has a fair one on the other half.
    """

    learners: Sequence[Learner]
    metric: str
    epochs: int
    patience: int  # 0: never stop early, and keep the last epoch
    starts_trained: bool = False  # the first weights are a trained model's, so they compete as epoch 0
    history: list[Epoch] = field(default_factory=list)
    picks: dict[str, Pick] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Epoch]:
        if self.starts_trained and self.patience and not self.history:
            self._pick(self._validate(), 0)
        while not self.finished:
            start, done = perf_counter(), len(self.history)
            losses = [loss for each in self.learners if (loss := each.epoch(done)) is not None]
            results = self._validate()
            self._pick(results, done + 1)
            loss, best = sum(losses) / len(losses) if losses else None, self.picks["all"]
            seconds = perf_counter() - start
            self.history.append(
                Epoch(done + 1, loss, results.value(self.metric), best["score"], best["number"], seconds)
            )
            yield self.history[-1]

    def _validate(self) -> Results:
        return Results.join(learner.validate(self.metric) for learner in self.learners)

    def _pick(self, results: Results, number: int) -> None:
        odd, weights = results.column("half") == 1, None
        for name, judges in (("all", results), ("even", results.where(~odd)), ("odd", results.where(odd))):
            score = judges.value(self.metric) if len(judges) else 0.0
            # A tie goes to the later epoch: on a few documents the score saturates long before the model does.
            if name not in self.picks or not self.patience or score >= self.picks[name]["score"]:
                weights = weights or [each.weights() for each in self.learners]
                self.picks[name] = Pick(score=score, number=number, weights=weights)

    @property
    def finished(self) -> bool:
        done = len(self.history)
        return done >= self.epochs or (done > 0 and 0 < self.patience <= done - self.history[-1].best_number)

    def state(self) -> dict[str, Any]:
        learners = [each.state() for each in self.learners]
        return {"learners": learners, "history": [asdict(each) for each in self.history], "picks": self.picks}

    def restore(self, state: dict[str, Any]) -> None:
        for learner, each in zip(self.learners, state["learners"], strict=True):
            learner.restore(each)
        self.history, self.picks = [Epoch(**each) for each in state["history"]], state["picks"]
