"""When an experiment that adds seeds looks at its results, and how much of the error rate each look may use.

The shares of all looks add up to one, so by Bonferroni's inequality no rule for stopping can raise the error rate.
They do not depend on where the experiment is to end, so it can be taken further later on.
"""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise

FIRST_LOOK = 3  # seeds
HALF_SPENT = 7  # seeds, by which half of the error rate is used
# The documents are the same at every look, so their error is made only once. Half, rather than all, because
# the seeds' noise gives an error that is near the boundary a new chance to cross it each time.
DOCUMENTS_SHARE = 0.5


def looks() -> Iterator[int]:
    """Yield the numbers of seeds: 3, 4, 5, 6, 8, 10, 12, 15, 19, 24, 30 and so on, a quarter more each time."""
    seeds = FIRST_LOOK
    while True:
        yield seeds
        seeds += round(seeds / 4)


def next_look(seeds: int) -> int:
    """Return the number of seeds at the first look after this many."""
    return next(look for look in looks() if look > seeds)


def _spent(seeds: int) -> float:
    """Return the share of the error rate that all looks up to this one use: the alpha-spending function."""
    return 1 - 1 / (1 + ((seeds - FIRST_LOOK + 1) / (HALF_SPENT - FIRST_LOOK + 1)) ** 2)


@cache
def error_shares(seeds: int) -> tuple[float, float]:
    """Return this look's shares of the error rate: for the noise of seeds, and for that of documents.

    A stop between two looks counts as the later one, taken early.
    """
    if seeds <= FIRST_LOOK:
        return _spent(FIRST_LOOK), DOCUMENTS_SHARE
    before, now = next(pair for pair in pairwise(looks()) if pair[1] >= seeds)
    return _spent(now) - _spent(before), DOCUMENTS_SHARE
