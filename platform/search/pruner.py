"""Decide how each trial ends, in a way that does not depend on which trial reports first.

A trial's score at an epoch is compared with the scores, at that epoch, of the trials with lower numbers. If one of
those has yet to get there, and could tip the balance, the trial trains on and is judged later. It is then pruned at
that same epoch, even if its training has finished. So no core waits, and the outcome is that of one trial at a time.

The rules are those of Optuna's median and successive halving pruners. Its own classes read whichever trials happen to
have reported, and cannot put off a decision.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from statistics import median
from typing import NamedTuple

from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.search.trial_record import State, TrialRecord

UNPRUNED_TRIALS = 2  # the median rule needs this many scores to compare with
REDUCTION = 3  # successive halving lets one trial in this many pass a rung; the next rung is this many times later


class Ending(NamedTuple):
    """How a trial ends, and why if it is not complete."""

    state: State
    reason: str | None = None


class Report(NamedTuple):
    """A trial's best score up to an epoch."""

    epoch: int
    score: float
    can_prune: bool  # not the default trial, nor at a training's last epoch


@dataclass
class _OpenTrial:
    unjudged: deque[Report] = field(default_factory=deque)
    job_ending: Ending | None = None  # it becomes the trial's if every epoch passes
    ending: Ending | None = None


class Pruner:
    """Judges the epochs of a study's open trials, and adds each to its trial's curve once it is judged."""

    def __init__(self, settings: SearchSettings, trials: Iterable[TrialRecord]) -> None:
        # With a cost, a cheap trial scores less than the others, and may yet be what is sought.
        self._rule = "none" if settings.cost else settings.pruner
        self._grace = settings.grace
        self._open: dict[TrialRecord, _OpenTrial] = {}  # in the order of their numbers
        self._rival_scores: dict[int, dict[int, float]] = defaultdict(dict)  # by epoch, then by trial number
        for trial in trials:
            if trial.state == "open":
                self.add(trial)
                continue
            pruned_at = max(trial.curve, default=None) if trial.state == "pruned" else None
            for epoch, score in trial.curve.items():
                self._note_score(trial, epoch, score, was_pruned=epoch == pruned_at)

    def add(self, trial: TrialRecord) -> None:
        """Expect the epochs of a trial. Its number must be the highest so far."""
        trial.curve = {}  # one that was left open reports its stored epochs again
        self._open[trial] = _OpenTrial()

    def report(self, trial: TrialRecord, reports: Sequence[Report], job_ending: Ending | None = None) -> None:
        """Take a trial's new epochs, and how its job ended if it has. Then judge all that can now be judged."""
        self._open[trial].unjudged += reports
        self._open[trial].job_ending = job_ending
        self._judge_all()

    def cut_short(self, trial: TrialRecord, reason: str) -> None:
        """Prune a trial at its latest epoch, whatever its scores."""
        open_trial = self._open[trial]
        trial.curve |= {report.epoch: report.score for report in open_trial.unjudged}
        open_trial.ending = Ending("pruned", reason)
        self._judge_all()

    def ending(self, trial: TrialRecord) -> Ending | None:
        """Return how an open trial ends, or None if that is not yet decided."""
        return self._open[trial].ending

    def remove(self, trial: TrialRecord) -> None:
        """Forget a trial that has ended. Its scores still count."""
        del self._open[trial]

    def _judge_all(self) -> None:
        undecided: list[TrialRecord] = []
        for trial, open_trial in self._open.items():
            open_trial.ending = open_trial.ending or self._judge(trial, open_trial, undecided)
            if not open_trial.ending:
                undecided.append(trial)

    def _judge(self, trial: TrialRecord, open_trial: _OpenTrial, undecided: Sequence[TrialRecord]) -> Ending | None:
        """Judge a trial's epochs in order, as far as the `undecided` earlier trials allow, and return any ending."""
        while open_trial.unjudged:
            epoch, score, can_prune = open_trial.unjudged[0]
            is_behind = False
            if can_prune and self._prunes_at(epoch):
                rivals = [rival for number, rival in self._rival_scores[epoch].items() if number < trial.number]
                unknown_count = sum(epoch not in earlier.curve for earlier in undecided)
                is_behind = self._is_behind(score, rivals + [-inf] * unknown_count)
                if is_behind != self._is_behind(score, rivals + [inf] * unknown_count):
                    return None
            open_trial.unjudged.popleft()
            trial.curve[epoch] = score
            self._note_score(trial, epoch, score, was_pruned=is_behind)
            if is_behind:
                return Ending("pruned", f"behind earlier trials after epoch {epoch}")
        return open_trial.job_ending

    def _note_score(self, trial: TrialRecord, epoch: int, score: float, was_pruned: bool) -> None:
        """Keep a score for later trials to be compared with. The median is that of the trials that passed the epoch."""
        if self._prunes_at(epoch) and (self._rule == "asha" or not was_pruned):
            self._rival_scores[epoch][trial.number] = score

    def _prunes_at(self, epoch: int) -> bool:
        if self._rule == "asha":
            rung = self._grace
            while rung < epoch:
                rung *= REDUCTION
            return rung == epoch
        return self._rule == "median" and epoch >= self._grace

    def _is_behind(self, score: float, rivals: list[float]) -> bool:
        if self._rule == "asha":
            places = max(1, (len(rivals) + 1) // REDUCTION)
            return sum(rival > score for rival in rivals) >= places
        return len(rivals) >= UNPRUNED_TRIALS and score < median(rivals)
