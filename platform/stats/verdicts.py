"""The one rule by which every command turns differences into verdicts.

A verdict is read off the interval that is shown beside it, so the two cannot disagree. The intervals of a family of
comparisons have Bonferroni's correction: the chance that any of them misses, and so of any wrong verdict, is 5%.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from cohlab.platform.stats.intervals import ALPHA, Estimate

OPEN = "cannot tell"
NEGLIGIBLE = "negligible"
OF_METHODS = ("helps", "hurts")  # a change of method, tried on several seeds
OF_SCORES = ("higher", "lower")  # says nothing of the cause, which may be the seed
DIGITS = range(3, 10)  # with which an interval may be shown


@dataclass(frozen=True)
class Finding:
    """A difference with its verdict. `interval` and `p` are corrected for the family."""

    difference: Estimate
    interval: list[float]
    p: float
    verdict: str
    within: float
    alpha: float  # this comparison's share of the family's error rate


def judge(differences: Sequence[Estimate | None], within: float, of_methods: bool = True) -> list[Finding | None]:
    """Return a finding for each difference of a family. One that could not be measured still counts in it."""
    return [
        judge_one(difference, within, len(differences), of_methods) if difference else None
        for difference in differences
    ]


def judge_one(difference: Estimate, within: float, comparisons: int = 1, of_methods: bool = True) -> Finding:
    """Return the finding for one of a family of `comparisons`.

    Only a difference between methods that was measured on several seeds `helps` or `hurts`.
    """
    alpha = ALPHA / comparisons
    interval = difference.interval(alpha)
    words = OF_METHODS if of_methods and difference.seeds > 1 else OF_SCORES
    p = min(1.0, difference.p_value() * comparisons)
    return Finding(difference, interval, p, verdict_of(interval, within, words), within, alpha)


def verdict_of(interval: Sequence[float], within: float, words: tuple[str, str] = OF_METHODS) -> str:
    """Return what an interval shows. A difference that is sure, but surely small, is negligible."""
    low, high = interval
    if -within < low and high < within:
        return NEGLIGIBLE
    if low > 0:
        return words[0]
    if high < 0:
        return words[1]
    return OPEN


def shown_interval(interval: Sequence[float], within: float) -> str:
    """Format the interval of a difference, with more than three digits if rounding would change its verdict."""
    verdict = verdict_of(interval, within)
    for digits in DIGITS:
        if verdict_of([round(end, digits) for end in interval], within) == verdict:
            break
    return f"[{interval[0]:+.{digits}f}, {interval[1]:+.{digits}f}]"


def discoveries(estimates: Sequence[Estimate]) -> dict[int, list[float]]:
    """Return the intervals, by index, of those among many estimates that differ from zero.

    Picking the estimates that stand out would spoil plain intervals. These are widened so that 5% of the picked ones
    miss, on average (Benjamini and Yekutieli's false coverage rate).
    """
    candidates = list(range(len(estimates)))
    while candidates:
        alpha = ALPHA * len(candidates) / len(estimates)
        intervals = {index: estimates[index].interval(alpha) for index in candidates}
        picked = [index for index, interval in intervals.items() if verdict_of(interval, within=0) != OPEN]
        if picked == candidates:
            return intervals
        candidates = picked
    return {}
