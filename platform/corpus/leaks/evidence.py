"""What the guard's tests share: how much evidence makes a leak, and how one is described.

Language hints at position too, but never this surely in this many documents.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

from cohlab.platform.corpus.leaks.rules import Rule

MOST = 0.5  # the share of documents that must show a cue in its place
SURE = 0.9  # the share of the documents with the cue that must have it in that place, and nowhere else
CHANCE = 1e-6  # the p-value, were the sentences shuffled; small, as hundreds of cues are tried
SMALL_SAMPLE = 40  # documents

Document = list[str]


@dataclass(frozen=True)
class Leak:
    """Text that gives position away, as the guard found it in a sample."""

    what: str
    documents: int  # of the sample, that show it
    example: str
    rules: tuple[Rule, ...]  # that remove it; none if it cannot be removed

    def described(self, sample_size: int) -> str:
        """Return the leak in words, with its frequency and an example."""
        share = self.documents / sample_size
        return f'{self.what}, in {share:.0%} of {sample_size:,} documents checked. For example: "{self.example}"'


def documents_needed(sample_size: int, share: float = MOST) -> float:
    """Return how many documents must show a cue. In a few, language can look sure, so nearly all of them must."""
    return max(share * sample_size, min(SURE * sample_size, share * SMALL_SAMPLE))


def is_sure(hits: int, chances: Sequence[float]) -> bool:
    """Say whether the hits are nearly all of the trials, and too many for their `chances` by Chernoff's bound."""
    share, chance = hits / len(chances), max(sum(chances) / len(chances), 1e-12)
    if share < SURE or share <= chance:
        return False
    divergence = share * log(share / chance)
    if share < 1:
        divergence += (1 - share) * log((1 - share) / (1 - chance))
    return len(chances) * divergence > -log(CHANCE)
