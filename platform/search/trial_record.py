"""What is known of one trial, and the goal by which trials are ranked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

State = Literal["open", "complete", "pruned", "failed"]
END_STATES: tuple[State, ...] = ("complete", "pruned", "failed")
Params = dict[str, Any]  # a point of the search space: the value of each searched field that applies


def hashable(params: Mapping[str, Any]) -> frozenset[tuple[str, Any]]:
    """Return a point of the search space in a form that a set can hold."""
    return frozenset(params.items())


@dataclass(eq=False)
class TrialRecord:
    """One configuration that a study tries, and its result so far."""

    number: int
    params: Params
    state: State = "open"
    curve: dict[int, float] = field(default_factory=dict)  # the best score so far, by epoch
    metrics: dict[str, float] = field(default_factory=dict)  # of a complete trial
    cost: float | None = None
    reason: str | None = None  # why it was pruned, or failed
    job_key: str | None = None  # as it was when the trial ended; it changes with the model's code and files

    @property
    def name(self) -> str:
        """The name of its MLflow run."""
        return f"trial {self.number}"

    @property
    def pruned_score(self) -> float | None:
        """The best score that it had reached, if it was pruned after an epoch."""
        return self.curve[max(self.curve)] if self.state == "pruned" and self.curve else None


@dataclass(frozen=True)
class Goal:
    """What a search seeks: the highest `metric`, and with a `cost` either the lowest cost or any up to `max_cost`."""

    metric: str
    cost: str | None = None
    max_cost: float | None = None

    @property
    def seeks_front(self) -> bool:
        """Whether the search seeks the best score at every cost, which is the Pareto front."""
        return self.cost is not None and self.max_cost is None

    def score(self, trial: TrialRecord) -> float:
        """Return a complete trial's score."""
        return trial.metrics[self.metric]

    def can_win(self, trial: TrialRecord) -> bool:
        """Return whether the trial is complete and within `max_cost`."""
        if trial.state != "complete":
            return False
        return self.max_cost is None or (trial.cost is not None and trial.cost <= self.max_cost)

    def rank(self, trial: TrialRecord) -> tuple[float, ...]:
        """Return a sort key, lowest for the best trial.

        Ties, which are common on a few documents, go to the lower cost, and then to the higher tau.
        """
        return -self.score(trial), trial.cost or 0, -trial.metrics.get("tau", 0), trial.number

    def ranked(self, trials: Iterable[TrialRecord]) -> list[TrialRecord]:
        """Return the trials that can win, the best first."""
        return sorted(filter(self.can_win, trials), key=self.rank)

    def front(self, trials: Iterable[TrialRecord]) -> list[TrialRecord]:
        """Return the Pareto front, cheapest first: the trials whose score no cheaper trial reaches."""
        front = []
        lowest_cost = float("inf")
        for trial in self.ranked(trials):
            if trial.cost is not None and trial.cost < lowest_cost:
                front.append(trial)
                lowest_cost = trial.cost
        return front[::-1]

    def improves(self, trial: TrialRecord, earlier: Iterable[TrialRecord]) -> bool:
        """Return whether the trial beats all earlier ones; or, if the front is sought, all that cost no more."""
        if not self.can_win(trial):
            return False
        rivals = [rival for rival in earlier if self.can_win(rival)]
        if self.seeks_front:
            rivals = [rival for rival in rivals if (rival.cost or 0) <= (trial.cost or 0)]
        return all(self.score(trial) > self.score(rival) for rival in rivals)
