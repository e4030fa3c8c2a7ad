"""What `stacked` reads in the raw text. Words are hashed, so names and rare words count as much as any."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cohlab.models.batch import Batch, scramble
from cohlab.models.parts.links import mentions

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

BUCKETS = 1 << 17
WORD = re.compile(r"\w+|[^\w\s]")
DIGITS = str.maketrans("123456789", "0" * 9)
MOST_WORDS = 100  # of a sentence
STEM = 5  # letters that must agree
COMMON = 0.1  # a word that is in this share of all sentences links nothing


@lru_cache(1 << 16)
def _keys(word: str) -> tuple[int, int]:
    """For the word, and for its stem; that is 0 if it can link nothing."""
    links = word.isalpha() and len(word) > 2
    return crc32(word.encode()), links * (crc32(word.removesuffix("s")[:STEM].encode()) + 1)


def _buckets(keys: Ints, beside: Ints | int) -> Ints:
    mixed = scramble(scramble(keys.astype(np.uint64)) + np.asarray(beside, np.uint64))
    return (mixed % np.uint64(BUCKETS)).astype(np.int64)


def _counted(rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)


@dataclass(frozen=True)
class Links:
    """The Q ordered pairs of sentences that share a stem."""

    first: Ints  # [Q] index into S
    second: Ints
    overlap: Floats  # [Q] more for rare stems, for those of few sentences, and for short sentences
    contexts: sparse.csr_array  # [Q, BUCKETS] the words around those stems in the first, less those in the second


class Text:
    """The words of a batch, each sentence between a start and an end mark."""

    def __init__(self, batch: Batch) -> None:
        assert batch.text is not None
        split = [["<s>", *WORD.findall(each.lower().translate(DIGITS))[:MOST_WORDS], "</s>"] for each in batch.text]
        keys = chain.from_iterable(map(_keys, chain.from_iterable(split)))
        self.words, self.stems = np.fromiter(keys, np.int64).reshape(-1, 2).T
        self.lengths = np.array([len(each) for each in split])
        self.sentence = np.repeat(np.arange(len(split)), self.lengths)
        self.document = np.repeat(np.arange(len(batch.sizes)), batch.host.sizes.numpy())
        within, shape = np.flatnonzero(np.diff(self.sentence) == 0), (len(split), BUCKETS)
        self.unigrams = _counted(self.sentence, _buckets(self.words, 0), shape)
        self.bigrams = _counted(self.sentence[within], _buckets(self.words[within], self.words[within + 1]), shape)

    def cosines(self, bags: sparse.csr_array) -> sparse.coo_array:
        """[S, S] for the pairs within each document."""
        cells = bags.tocoo()
        own, columns = np.unique(self.document[cells.row] * BUCKETS + cells.col, return_inverse=True)
        apart = sparse.csr_array((cells.data, (cells.row, columns)), shape=(len(self.lengths), len(own)))
        return (apart @ apart.T).tocoo()

    def links(self, rarity: Floats) -> Links:
        count, weights = len(self.lengths), rarity[_buckets(self.words, 0)]
        stems = self.stems * (weights > 1 - np.log(COMMON))
        at, spread, first, second = mentions(stems, self.sentence, self.document[self.sentence])
        sentence, share = self.sentence[at], 1 / (spread[first] - 1)
        keys, pair = np.unique(sentence[first] * count + sentence[second], return_inverse=True)
        one, other = np.divmod(keys, count)
        size = np.bincount(self.sentence, stems > 0)
        overlap = np.bincount(pair, share * weights[at[first]], len(keys)) / np.sqrt(size[one] * size[other])

        place = at - (np.cumsum(self.lengths) - self.lengths)[sentence]
        around = [self.words[at - 2], self.words[at - 1], self.words[at + 1], np.minimum(place // 4, 5)]
        columns = np.concatenate([_buckets(each, kind) for kind, each in enumerate(around)])
        contexts = _counted(np.tile(np.arange(len(at)), len(around)), columns, (len(at), BUCKETS))
        sums = sparse.csr_array((np.sqrt(share), (pair, np.arange(len(pair)))), shape=(len(keys), len(pair)))
        return Links(one, other, overlap, sums @ (contexts[first] - contexts[second]))


def rarities(texts: Sequence[Text]) -> Floats:
    """[BUCKETS] inverse frequency among sentences: 1 for what is in all of them."""
    seen = np.concatenate([bag.indices for each in texts for bag in (each.unigrams, each.bigrams)])
    sentences = sum(len(each.lengths) for each in texts)
    return 1 + np.log((1 + sentences) / (1 + np.bincount(seen, minlength=BUCKETS).clip(max=sentences)))


def tf_idf(counts: sparse.csr_array, rarity: Floats) -> sparse.csr_array:
    """Rows of length 1."""
    values = (1 + np.log(counts.data)) * rarity[counts.indices]
    norms = np.sqrt(np.add.reduceat(values**2, counts.indptr[:-1]))
    values /= np.repeat(norms, np.diff(counts.indptr))
    return sparse.csr_array((values, counts.indices, counts.indptr), shape=counts.shape)
