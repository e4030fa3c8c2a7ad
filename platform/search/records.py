"""What is known of a trial, and how a search's trials rank."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

State = Literal["open", "complete", "pruned", "failed"]
ENDINGS: tuple[State, ...] = ("complete", "pruned", "failed")


@dataclass(eq=False)
class TrialRecord:
    number: int
    params: dict[str, Any]  # its point in the space
    state: State = "open"
    curve: dict[int, float] = field(default_factory=dict)  # the best score so far, by epoch
    metrics: dict[str, float] = field(default_factory=dict)  # of a complete trial
    cost: float | None = None
    reason: str | None = None  # why it is not complete
    job_key: str | None = None  # as it was when the trial ended; it changes with the model's code and files


@dataclass(frozen=True)
class Goal:
    """The highest `metric`; with a `cost`, also the lowest of that, or any up to `max_cost`."""

    metric: str
    cost: str | None = None
    max_cost: float | None = None

    def score(self, trial: TrialRecord) -> float:
        return trial.metrics[self.metric]

    def admits(self, trial: TrialRecord) -> bool:
        """Whether it can win."""
        if trial.state != "complete" or self.max_cost is None:
            return trial.state == "complete"
        return trial.cost is not None and trial.cost <= self.max_cost

    def rank(self, trial: TrialRecord) -> tuple[float, ...]:
        """Lower is better. Ties, common on a few documents, go to the lower cost, and then to the higher tau."""
        return -self.score(trial), trial.cost or 0, -trial.metrics["tau"], trial.number

    def ranked(self, trials: Iterable[TrialRecord]) -> list[TrialRecord]:
        return sorted(filter(self.admits, trials), key=self.rank)

    def front(self, trials: Iterable[TrialRecord]) -> list[TrialRecord]:
        """Those that no cheaper trial equals, cheapest first."""
        found: list[TrialRecord] = []
        for each in self.ranked(trials):
            if each.cost is not None and (not found or each.cost < (found[-1].cost or 0)):
                found.append(each)
        return found[::-1]

    def improves(self, trial: TrialRecord, earlier: Iterable[TrialRecord]) -> bool:
        """Whether it beats them all; when the whole front is sought, all that cost no more."""
        if not self.admits(trial):
            return False
        rivals = filter(self.admits, earlier)
        if self.cost and self.max_cost is None:
            rivals = filter(lambda each: (each.cost or 0) <= (trial.cost or 0), rivals)
        return all(self.score(trial) > self.score(each) for each in rivals)
