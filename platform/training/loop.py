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
    """What one epoch of training gave."""

    number: int  # from 1
    loss: float | None
    score: float  # the objective on held-out documents
    best: float  # that of the epoch whose weights are kept
    best_number: int  # 0 if no epoch has beaten the weights that a fine-tuning started from
    seconds: float
    cores: int | None = None  # that the job had in these seconds; None if that was not recorded
    gpus: float | None = None

    def is_last(self, epochs: int, patience: int) -> bool:
        """Return whether a training of at most `epochs` ends here. With a `patience` of 0 it never stops early."""
        return self.number >= epochs or 0 < patience <= self.number - self.best_number


class Pick(TypedDict):
    """The best epoch so far, by the score on a set of held-out documents."""

    score: float
    number: int
    weights: list[dict[str, Tensor]]  # of each learner


@dataclass
class Loop:
    """Trains one learner, or those of a cross-validation side by side, so that they share one curve.

    It keeps the epoch that is best on `all` held-out documents, and those best on the `even` and on the `odd`
    ones. The first one's score is biased upward by that choice; the others are scored fairly on the other half.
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
            self.history.append(self._train_epoch())
            yield self.history[-1]

    def _train_epoch(self) -> Epoch:
        start = perf_counter()
        number = len(self.history) + 1
        losses = [learner.epoch(number - 1) for learner in self.learners]
        known_losses = [loss for loss in losses if loss is not None]
        results = self._validate()
        self._pick(results, number)
        seconds = perf_counter() - start
        workers = self.learners[0].workers
        return Epoch(
            number=number,
            loss=sum(known_losses) / len(known_losses) if known_losses else None,
            score=results.value(self.metric),
            best=self.picks["all"]["score"],
            best_number=self.picks["all"]["number"],
            seconds=seconds,
            cores=workers.cores,
            gpus=workers.gpus,
        )

    def _validate(self) -> Results:
        return Results.of_several_models([learner.validate(self.metric) for learner in self.learners])

    def _pick(self, results: Results, number: int) -> None:
        """Keep the present weights for each set of documents on which they are the best so far."""
        is_odd = results.column("half") == 1
        weights = None  # copied at most once
        for name, subset in (("all", results), ("even", results.where(~is_odd)), ("odd", results.where(is_odd))):
            score = subset.value(self.metric) if len(subset) else 0.0
            # A tie goes to the later epoch: on a few documents the score saturates long before the model does.
            if name not in self.picks or not self.patience or score >= self.picks[name]["score"]:
                weights = weights or [learner.weights() for learner in self.learners]
                self.picks[name] = Pick(score=score, number=number, weights=weights)

    @property
    def finished(self) -> bool:
        """Whether all epochs are done, or early stopping has ended the training."""
        if not self.history:
            return self.epochs == 0
        return self.history[-1].is_last(self.epochs, self.patience)

    def state(self) -> dict[str, Any]:
        """Return the content of a checkpoint."""
        learners = [learner.state() for learner in self.learners]
        return {"learners": learners, "history": [asdict(epoch) for epoch in self.history], "picks": self.picks}

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint."""
        for learner, learner_state in zip(self.learners, state["learners"], strict=True):
            learner.restore(learner_state)
        self.history = [Epoch(**epoch) for epoch in state["history"]]
        self.picks = state["picks"]
