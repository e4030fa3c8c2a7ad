"""Features of a sentence pair from the words that both use.

A word's surroundings tell its first mention from a later one: "we propose Foo", then "Foo beats"; "a graph",
then "this graph". Words are matched by spelling, so names and acronyms outside the vocabulary count too.
"""

import re
from collections.abc import Mapping
from functools import lru_cache, partial
from itertools import chain
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from cohlab.models.base import Lexicon
from cohlab.models.batch import Batch
from cohlab.models.parts.devices import on_host, to_device, wide
from cohlab.models.parts.encoders import Words
from cohlab.models.parts.layers import take
from cohlab.models.parts.pairs import Pairs

WORD = re.compile(r"\w+|[^\w\s]")
MOST_WORDS = 80  # of a sentence
STEM = 6  # letters that must agree
COMMON = 60  # this many of the most frequent words link nothing, in a vocabulary of real size
MOST_PARTNERS = 12  # nor does a word that is in more sentences of its document
WINDOW = (-3, -2, -1, 0, 1, 2)
SHAPES = 5


def shape(word: str) -> int:
    if word.isalpha():
        return 1 if word.islower() else 2 if word.istitle() else 3  # 3: an acronym or a name such as ResNet
    return 4 if word[0].isalnum() else 0


def describe(rows: Mapping[str, int], word: str) -> tuple[int, int, int]:
    """Its vocabulary row, its shape, and a key for its stem that is 0 if it links nothing."""
    lower = word.lower()
    row = rows.get(word, rows.get(lower, 1))
    if not word[0].isalnum() or 1 < row < min(COMMON, len(rows) // 100):
        return row, shape(word), 0
    return row, shape(word), crc32(lower.removesuffix("s")[:STEM].encode()) + 1


class WordLinks(nn.Module):
    def __init__(self, lexicon: Lexicon, words: Words, size: int) -> None:
        super().__init__()
        self.words = words
        self.describe = lru_cache(1 << 18)(
            partial(describe, {word: row for row, word in enumerate(lexicon.vocabulary)})
        )
        self.window = nn.Linear(len(WINDOW) * words.size, size)
        self.shapes, self.spread = nn.Embedding(SHAPES, size), nn.Embedding(MOST_PARTNERS + 1, size)
        for table in (self.shapes, self.spread):
            nn.init.normal_(table.weight, std=0.1)
        self.first, self.second = nn.Linear(size, size), nn.Linear(size, size, bias=False)

    def forward(self, batch: Batch, pairs: Pairs) -> Tensor:
        """[Q, size]; zeros for sentences that share no word."""
        assert batch.text is not None
        split = [WORD.findall(each)[:MOST_WORDS] for each in batch.text]
        described = chain.from_iterable(map(self.describe, chain.from_iterable(split)))
        rows, shapes, stems = np.fromiter(described, np.int64).reshape(-1, 3).T
        sentence = np.repeat(np.arange(len(split)), [len(each) for each in split])
        document = np.repeat(np.arange(len(batch.sizes)), on_host(batch.sizes).numpy())
        at, spread, first, second = mentions(stems, sentence, document[sentence])
        around = (at[:, None] + WINDOW).clip(0, len(rows) - 1)
        inside = (around == at[:, None] + WINDOW) & (sentence[around] == sentence[at, None])
        tensor = partial(to_device, device=batch.device)
        mention = self.window(self.words(tensor(rows[around] * inside)).flatten(1))
        mention = (mention + self.shapes(tensor(shapes[at])) + self.spread(tensor(spread))).relu()
        links = wide(take(self.first(mention), tensor(first)) + take(self.second(mention), tensor(second))).relu()
        linked = pairs.index(tensor(sentence[at[first]]), tensor(sentence[at[second]]))
        return links.new_zeros(len(pairs.first), links.shape[1]).index_add(0, linked, links).log1p()


def mentions(
    stems: NDArray[np.int64], sentence: NDArray[np.int64], document: NDArray[np.int64]
) -> tuple[NDArray[np.int64], ...]:
    """For each use of a shared stem that is its sentence's first: the word's index, and how many sentences share it.

    Then every ordered pair of two such mentions of one stem, as two arrays of indices into those.
    """
    at = np.flatnonzero(stems)
    keys = (document[at] << 33) + stems[at]
    by_key = np.argsort(keys, kind="stable")
    at, keys = at[by_key], keys[by_key]
    fresh = (np.diff(keys, prepend=-1) != 0) | (np.diff(sentence[at], prepend=-1) != 0)
    at, counts = at[fresh], np.unique(keys[fresh], return_counts=True)[1]
    shared = (counts > 1) & (counts <= MOST_PARTNERS)
    at, counts = at[np.repeat(shared, counts)], counts[shared]
    spread, start = np.repeat(counts, counts), np.repeat(np.cumsum(counts) - counts, counts)
    first = np.repeat(np.arange(len(at)), spread)
    second = start[first] + np.arange(len(first)) - (np.cumsum(spread) - spread)[first]
    return at, spread, first[first != second], second[first != second]
