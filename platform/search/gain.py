"""What a search was worth: its winner against the model's default, on test, once the choice has been made."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from cohlab.platform.execution.jobs import run_jobs
from cohlab.platform.execution.progress import Progress
from cohlab.platform.execution.resources import Resources
from cohlab.platform.search.search import SearchResult
from cohlab.platform.stats.intervals import ALPHA, Difference
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job

MOST_SEEDS, MOST_DOCUMENTS = 100, 1_000_000  # that are worth naming


@dataclass(frozen=True)
class Gain:
    delta: float  # the winner minus the default
    ci: list[float]
    p: float
    verdict: str
    documents: int
    seeds: int = 0  # none if the winner is the default
    winner: float | None = None  # the means over those seeds
    default: float | None = None
    needs: dict[str, int] | None = None  # the `seeds` and `documents` that would show a difference of this size


def gain(winner: Job, default: Job, seeds: int, resources: Resources, found: SearchResult, progress: Progress) -> Gain:
    if winner.config == default.config:
        return Gain(0.0, [0.0, 0.0], 1.0, "negligible", winner.corpus.manifest["documents"]["test"])
    # On seeds that neither the trials nor the finalists had, since a lucky one is lucky on test too.
    sides = {"winner": winner.seeded(seeds, skipping=seeds), "default": default.seeded(seeds, skipping=seeds)}
    names = {job: name for name, own in sides.items() for job in own}
    for job in names:
        found.retention.hold(job)
    with progress("gain's run") as update:
        for done, outcome in enumerate(run_jobs(list(names), resources, ["test"], holder=found.retention.holder), 1):
            name = f"{names[outcome.job]} seed {outcome.job.seed}"
            found.parent.child(name, outcome.job).log_outcome(outcome, "test")
            if outcome.error:
                raise RunFailed(f"The run {name} failed: {outcome.error}")
            update(done, len(names), name)
    found.retention.settle_all()
    ours, theirs = ([outcomes.results(job, "test").ratio(job.metric) for job in own] for own in sides.values())
    return compared([above for above, _ in ours], [above for above, _ in theirs], ours[0][1])


def compared(winner: Sequence[np.ndarray], default: Sequence[np.ndarray], denominators: np.ndarray) -> Gain:
    """From each seed's numerators of the metric, by document."""
    found = Difference.of(np.subtract(winner, default), denominators)
    verdict = "cannot tell" if found.p >= ALPHA else "helps" if found.delta > 0 else "hurts"
    if np.array_equal(winner, default):
        verdict = "negligible"
    ours, theirs = (fmean(each.sum() / denominators.sum() for each in side) for side in (winner, default))
    needs = _needs(found) if verdict == "cannot tell" else None
    return Gain(found.delta, found.interval, found.p, verdict, found.documents, found.seeds, ours, theirs, needs)


def _needs(found: Difference) -> dict[str, int] | None:
    """Four times in five. Each step adds to whichever of the two narrows the interval more."""
    while found.reach(ALPHA / 2) > abs(found.delta):
        seeds, documents = found.seeds, found.documents
        larger = [found.scaled(seeds + 1 + seeds // 10, documents)] * (seeds < MOST_SEEDS)
        larger += [found.scaled(seeds, documents + 1 + documents // 10)] * (documents < MOST_DOCUMENTS)
        if not larger:
            return None
        found = min(larger, key=lambda each: each.reach(ALPHA / 2))
    return {"seeds": found.seeds, "documents": found.documents}
