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
WINDOW = (-3, -2, -1, 0, 1, 2)  # the words around a mention that describe it
SHAPES = 5
PUNCTUATION, LOWER_CASE, TITLE_CASE, OTHER_CASE, WITH_DIGITS = range(SHAPES)


def shape(word: str) -> int:
    """Return the class of a word's spelling."""
    if not word.isalpha():
        return WITH_DIGITS if word[0].isalnum() else PUNCTUATION
    if word.islower():
        return LOWER_CASE
    return TITLE_CASE if word.istitle() else OTHER_CASE  # an acronym, or a name such as ResNet


def describe(rows: Mapping[str, int], word: str) -> tuple[int, int, int]:
    """Return a word's vocabulary row, its shape, and a hash of its stem, which is 0 if it links no sentences."""
    lower = word.lower()
    row = rows.get(word, rows.get(lower, 1))  # row 1 is the unknown word, and the most frequent words follow it
    is_common = 1 < row < min(COMMON, len(rows) // 100)
    if is_common or not word[0].isalnum():
        return row, shape(word), 0
    return row, shape(word), crc32(lower.removesuffix("s")[:STEM].encode()) + 1


class WordLinks(nn.Module):
    """Describes each pair of sentences by the surroundings of the words that they share."""

    def __init__(self, lexicon: Lexicon, words: Words, size: int) -> None:
        super().__init__()
        self.words = words
        rows = {word: row for row, word in enumerate(lexicon.vocabulary)}
        self.describe = lru_cache(1 << 18)(partial(describe, rows))
        self.window = nn.Linear(len(WINDOW) * words.size, size)
        self.shapes, self.spread = nn.Embedding(SHAPES, size), nn.Embedding(MOST_PARTNERS + 1, size)
        for table in (self.shapes, self.spread):
            nn.init.normal_(table.weight, std=0.1)
        self.first, self.second = nn.Linear(size, size), nn.Linear(size, size, bias=False)

    def forward(self, batch: Batch, pairs: Pairs) -> Tensor:
        """Return [Q, size] a vector for each pair; zeros for sentences that share no word."""
        assert batch.text is not None
        send = partial(to_device, device=batch.device)
        sentences = [WORD.findall(text)[:MOST_WORDS] for text in batch.text]
        described = chain.from_iterable(map(self.describe, chain.from_iterable(sentences)))
        rows, shapes, stems = np.fromiter(described, np.int64).reshape(-1, 3).T  # each [words]
        sentence = np.repeat(np.arange(len(sentences)), [len(words) for words in sentences])  # [words] index into S
        document = np.repeat(np.arange(len(batch.sizes)), on_host(batch.sizes).numpy())  # [S] index into D
        word, spread, first, second = mentions(stems, sentence, document[sentence])

        # A vector for each mention, from the words around it, its shape, and how many sentences share its stem.
        around = (word[:, None] + WINDOW).clip(0, len(rows) - 1)  # [mentions, window]
        in_sentence = (around == word[:, None] + WINDOW) & (sentence[around] == sentence[word, None])
        mention = self.window(self.words(send(np.where(in_sentence, rows[around], 0))).flatten(1))
        mention = (mention + self.shapes(send(shapes[word])) + self.spread(send(spread))).relu()  # [mentions, size]

        # A vector for each two mentions of a stem, summed for each pair of sentences.
        links = wide(take(self.first(mention), send(first)) + take(self.second(mention), send(second))).relu()
        pair = pairs.index(send(sentence[word[first]]), send(sentence[word[second]]))
        return links.new_zeros(len(pairs.first), links.shape[1]).index_add(0, pair, links).log1p()


def mentions(
    stems: NDArray[np.int64], sentence: NDArray[np.int64], document: NDArray[np.int64]
) -> tuple[NDArray[np.int64], ...]:
    """Find the stems that several sentences of a document share. Each argument has an entry for each word.

    A *mention* is a sentence's first use of such a stem. Returns four arrays: each mention's word, the number of
    sentences that share its stem, and the first and the second of every ordered pair of two mentions of one stem.
    """
    # Sort the words by document and stem. A stem's hash has at most 33 bits.
    word = np.flatnonzero(stems)
    keys = (document[word] << 33) + stems[word]
    by_key = np.argsort(keys, kind="stable")
    word, keys = word[by_key], keys[by_key]

    is_first_use = (np.diff(keys, prepend=-1) != 0) | (np.diff(sentence[word], prepend=-1) != 0)
    word = word[is_first_use]
    _, counts = np.unique(keys[is_first_use], return_counts=True)  # the sentences that use each stem
    is_shared = (counts > 1) & (counts <= MOST_PARTNERS)
    word, counts = word[np.repeat(is_shared, counts)], counts[is_shared]

    # A stem's mentions are now consecutive. Pair each with all of them, then drop its pair with itself.
    spread = np.repeat(counts, counts)
    stem_start = np.repeat(np.cumsum(counts) - counts, counts)
    first = np.repeat(np.arange(len(word)), spread)
    second = stem_start[first] + np.arange(len(first)) - (np.cumsum(spread) - spread)[first]
    distinct = first != second
    return word, spread, first[distinct], second[distinct]
