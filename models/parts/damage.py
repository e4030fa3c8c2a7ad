"""Cut a short passage from a document, and make copies of it that are less coherent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from random import Random
from typing import NamedTuple

from cohlab.models.config import Config, option
from cohlab.models.errors import UserError
from cohlab.models.parts.similar_sentences import SimilarSentences

CHOICES = 10  # sentences of other documents, the most similar or random ones, from which an intruder is drawn


@dataclass(frozen=True, kw_only=True)
class DamageConfig(Config):
    """The settings of the passages that a model learns from, and of the damage done to them."""

    passage_size: int = option(4, "most sentences in a training passage", low=2, high=100)
    opening_share: float = option(0.5, "share of passages taken from a document's very start", low=0, high=1)
    shuffle: bool = option(True, "damage: shuffle the sentences")
    own_intruder: bool = option(True, "damage: replace a sentence by one from elsewhere in the same document")
    similar_intruder: bool = option(True, "damage: replace a sentence by one from a similar document")
    random_intruder: bool = option(True, "damage: replace a sentence by one from any other document")
    repetition: bool = option(True, "damage: repeat a sentence, or its second half, in place of a later one")
    pool_size: int = option(100_000, "training sentences kept as intruders for other documents", low=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.shuffle or self.own_intruder or self.similar_intruder or self.random_intruder or self.repetition):
            raise UserError(
                "Turn on one of model.shuffle, own_intruder, similar_intruder, random_intruder, repetition."
            )


class Copy(NamedTuple):
    """A passage, real or damaged."""

    sentences: list[str]
    fits: list[bool | None]  # whether each sentence belongs after those before it; None if that is unclear


class Passage:
    """Consecutive sentences of a document. Every choice is drawn from `random`."""

    def __init__(
        self, document: Sequence[str], config: DamageConfig, pool: SimilarSentences | None, random: Random
    ) -> None:
        self.random = random
        size = min(config.passage_size, len(document))
        self.start = 0 if random.random() < config.opening_share else self._below(len(document) - size + 1)
        self.sentences = list(document[self.start : self.start + size])
        self.elsewhere = [sentence for sentence in document if sentence not in self.sentences]
        self.similar = pool.like(self.sentences, document, CHOICES) if pool and config.similar_intruder else []
        drawn = [pool.sentences[self._below(len(pool.sentences))] for _ in range(CHOICES)] if pool else []
        self.unrelated = [sentence for sentence in drawn if sentence not in document]
        is_varied = len(set(self.sentences)) > 1
        kinds = {
            self._shuffled: config.shuffle and is_varied,
            self._with_own_intruder: config.own_intruder and self.elsewhere,
            self._with_similar_intruder: config.similar_intruder and self.similar,
            self._with_random_intruder: config.random_intruder and self.unrelated,
            self._with_repetition: config.repetition and is_varied,
        }
        self.kinds: list[Callable[[], Copy]] = [kind for kind, is_possible in kinds.items() if is_possible]

    def real(self) -> Copy:
        """Return the passage as it was written. From the middle of a document, it may lack a fitting opening."""
        return Copy(self.sentences, [self._opens(0), *[True] * (len(self.sentences) - 1)])

    def damaged(self, count: int) -> list[Copy]:
        """Return `count` copies with one kind of damage, or none if no kind is possible for this passage."""
        if not self.kinds:
            return []
        kind = self.kinds[self._below(len(self.kinds))]
        return [kind() for _ in range(count)]

    def _shuffled(self) -> Copy:
        order = list(range(len(self.sentences)))
        while [self.sentences[index] for index in order] == self.sentences:
            order.sort(key=lambda _: self.random.random())
        follows = [later == earlier + 1 for earlier, later in pairwise(order)]
        return Copy([self.sentences[index] for index in order], [self._opens(order[0]), *follows])

    def _with_own_intruder(self) -> Copy:
        return self._replaced(self._later_place(), self.elsewhere[self._below(len(self.elsewhere))])

    def _with_similar_intruder(self) -> Copy:
        return self._replaced(self._later_place(), self.similar[self._below(len(self.similar))])

    def _with_random_intruder(self) -> Copy:
        return self._replaced(self._later_place(), self.unrelated[self._below(len(self.unrelated))])

    def _with_repetition(self) -> Copy:
        while True:
            place = self._later_place()
            original, repeated = self.sentences[place], self.sentences[self._below(place)]
            if repeated != original:
                break
        if self.random.random() < 0.5:
            head, tail = original.split(), repeated.split()
            spliced = " ".join(head[: len(head) // 2] + tail[len(tail) // 2 :])
            repeated = repeated if spliced == original else spliced
        return self._replaced(place, repeated)

    def _replaced(self, place: int, sentence: str) -> Copy:
        """Return a copy with another sentence at `place`. The one after it may or may not still fit."""
        sentences, fits = list(self.sentences), self.real().fits
        sentences[place], fits[place] = sentence, False
        if place + 1 < len(fits):
            fits[place + 1] = None
        return Copy(sentences, fits)

    def _opens(self, index: int) -> bool | None:
        """Return whether this sentence of the passage fits as the first of a text."""
        return index == 0 if self.start == 0 else None

    def _later_place(self) -> int:
        """Draw a place after the first, where a sentence has something to fit with, if the passage has one."""
        return min(1 + self._below(len(self.sentences) - 1), len(self.sentences) - 1)

    def _below(self, limit: int) -> int:
        """Draw a whole number below `limit`. Of Python's draws, only `random` is the same in every version."""
        return int(self.random.random() * limit)
