"""The explanation of one text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cohlab.platform.explanation.probe import Copy, Probe, expected_places, temperature
from cohlab.platform.explanation.words import WORD, Method, removal_shifts, word_effects


@dataclass(frozen=True)
class Word:
    """A word, and how far it moves its sentence."""

    word: str
    start: int  # in the sentence's text
    effect: float  # places; negative if the word moves its sentence earlier


@dataclass(frozen=True)
class Influence:
    """How far the presence of another sentence moves this one."""

    index: int  # of the other sentence
    effect: int  # places among the rest; negative if the other's presence moves this sentence earlier


@dataclass(frozen=True)
class Sentence:
    """A sentence's predicted place, and the words and other sentences that put it there."""

    text: str
    place: int  # in the predicted order, from 0
    expected_place: float  # what the words' effects are changes of
    words: list[Word]
    moved_by: list[Influence]


@dataclass(frozen=True)
class Removal:
    """The places that a text's sentences move in all without their `top` or `random` words; see `removal_shifts`."""

    sentences: int
    top: float
    random: float


@dataclass(frozen=True)
class Explanation:
    """Why a model orders one text as it does."""

    id: str
    order: list[int]  # indices of the given sentences, as `order` predicts it
    sentences: list[Sentence]  # as given
    removal: Removal


def explain_text(probe: Probe, name: str, sentences: Sequence[str], method: Method = "occlusion") -> Explanation:
    """Explain the order that the model gives a text of two or more `sentences`."""
    text = Copy.of(sentences)
    size = len(sentences)
    (order,) = probe.orders([text])
    scores = probe.place_scores([text] * size, range(size), order)
    scale = temperature(scores)
    places = expected_places(scores, scale)
    effects = word_effects(probe, text, order, scale, method)
    moved_by = influences(probe, text, order)
    explained = []
    for index, sentence in enumerate(sentences):
        pairs = zip(WORD.finditer(sentence), effects[index], strict=True)
        words = [Word(match[0], match.start(), effect) for match, effect in pairs]
        explained.append(Sentence(sentence, order.index(index), float(places[index]), words, moved_by[index]))
    shifts = removal_shifts(probe, text, order, effects)
    return Explanation(name, order, explained, Removal(len(shifts), *np.sum(shifts, axis=0).tolist()))


def influences(probe: Probe, text: Copy, order: Sequence[int]) -> list[list[Influence]]:
    """Return, for each sentence, the others without which the model puts it elsewhere among the rest.

    There are none for a model that places each sentence by itself.
    """
    moved_by: list[list[Influence]] = [[] for _ in order]
    shorter_orders = probe.orders([text.without(index) for index in range(len(order))])
    for removed, shorter_order in enumerate(shorter_orders):
        order_with = [index for index in order if index != removed]
        order_without = [index if index < removed else index + 1 for index in shorter_order]  # in the text's indices
        for place, index in enumerate(order_with):
            effect = place - order_without.index(index)
            if effect:
                moved_by[index].append(Influence(removed, effect))
    return moved_by
