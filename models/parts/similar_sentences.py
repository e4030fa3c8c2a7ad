"""A pool of training sentences, searched by the cosine of tf-idf vectors."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import log

import numpy as np

from cohlab.models.parts.plain_text import plain

WORD = re.compile(r"\w+")
NEAR_COPY = 0.8  # a sentence that has this share of its words in a sentence of the passage only restates it


class SimilarSentences:
    """Finds sentences of other documents that use the words of a passage."""

    def __init__(self, documents: Iterable[Sequence[str]], size: int) -> None:
        """Keep the first `documents`, until they hold `size` sentences."""
        self.sentences: list[str] = []
        self.rows_beside: dict[str, list[range]] = defaultdict(list)  # the documents in which a sentence stands
        for document in documents:
            rows = range(len(self.sentences), len(self.sentences) + len(document))
            for sentence in sorted(map(plain, document)):
                self.sentences.append(sentence)
                self.rows_beside[sentence].append(rows)
            if len(self.sentences) >= size:
                break

        rows_with: dict[str, list[int]] = defaultdict(list)
        for row, sentence in enumerate(self.sentences):
            for word in _words(sentence):
                rows_with[word].append(row)
        self.rows_with = {word: np.array(rows) for word, rows in rows_with.items()}
        self.squared_idf = {word: log((1 + len(self.sentences)) / len(rows)) ** 2 for word, rows in rows_with.items()}
        self.norms = np.sqrt(self._products(Counter(self.rows_with.keys()))).clip(min=1e-9)

    def like(self, passage: Sequence[str], document: Sequence[str], count: int) -> list[str]:
        """Return up to `count` sentences that are most like the passage. All sentences, given or returned, are `plain`.

        None is from a document that shares a sentence with the passage's own `document`.
        """
        passage_words = [_words(sentence) for sentence in passage]
        similarity = self._products(Counter(word for words in passage_words for word in words)) / self.norms
        for sentence in document:
            for rows in self.rows_beside.get(sentence, ()):
                similarity[rows.start : rows.stop] = 0
        related = np.flatnonzero(similarity)
        similar: list[str] = []
        for row in related[np.argsort(-similarity[related], kind="stable")]:
            words = set(_words(self.sentences[row]))
            if all(len(words.intersection(others)) < NEAR_COPY * len(words) for others in passage_words):
                similar.append(self.sentences[row])
            if len(similar) == count:
                break
        return similar

    def _products(self, counts: Counter[str]) -> np.ndarray:
        """Return [sentences] the product of each sentence's tf-idf vector with that of these word counts."""
        products = np.zeros(len(self.sentences))
        for word, count in counts.items():
            if word in self.rows_with:
                products[self.rows_with[word]] += count * self.squared_idf[word]
        return products


def _words(sentence: str) -> list[str]:
    """Return the distinct words of a sentence, in the order in which they appear."""
    return list(dict.fromkeys(WORD.findall(sentence)))
