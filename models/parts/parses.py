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
        """Each sentence's part of W."""
        return (slice(*ends) for ends in pairwise([0, *self.lengths.cumsum().tolist()]))


class Noun(NamedTuple):
    word: str
    lemma: str
    role: int


def nouns(parses: Parses) -> list[list[Noun]]:
    """Of each sentence. The subject of a passive is an object, and the agent a subject."""
    found = []
    for span in parses.spans():
        relations, heads = parses.relations[span].tolist(), parses.heads[span].tolist()
        words = zip(parses.words[span], parses.lemmas[span], parses.tags[span], strict=True)
        found.append(
            [
                Noun(word, lemma, _role(at, relations, heads))
                for at, (word, lemma, tag) in enumerate(words)
                if tag.startswith("NN")
            ]
        )
    return found


def _role(word: int, relations: list[str], heads: list[int]) -> int:
    while relations[word] in _SHARING_A_ROLE and heads[word] != word:
        word = heads[word]
    if relations[word] == "pobj" and relations[heads[word]] == "agent":
        return SUBJECT
    return _ROLES.get(relations[word], OTHER)


def grids(parses: Parses, sizes: list[int], by_lemma: bool) -> Iterator[tuple[NDArray[np.int8], NDArray[np.int64]]]:
    """For each document, its entities' highest roles [sentences, entities] and their mentions [entities].

    An entity is a string, so what is linked cannot depend on the order. The columns are alphabetical.
    """
    found = iter(nouns(parses))
    for size in sizes:
        mentions = [
            (row, noun.lemma if by_lemma else noun.word, noun.role) for row in range(size) for noun in next(found)
        ]
        columns = {name: column for column, name in enumerate(sorted({name for _, name, _ in mentions}))}
        grid, counts = np.zeros((size, len(columns)), np.int8), np.zeros(len(columns), np.int64)
        for row, name, role in mentions:
            grid[row, columns[name]] = max(grid[row, columns[name]], role)
            counts[columns[name]] += 1
        yield grid, counts


def productions(parses: Parses) -> list[list[str]]:
    """Of each sentence: for the root and each word with dependents, a rule such as `ROOT -> nsubj VBD dobj punct`."""
    found = []
    for span in parses.spans():
        tags, relations, heads = (each[span].tolist() for each in (parses.tags, parses.relations, parses.heads))
        parts: dict[int, list[str]] = {head: [] for head in heads}
        for word, head in enumerate(heads):
            if word in parts:
                parts[word].append(tags[word])
            if head != word:
                parts[head].append(relations[word])
        found.append([f"{relations[head]} -> {' '.join(each)}" for head, each in parts.items()])
    return found
