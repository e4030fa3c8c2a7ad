"""Find cues that keep to one place in their documents, such as a tag on the last sentence."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import comb
from random import Random
from typing import NamedTuple

from cohlab.platform.corpus.leaks.cues import KINDS, Cue, CueLister, Stretch, excerpt, stretches, typical
from cohlab.platform.corpus.leaks.evidence import MOST, SURE, Document, Leak, documents_needed, is_sure
from cohlab.platform.corpus.leaks.remedies import rules_for
from cohlab.platform.corpus.leaks.rules import STOPS
from cohlab.platform.corpus.leaks.versions import are_versions

BOILERPLATE = 0.2  # the share of documents that must show a whole sentence, which language hardly repeats

# Trying every cue is costly, so a first look at a few documents, with lax limits, picks the suspects.
_FIRST_LOOK = 60  # documents
_LAX_NEEDED = 0.6  # of the documents that a leak needs
_LAX_SURE = 0.75  # in place of SURE
_MANY = 0.6  # this share of the other sentences counts as most; the splitter also breaks where no separator is
_PROSE = re.compile(r"[\w ,.'\u2019$%-]+")
_FIRST_LATE_INDEX = 3
_FEWEST_LATE_DOCUMENTS = 5

Holders = dict[int, list[int]]  # for each document that has a cue, the indices of its sentences that do


class Place(NamedTuple):
    """A part of a document, such as its last sentence, that a cue may keep to."""

    name: str
    boundary: int  # places that part a document alike share it: 0 is after the first sentence, -1 before the last
    fits: Callable[[list[int], int], bool]  # given the indices that hold the cue, and the number of sentences
    is_exact: bool = True  # only one set of that many sentences fits


def _is_most(held: list[int], size: int) -> bool:
    return len(held) >= _MANY * (size - 1)


def _only(name: str, index: int) -> Place:
    return Place(f"{name} only", index, lambda held, size: held == [index if index >= 0 else size + index])


# From the most telling description to the least.
_PLACES = [
    _only("the first sentence", 0),
    _only("the last sentence", -1),
    Place("every sentence but the first", 0, lambda held, size: held == list(range(1, size))),
    Place("every sentence but the last", -1, lambda held, size: held == list(range(size - 1))),
    _only("the second sentence", 1),
    _only("the last sentence but one", -2),
    _only("the third sentence", 2),
    Place("the opening sentences only", 0, lambda held, _: held[-1] == len(held) - 1),
    Place("the closing sentences only", -1, lambda held, size: held[0] == size - len(held)),
    Place("most sentences but never the first", 0, lambda held, size: _is_most(held, size) and held[0] > 0, False),
    Place(
        "most sentences but never the last", -1, lambda held, size: _is_most(held, size) and held[-1] < size - 1, False
    ),
]


@dataclass(frozen=True)
class _PlacedCue:
    cue: Cue
    place: Place
    holders: Holders  # only the documents that have it in that place
    occurrences: list[Stretch]

    def rank(self) -> tuple[bool, int, bool, int, int, bool]:
        """Sort the best description of a leak first. A full stop is last, as another cue often displaces it."""
        text = typical(self.occurrences).text
        boundary = self.place.boundary
        is_stop = len(text) <= 2 and text[-1:] in STOPS
        is_anchored = self.cue.kind in ("start", "end")
        return is_stop, -len(self.holders), boundary not in (0, -1), abs(boundary), -len(text), is_anchored


def find_placed_cues(sample: list[Document]) -> Iterator[Leak]:
    """Yield one leak for each place, though it shows as many cues: its letters, its brackets, its stop."""
    tested = (_placed(cue, sample, _PLACES, len(sample)) for cue in _suspects(sample))
    boundaries = set()
    for best in sorted(filter(None, tested), key=_PlacedCue.rank):
        if best.place.boundary not in boundaries:
            boundaries.add(best.place.boundary)
            yield _leak(best, sample)


def find_late_cues(sample: list[Document]) -> Iterator[Leak]:
    """Yield the words that keep to the fourth sentence or a later one, which only the longer documents have."""
    counts: Counter[tuple[int, str]] = Counter()
    for document in sample:
        for index in range(_FIRST_LATE_INDEX, len(document)):
            counts.update({(index, chunk.strip(STOPS + ",")) for chunk in document[index].split()})
    everywhere = Counter(
        chunk.strip(STOPS + ",") for document in sample for sentence in document for chunk in set(sentence.split())
    )
    suspects = [
        (index, word)
        for (index, word), count in counts.items()
        if word and count >= max(_FEWEST_LATE_DOCUMENTS, _LAX_SURE * everywhere[word])
    ]
    for index, word in sorted(suspects):
        cue = Cue("number" if word.isdigit() else "word", word)
        long_enough = sum(len(document) > index for document in sample)
        if placed := _placed(cue, sample, [_only(f"sentence {index + 1}", index)], long_enough):
            yield _leak(placed, sample)


def _leak(placed: _PlacedCue, sample: list[Document]) -> Leak:
    shown = typical(placed.occurrences)
    held = {(row, index) for row, indices in placed.holders.items() for index in indices}
    rules = rules_for(placed.cue, placed.occurrences, sample, held)
    return Leak(f"'{shown.name}' occurs in {placed.place.name}", len(placed.holders), excerpt(*shown), rules)


def _needed(sample_size: int, kind: str) -> float:
    return documents_needed(sample_size, BOILERPLATE if kind == "sentence" else MOST)


def _suspects(sample: list[Document]) -> list[Cue]:
    """Return the cues that may keep to a place, by a first look."""
    documents = Random(0).sample(sample, min(_FIRST_LOOK, len(sample)))
    lister = CueLister()
    listed = [[lister.cues(sentence) for sentence in document] for document in documents]
    counts: Counter[Cue] = Counter()
    for document in listed:
        counts.update(set().union(*document))
    needed = {kind: _LAX_NEEDED * _needed(len(documents), kind) for kind in KINDS}
    holders: dict[Cue, Holders] = {
        cue: defaultdict(list) for cue, count in counts.items() if count >= needed[cue.kind] and cue.text
    }
    for row, document in enumerate(listed):
        for index, cues in enumerate(document):
            for cue in holders.keys() & cues:
                holders[cue][row].append(index)
    return sorted(cue for cue in holders if any(_fitting(holders[cue], documents, _PLACES, _LAX_SURE)))


def _holders(cue: Cue, sample: list[Document]) -> Holders:
    search = cue.pattern().search
    required_text = max(cue.text.split("0"), key=len)  # looking for this first is faster
    holders: Holders = defaultdict(list)
    for row, document in enumerate(sample):
        for index, sentence in enumerate(document):
            if required_text in sentence and search(sentence):
                holders[row].append(index)
    return holders


def _fitting(
    holders: Holders, sample: list[Document], places: list[Place], share: float
) -> Iterator[tuple[Place, Holders]]:
    """Yield the places that fit this share of a cue's documents, each with those documents."""
    for place in places:
        hits: Holders = {}
        misses = 0
        for row, held in holders.items():
            size = len(sample[row])
            if len(held) < size and place.fits(held, size):
                hits[row] = held
                continue
            misses += 1
            if misses > (1 - share) * len(holders) + 1:
                break
        if hits and len(hits) >= share * len(holders):
            yield place, hits


def _is_prose(text: str) -> bool:
    """Say whether the text could be part of a story, unlike `[SEP]` or `AIM:`."""
    return bool(_PROSE.fullmatch(text)) and not text.isupper()


def _placed(cue: Cue, sample: list[Document], places: list[Place], eligible: int) -> _PlacedCue | None:
    """Return the first of the places that the cue keeps to, in enough of the `eligible` documents."""
    holders = _holders(cue, sample)
    for place, hits in _fitting(holders, sample, places, SURE):
        counts = [(len(sample[row]), len(held)) for row, held in holders.items()]
        chances = [1 / comb(size, held) if place.is_exact else 1 - held / size for size, held in counts]
        if len(hits) >= _needed(eligible, cue.kind) and is_sure(len(hits), chances):
            sentences = [sample[row][held[-1]] for row, held in hits.items()]
            occurrences = stretches(cue, sentences)
            if _is_prose(typical(occurrences).text) and are_versions([sample[row] for row in hits], occurrences):
                return None
            return _PlacedCue(cue, place, hits, occurrences)
    return None
