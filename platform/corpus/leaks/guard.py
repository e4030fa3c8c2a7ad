"""Three tests for a leak: a mark that keeps to one place, numbers that count the sentences, labels in a fixed order.

Language hints at position too, but never this surely in this many documents.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, permutations
from math import comb, factorial, log
from random import Random

from cohlab.platform.corpus.leaks.marks import KINDS, Mark, Marks, Occurrences, excerpt, pattern

SAMPLE = 400  # documents
MOST = 0.5  # of the documents must show a mark in its place
BOILERPLATE = 0.2  # the same for a whole sentence, which language hardly repeats
SURE = 0.9  # of the documents that have the mark must have it in that place, and nowhere else
CHANCE = 1e-6  # of so many, were the sentences shuffled; small, as hundreds of marks are tried

_MOST_SENTENCES = 4000  # long documents make a smaller sample
_SMALL_SAMPLE = 40
_FIRST_LOOK, _LAX_NEEDED, _LAX_SURE = 60, 0.6, 0.75
_HALF_SENTENCE = 200  # characters that are read from each end
_MANY = 0.6  # of the other sentences are most of them; the splitter also breaks where no separator is
_MOST_WARNINGS = 3
_MOST_LABELS = 20
_EXAMPLES = 20
_NUMBER = re.compile(r"\d{1,18}")
_REMEDY = (
    "A model can order by that alone, so scores will be too high. Remove it from the input; "
    "if it stands between sentences, name it with data.separator=."
)
# From the most telling description to the least. Those that part a document alike share a number.
_PLACES = {
    "the first sentence only": 0,
    "the last sentence only": 1,
    "every sentence but the first": 0,
    "every sentence but the last": 1,
    "the second sentence only": 2,
    "the last sentence but one only": 3,
    "the third sentence only": 4,
    "the opening sentences only": 0,
    "the closing sentences only": 1,
    "most sentences but never the first": 0,
    "most sentences but never the last": 1,
}

Document = list[str]
Holders = dict[int, int]  # for each document that has a mark, a bit for each of its sentences that does


@dataclass(frozen=True)
class Leak:
    what: str
    documents: int
    example: str


@dataclass(frozen=True)
class _PlacedMark:
    place: str
    documents: int
    occurrences: Occurrences


def leak_warnings(documents: Iterable[Sequence[str]], subject: str) -> list[str]:
    """A warning for each leak in the first `SAMPLE` documents, which are sentences in their true order."""
    sample = _bounded(documents)
    leaks = list(islice(_numbering(sample), 1))
    placed = [found for mark in _suspects(sample) if (found := _placed(mark, sample))]
    if leaks:  # each number keeps to its place too
        placed = [each for each in placed if not _NUMBER.search(each.occurrences.name)]
    leaks += _by_place(placed)
    leaks = leaks or list(islice(_ordered_labels(sample), 1))
    return [
        f"Position leak in {subject}: {each.what}, in {each.documents / len(sample):.0%} of {len(sample):,} "
        f'documents checked. For example: "{each.example}" {_REMEDY}'
        for each in leaks[:_MOST_WARNINGS]
    ]


def _bounded(documents: Iterable[Sequence[str]]) -> list[Document]:
    sample, sentences = [], 0
    for document in islice((each for each in documents if len(each) > 1), SAMPLE):
        ends = (
            each if len(each) <= 2 * _HALF_SENTENCE else f"{each[:_HALF_SENTENCE]} {each[-_HALF_SENTENCE:]}"
            for each in document
        )
        sample.append([" ".join(each.split()) for each in ends])
        if (sentences := sentences + len(document)) > _MOST_SENTENCES and len(sample) >= _SMALL_SAMPLE:
            break
    return sample


def _needed(sample: list[Document], kind: str = "") -> float:
    """The documents that must show a mark. In a few, language can look sure, so nearly all of them must."""
    share = BOILERPLATE if kind == "sentence" else MOST
    return max(share * len(sample), min(SURE * len(sample), share * _SMALL_SAMPLE))


def _suspects(sample: list[Document]) -> list[Mark]:
    """Trying every mark is costly, so it is done on a part of the sample, with lax limits."""
    part, marks = Random(0).sample(sample, min(_FIRST_LOOK, len(sample))), Marks()
    marked = [[marks.of(sentence) for sentence in document] for document in part]
    counts: Counter[Mark] = Counter()
    for document in marked:
        counts.update(set().union(*document))
    needed = {kind: _LAX_NEEDED * _needed(part, kind) for kind in KINDS}
    holders: dict[Mark, Holders] = {
        mark: defaultdict(int) for mark, count in counts.items() if count >= needed[mark[0]] and mark[1]
    }
    for row, document in enumerate(marked):
        for index, own in enumerate(document):
            for mark in holders.keys() & own:
                holders[mark][row] |= 1 << index
    return sorted(mark for mark, own in holders.items() if _fitting(own, part, _LAX_SURE))


def _holders(mark: Mark, sample: list[Document]) -> Holders:
    search, piece = pattern(mark).search, max(mark[1].split("0"), key=len)  # looking for the piece first is faster
    holders: Holders = defaultdict(int)
    for row, document in enumerate(sample):
        for index, sentence in enumerate(document):
            if piece in sentence and search(sentence):
                holders[row] |= 1 << index
    return holders


def _is_sure(hits: int, chances: Sequence[float]) -> bool:
    """Whether `hits` of these trials are nearly all, and too many for chance by Chernoff's bound."""
    share, chance = hits / len(chances), max(sum(chances) / len(chances), 1e-12)
    if share < SURE or share <= chance:
        return False
    divergence = share * log(share / chance) + ((1 - share) * log((1 - share) / (1 - chance)) if share < 1 else 0)
    return len(chances) * divergence > -log(CHANCE)


def _places(bits: int, size: int) -> list[str]:
    """Those of `_PLACES` that describe the sentences `bits` of a document of `size`."""
    every, last = (1 << size) - 1, 1 << size - 1
    if bits == every:
        return []
    others, many = every ^ bits, bits.bit_count() >= _MANY * (size - 1)
    fits = [bits == each for each in (1, last, every - 1, last - 1, 2, last >> 1, 4)]
    fits += [not bits & bits + 1, not others & others + 1, many and not bits & 1, many and not bits & last]
    return [place for place, fit in zip(_PLACES, fits, strict=True) if fit]


def _fitting(holders: Holders, sample: list[Document], share: float) -> dict[str, list[int]]:
    """The places that fit this share of a mark's documents, each with those documents."""
    rows: dict[str, list[int]] = {place: [] for place in _PLACES}
    misses = 0
    for row, bits in holders.items():
        places = _places(bits, len(sample[row]))
        if not places and (misses := misses + 1) > (1 - share) * len(holders) + 1:
            return {}
        for place in places:
            rows[place].append(row)
    return {place: hits for place, hits in rows.items() if hits and len(hits) >= share * len(holders)}


def _placed(mark: Mark, sample: list[Document]) -> _PlacedMark | None:
    holders = _holders(mark, sample)
    for place, hits in _fitting(holders, sample, SURE).items():
        shares = [(len(sample[row]), bits.bit_count()) for row, bits in holders.items()]
        chances = [1 - held / size if place.startswith("most") else 1 / comb(size, held) for size, held in shares]
        if len(hits) >= _needed(sample, mark[0]) and _is_sure(len(hits), chances):
            sentences = [sample[row][holders[row].bit_length() - 1] for row in hits[:_EXAMPLES]]
            return _PlacedMark(place, len(hits), Occurrences(mark, sentences))
    return None


def _by_place(placed: list[_PlacedMark]) -> Iterator[Leak]:
    """One leak shows as many marks: its letters, its brackets, the full stop that it displaces."""

    def rank(each: _PlacedMark) -> tuple[bool, int, int, int]:
        name = each.occurrences.name
        return name[-1:] in ".?!" and len(name) <= 2, -each.documents, _PLACES[each.place], -len(name)

    seen = set()
    for each in sorted(placed, key=rank):
        if _PLACES[each.place] not in seen:
            seen.add(_PLACES[each.place])
            yield Leak(f"'{each.occurrences.name}' marks {each.place}", each.documents, each.occurrences.example)


def _numbering(sample: list[Document]) -> Iterator[Leak]:
    """Numbers among the first or the last words, which rise or fall through a document."""
    for side, words in (("start", slice(2)), ("end", slice(None, -4, -1))):
        hits, chances = [], []
        for document in sample:
            numbers = [_first_numbers(each.split()[words]) for each in document]
            if all(numbers):
                chances.append(1 / factorial(len(numbers)) * 2 if len(numbers) > 2 else 1 / 2)
                rising = sorted(set(numbers))
                if numbers == rising or (len(numbers) > 2 and numbers == rising[::-1]):
                    hits.append(document)
        if hits and len(hits) >= _needed(sample) and _is_sure(len(hits), chances):
            shown = [excerpt(each, at := 0 if side == "start" else len(each), at) for each in hits[0][:2]]
            yield Leak(f"a line number stands at the {side} of each sentence", len(hits), '", then "'.join(shown))


def _first_numbers(words: list[str]) -> tuple[int, ...]:
    return tuple(map(int, next(filter(None, map(_NUMBER.findall, words)), ())))


def _ordered_labels(sample: list[Document]) -> Iterator[Leak]:
    """Two first words, of which one always comes before the other, wherever they stand."""
    holders: dict[str, Holders] = defaultdict(lambda: defaultdict(int))
    for row, document in enumerate(sample):
        for index, sentence in enumerate(document):
            holders[sentence.partition(" ")[0]][row] |= 1 << index
    needed = _needed(sample)
    frequent = (word for word, own in holders.items() if word and len(own) >= needed)
    for earlier, later in permutations(islice(frequent, _MOST_LABELS), 2):
        pairs = {row: (bits, holders[later][row]) for row, bits in holders[earlier].items() if row in holders[later]}
        hits = [row for row, (one, other) in pairs.items() if one < other & -other]
        chances = [1 / comb((one | other).bit_count(), one.bit_count()) for one, other in pairs.values()]
        if len(hits) >= needed and _is_sure(len(hits), chances):
            example = excerpt(sample[hits[0]][pairs[hits[0]][1].bit_length() - 1], 0, len(later))
            yield Leak(f"the label '{earlier}' comes before '{later}'", len(hits), example)
