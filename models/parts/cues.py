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

BUCKETS = 1 << 17  # that words and bigrams are hashed into
WORD = re.compile(r"\w+|[^\w\s]")
DIGITS = str.maketrans("123456789", "0" * 9)  # every digit is read as 0
MOST_WORDS = 100  # of a sentence
STEM = 5  # letters that must agree
COMMON = 0.1  # a word that is in this share of all sentences links nothing


@lru_cache(1 << 16)
def _keys(word: str) -> tuple[int, int]:
    """Return hashes of the word and of its stem. The second is 0 for a word that links no sentences."""
    word_key = crc32(word.encode())
    if not word.isalpha() or len(word) <= 2:
        return word_key, 0
    return word_key, crc32(word.removesuffix("s")[:STEM].encode()) + 1


def _buckets(keys: Ints, beside: Ints | int) -> Ints:
    """Hash each key, together with what is `beside` it, into a bucket."""
    mixed = scramble(scramble(keys.astype(np.uint64)) + np.asarray(beside, np.uint64))
    return (mixed % np.uint64(BUCKETS)).astype(np.int64)


def _counted(rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    """Return a matrix that counts how often each (row, column) is listed."""
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)


@dataclass(frozen=True)
class Links:
    """The Q ordered pairs of sentences that share a stem."""

    first: Ints  # [Q] index into S
    second: Ints  # [Q] index into S
    overlap: Floats  # [Q] more for rare stems, for those of few sentences, and for short sentences
    contexts: sparse.csr_array  # [Q, BUCKETS] the words around those stems in the first, less those in the second


class Text:
    """The W words of a batch, end to end, with each sentence between <s> and </s>."""

    def __init__(self, batch: Batch) -> None:
        assert batch.text is not None
        sentences = [
            ["<s>", *WORD.findall(sentence.lower().translate(DIGITS))[:MOST_WORDS], "</s>"] for sentence in batch.text
        ]
        keys = chain.from_iterable(map(_keys, chain.from_iterable(sentences)))
        self.words, self.stems = np.fromiter(keys, np.int64).reshape(-1, 2).T  # each [W]
        self.lengths = np.array([len(words) for words in sentences])  # [S]
        self.sentence = np.repeat(np.arange(len(sentences)), self.lengths)  # [W] index into S
        self.document = np.repeat(np.arange(len(batch.sizes)), batch.host.sizes.numpy())  # [S] index into D

        shape = (len(sentences), BUCKETS)
        self.unigrams = _counted(self.sentence, _buckets(self.words, 0), shape)
        left = np.flatnonzero(np.diff(self.sentence) == 0)  # the words that have a next one in their sentence
        self.bigrams = _counted(self.sentence[left], _buckets(self.words[left], self.words[left + 1]), shape)

    def cosines(self, bags: sparse.csr_array) -> sparse.coo_array:
        """Return [S, S] the dot products of `bags` [S, BUCKETS], for the pairs within each document."""
        cells = bags.tocoo()
        # Each document gets columns of its own, so that sentences of different documents have none in common.
        distinct, columns = np.unique(self.document[cells.row] * BUCKETS + cells.col, return_inverse=True)
        separated = sparse.csr_array((cells.data, (cells.row, columns)), shape=(len(self.lengths), len(distinct)))
        return (separated @ separated.T).tocoo()

    def links(self, rarity: Floats) -> Links:
        """Return the pairs of sentences that share an uncommon stem, given each bucket's `rarity`."""
        sentence_count = len(self.lengths)
        word_rarity = rarity[_buckets(self.words, 0)]  # [W]
        stems = np.where(word_rarity > 1 - np.log(COMMON), self.stems, 0)
        word, spread, first, second = mentions(stems, self.sentence, self.document[self.sentence])
        sentence = self.sentence[word]  # of each mention
        share = 1 / (spread[first] - 1)  # a mention's links weigh 1 together

        # Several pairs of mentions may link one pair of sentences.
        pair_keys, pair = np.unique(sentence[first] * sentence_count + sentence[second], return_inverse=True)
        first_sentence, second_sentence = np.divmod(pair_keys, sentence_count)  # each [Q]
        stem_counts = np.bincount(self.sentence, stems > 0)  # [S]
        overlap = np.bincount(pair, share * word_rarity[word[first]], minlength=len(pair_keys))
        overlap = overlap / np.sqrt(stem_counts[first_sentence] * stem_counts[second_sentence])

        # A mention's context: the two words before it, the word after it, and roughly where in its sentence it is.
        offset = word - (np.cumsum(self.lengths) - self.lengths)[sentence]
        around = [self.words[word - 2], self.words[word - 1], self.words[word + 1], np.minimum(offset // 4, 5)]
        columns = np.concatenate([_buckets(keys, kind) for kind, keys in enumerate(around)])
        contexts = _counted(np.tile(np.arange(len(word)), len(around)), columns, (len(word), BUCKETS))
        sum_by_pair = sparse.csr_array(
            (np.sqrt(share), (pair, np.arange(len(pair)))), shape=(len(pair_keys), len(pair))
        )
        return Links(first_sentence, second_sentence, overlap, sum_by_pair @ (contexts[first] - contexts[second]))


def rarities(texts: Sequence[Text]) -> Floats:
    """Return [BUCKETS] the smoothed inverse document frequency over sentences: 1 for what is in all of them."""
    buckets = np.concatenate([bag.indices for text in texts for bag in (text.unigrams, text.bigrams)])
    sentence_count = sum(len(text.lengths) for text in texts)
    frequencies = np.bincount(buckets, minlength=BUCKETS).clip(max=sentence_count)
    return 1 + np.log((1 + sentence_count) / (1 + frequencies))


def tf_idf(counts: sparse.csr_array, rarity: Floats) -> sparse.csr_array:
    """Return (1 + log count) * rarity, with each row scaled to length 1."""
    values = (1 + np.log(counts.data)) * rarity[counts.indices]
    norms = np.sqrt(np.add.reduceat(values**2, counts.indptr[:-1]))
    values /= np.repeat(norms, np.diff(counts.indptr))
    return sparse.csr_array((values, counts.indices, counts.indptr), shape=counts.shape)
