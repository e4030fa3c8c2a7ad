"""The explanation of one text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cohlab.platform.explanation.probing import Copy, Probe, expected_places, temperature
from cohlab.platform.explanation.words import WORD, Method, removal_shifts, word_effects


@dataclass(frozen=True)
class Word:
    word: str
    start: int  # in the sentence's text
    effect: float  # places; negative if the word moves its sentence earlier


@dataclass(frozen=True)
class Influence:
    index: int  # of the other sentence
    effect: int  # places among the rest; negative if the other's presence moves this sentence earlier


@dataclass(frozen=True)
class Sentence:
    text: str
    place: int  # in the predicted order, from 0
    expected_place: float  # what the words' effects are changes of
    words: list[Word]
    moved_by: list[Influence]


@dataclass(frozen=True)
class Removal:
    """Sums over a text's sentences; see `words.removal_shifts`."""

    sentences: int
    top: float
    random: float


@dataclass(frozen=True)
class Explanation:
    id: str
    order: list[int]  # indices of the given sentences, as `order` predicts it
    sentences: list[Sentence]  # as given
    removal: Removal


def explain_text(probe: Probe, name: str, sentences: Sequence[str], method: Method = "occlusion") -> Explanation:
    """There must be two or more `sentences`."""
    text, size = Copy.of(sentences), len(sentences)
    (order,) = probe.orders([text])
    scores = probe.place_scores([text] * size, range(size), order)
    scale = temperature(scores)
    places, effects = expected_places(scores, scale), word_effects(probe, text, order, scale, method)
    moved_by, explained = influences(probe, text, order), []
    for index, sentence in enumerate(sentences):
        pairs = zip(WORD.finditer(sentence), effects[index], strict=True)
        words = [Word(match[0], match.start(), effect) for match, effect in pairs]
        explained.append(Sentence(sentence, order.index(index), float(places[index]), words, moved_by[index]))
    shifts = removal_shifts(probe, text, order, effects)
    return Explanation(name, order, explained, Removal(len(shifts), *np.sum(shifts, axis=0).tolist()))


def influences(probe: Probe, text: Copy, order: Sequence[int]) -> list[list[Influence]]:
    """For each sentence, the others without which the model puts it elsewhere among the rest.

    There are none for a model that places each sentence by itself.
    """
    found: list[list[Influence]] = [[] for _ in order]
    for gone, shorter in enumerate(probe.orders([text.without(index) for index in range(len(order))])):
        without = [each + (each >= gone) for each in shorter]
        for place, index in enumerate(each for each in order if each != gone):
            if effect := place - without.index(index):
                found[index].append(Influence(gone, effect))
    return found
