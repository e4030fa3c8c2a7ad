"""Dependency parses of a batch's sentences, and the entities and productions that are read off them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ABSENT, OTHER, OBJECT, SUBJECT = range(4)  # the grammatical roles, by rising rank
_ROLES = {"nsubj": SUBJECT, "csubj": SUBJECT, "nsubjpass": OBJECT, "dobj": OBJECT, "dative": OBJECT, "attr": OBJECT}
_SHARING_A_ROLE = {"compound", "conj", "appos"}  # relations whose dependent has its head's role


@dataclass(frozen=True)
class Parses:
    """The parser's own W words of S sentences, end to end. Each sentence was parsed alone, and has one root."""

    lengths: NDArray[np.int64]  # [S] words of each sentence, at least 1
    rows: NDArray[np.int32]  # [W] of the vocabulary
    words: NDArray[np.object_]  # [W] in lower case
    lemmas: NDArray[np.object_]  # [W] in lower case
    tags: NDArray[np.object_]  # [W] the Penn Treebank's parts of speech
    relations: NDArray[np.object_]  # [W] spaCy's dependency labels
    heads: NDArray[np.int16]  # [W] index within the sentence; the root is its own head

    def spans(self) -> Iterator[slice]:
        """Yield each sentence's slice of W."""
        return (slice(*ends) for ends in pairwise([0, *self.lengths.cumsum().tolist()]))


class Noun(NamedTuple):
    """One mention of an entity, with its grammatical role."""

    word: str
    lemma: str
    role: int


def nouns(parses: Parses) -> list[list[Noun]]:
    """Return the nouns of each sentence."""
    by_sentence = []
    for span in parses.spans():
        relations, heads = parses.relations[span].tolist(), parses.heads[span].tolist()
        words = zip(parses.words[span], parses.lemmas[span], parses.tags[span], strict=True)
        sentence_nouns = []
        for index, (word, lemma, tag) in enumerate(words):
            if tag.startswith("NN"):
                sentence_nouns.append(Noun(word, lemma, _role(index, relations, heads)))
        by_sentence.append(sentence_nouns)
    return by_sentence


def _role(word: int, relations: list[str], heads: list[int]) -> int:
    """Return a word's role. The subject of a passive is an object, and its agent a subject."""
    while relations[word] in _SHARING_A_ROLE and heads[word] != word:
        word = heads[word]
    if relations[word] == "pobj" and relations[heads[word]] == "agent":
        return SUBJECT
    return _ROLES.get(relations[word], OTHER)


def grids(parses: Parses, sizes: list[int], by_lemma: bool) -> Iterator[tuple[NDArray[np.int8], NDArray[np.int64]]]:
    """Yield each document's grid of highest roles [sentences, entities], and its counts of mentions [entities].

    An entity is a string, so what is linked cannot depend on the order. The columns are alphabetical.
    """
    nouns_by_sentence = iter(nouns(parses))
    for size in sizes:
        mentions = []
        for row in range(size):
            for noun in next(nouns_by_sentence):
                mentions.append((row, noun.lemma if by_lemma else noun.word, noun.role))
        columns = {name: column for column, name in enumerate(sorted({name for _, name, _ in mentions}))}
        grid, counts = np.zeros((size, len(columns)), np.int8), np.zeros(len(columns), np.int64)
        for row, name, role in mentions:
            grid[row, columns[name]] = max(grid[row, columns[name]], role)
            counts[columns[name]] += 1
        yield grid, counts


def productions(parses: Parses) -> list[list[str]]:
    """Return each sentence's grammar rules, such as `ROOT -> nsubj VBD dobj punct`.

    There is one for the root, and one for each other word that has dependents.
    """
    by_sentence = []
    for span in parses.spans():
        tags, relations, heads = (column[span].tolist() for column in (parses.tags, parses.relations, parses.heads))
        right_sides: dict[int, list[str]] = {head: [] for head in heads}
        for word, head in enumerate(heads):
            if word in right_sides:
                right_sides[word].append(tags[word])
            if head != word:
                right_sides[head].append(relations[word])
        by_sentence.append([f"{relations[head]} -> {' '.join(symbols)}" for head, symbols in right_sides.items()])
    return by_sentence
