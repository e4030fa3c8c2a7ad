"""What an experiment can detect, and what it would take to settle a comparison that is still open."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil, isfinite, log2

from cohlab.platform.stats.intervals import ALPHA, Estimate, Side
from cohlab.platform.stats.looks import next_look
from cohlab.platform.stats.verdicts import OPEN, Finding

POWER = 0.8
MAX_SEEDS = 10_000  # a forecast goes no further
MAX_DOCUMENTS = 10**8
# The documents' error may use this share of the distance to a verdict. Nearer to 1, the seeds needed have no bound.
MAX_DOCUMENTS_SHARE = 0.85
MIN_CHANCE = 0.1  # seeds are given up once the chance that they move the difference far enough is below this


def minimum_detectable_effect(difference: Estimate, alpha: float) -> float | None:
    """Return the smallest true difference that is found with 80% power; None if one document or group is all."""
    effect = max(_distance_needed(difference, alpha, -1), _distance_needed(difference, alpha, 1))
    return effect if isfinite(effect) else None


def is_limited_by_documents(finding: Finding) -> bool:
    """Return whether a comparison is open, and no number of seeds is likely to settle it."""
    if finding.verdict != OPEN:
        return False
    difference = finding.difference
    size = abs(difference.value)
    drift = replace(difference, document_variance=0.0).sampling_error(MIN_CHANCE)
    at_best = _with_endless_seeds(difference)
    tail = finding.alpha / 2
    towards_zero, away_from_zero = _sides(difference)
    may_show_effect = at_best.margin(tail, towards_zero) < size + drift
    may_be_negligible = at_best.margin(tail, away_from_zero) < finding.within - max(0.0, size - drift)
    return not (may_show_effect or may_be_negligible)


def sample_size_needed(finding: Finding) -> dict[str, int] | None:
    """Return the seeds and documents in all that would settle an open comparison with 80% power.

    The estimates are taken as exact. Documents are added only as far as seeds cannot do the work.
    """
    if finding.verdict != OPEN:
        return None
    difference = finding.difference
    for documents in _document_counts(difference):
        same_seeds = difference.resized(difference.seeds, documents)
        if documents > difference.documents and _would_settle(same_seeds, finding):
            return {"seeds": difference.seeds, "documents": documents}
        if difference.seeds > 1 and _would_settle(_with_endless_seeds(same_seeds), finding, MAX_DOCUMENTS_SHARE):
            for seeds in _seed_counts(difference):
                if _would_settle(difference.resized(seeds, documents), finding):
                    return {"seeds": seeds, "documents": documents}
            return None
    return None


def seeds_for_significance(comparisons: int) -> int:
    """Return the fewest seeds whose signs alone, all agreeing, would be significant."""
    return ceil(log2(2 * comparisons / ALPHA))


def _distance_needed(difference: Estimate, alpha: float, side: Side) -> float:
    """Return how far from the truth a value on this side must be for 80% of intervals to exclude it."""
    return difference.margin(alpha / 2, side) + difference.sampling_error(1 - POWER)


def _would_settle(planned: Estimate, finding: Finding, share: float = 1) -> bool:
    """Return whether `planned` reaches either verdict with 80% power, within this `share` of the distance to it."""
    size = abs(planned.value)
    towards_zero, away_from_zero = _sides(planned)
    if _distance_needed(planned, finding.alpha, towards_zero) < share * size:
        return True
    return _distance_needed(planned, finding.alpha, away_from_zero) < share * (finding.within - size)


def _sides(difference: Estimate) -> tuple[Side, Side]:
    """Return the side that faces zero, and the other."""
    return (-1, 1) if difference.value > 0 else (1, -1)


def _with_endless_seeds(difference: Estimate) -> Estimate:
    return replace(difference, seed_variance=0.0)


def _document_counts(difference: Estimate) -> Iterator[int]:
    documents = difference.documents
    while documents <= MAX_DOCUMENTS:
        yield documents
        documents = ceil(documents * 1.1)


def _seed_counts(difference: Estimate) -> Iterator[int]:
    seeds = difference.seeds
    while True:
        seeds = next_look(seeds) if difference.sequential else ceil(seeds * 1.05)
        if seeds > MAX_SEEDS:
            return
        yield seeds
