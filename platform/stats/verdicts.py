"""What a family of differences shows, and what it would take to settle those that show nothing yet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from math import ceil

from cohlab.platform.stats.intervals import ALPHA, Difference, holm
from cohlab.platform.stats.looks import next_look

OPEN = "cannot tell"
MOST_SEEDS = 10_000  # a forecast goes no further
MOST_DOCUMENTS = 10**8
DOCUMENTS_AT_MOST = 0.85  # of the distance to be covered; nearer to all of it, the seeds needed grow without bound
HOPE = 0.1  # seeds are given up once the chance that they move the difference far enough is below this


@dataclass(frozen=True)
class Judged:
    difference: Difference
    verdict: str
    p: float  # of no difference, corrected for the family
    within: float
    tails: tuple[float, float]  # what Holm's method asks now: to show an effect, and to show a negligible one

    def _has_room(self, trial: Difference, part: float = 1) -> bool:
        """Whether `trial` would reach either verdict four times in five, within this `part` of the distance."""
        distances = abs(trial.delta), self.within - abs(trial.delta)
        return any(trial.reach(tail) < part * each for tail, each in zip(self.tails, distances, strict=True))

    @property
    def limited_by_documents(self) -> bool:
        """No number of seeds is likely to settle it."""
        if self.verdict != OPEN:
            return False
        own = self.difference
        floor = _documents_alone(own)
        drift = replace(own, variances=(own.variances[0], 0.0)).spread(HOPE)
        at_best = abs(own.delta) + drift, self.within - max(0.0, abs(own.delta) - drift)
        return all(floor.margin(tail) >= each for tail, each in zip(self.tails, at_best, strict=True))

    @property
    def needs(self) -> dict[str, int] | None:
        """The seeds and documents in all that would settle an open row, were the estimates exact."""
        if self.verdict != OPEN:
            return None
        own = self.difference
        for documents in takewhile(lambda each: each <= MOST_DOCUMENTS, _growing(own.documents)):
            at_least = own.scaled(own.seeds, documents)
            if self._has_room(at_least) and documents > own.documents:
                return {"seeds": own.seeds, "documents": documents}
            if own.seeds > 1 and self._has_room(_documents_alone(at_least), DOCUMENTS_AT_MOST):
                for seeds in takewhile(lambda each: each <= MOST_SEEDS, _more_seeds(own)):
                    if self._has_room(own.scaled(seeds, documents)):
                        return {"seeds": seeds, "documents": documents}
                return None
        return None


def _documents_alone(difference: Difference) -> Difference:
    """With seeds without end."""
    return replace(difference, variances=(0.0, difference.variances[1]))


def _growing(count: int) -> Iterator[int]:
    while True:
        yield count
        count = ceil(count * 1.1)


def _more_seeds(difference: Difference) -> Iterator[int]:
    seeds = difference.seeds
    while True:
        yield (seeds := next_look(seeds) if difference.sequential else ceil(seeds * 1.05))


def judge(differences: Sequence[Difference | None], within: float) -> list[Judged | None]:
    """Two claims can be wrong, that of an effect and that of none to speak of. Each has Holm's correction.

    A difference that could not be measured still counts in the family.
    """
    of_effect = holm([each.p if each else 1.0 for each in differences])
    of_none = holm([each.p_beyond(within) if each else 1.0 for each in differences])
    left = [max(1, sum(each >= ALPHA for each in family)) for family in (of_effect, of_none)]
    tails = ALPHA / 2 / left[0], ALPHA / max(2, left[1])

    def verdict(difference: Difference, p: float, p_beyond: float) -> str:
        if p_beyond < ALPHA and max(map(abs, difference.interval)) < within:
            return "negligible"
        return OPEN if p >= ALPHA else "helps" if difference.delta > 0 else "hurts"

    return [
        Judged(each, verdict(each, p, p_beyond), p, within, tails) if each else None
        for each, p, p_beyond in zip(differences, of_effect, of_none, strict=True)
    ]
