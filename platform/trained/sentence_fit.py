"""How well each sentence follows the one before it, from any model's scores.

For a model that judges only order, a sentence's fit is the score of a pair: the sentence before it, and itself. Any
other model's score of the pair is about the mean of two parts, of which the first is its score of the sentence before,
alone. The fit is then the second part, 2 * pair - alone, so that a poor sentence does not pull down its successor.

The window is the same at every position, so fits can be compared along a text. A longer one would be cut short at the
second sentence, and a model's scores of two and of three sentences are not quite on one scale.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.corpus.leaks import Removal

Scorer = Callable[[list[list[str]]], NDArray[np.float64]]  # a score for each text, given as its sentences


@dataclass(frozen=True)
class SentenceFit:
    """A sentence, and how well it follows what precedes it. Higher is better."""

    text: str
    fit: float | None  # None for the first, and for one that is blank or nothing but a leak


def sentence_fits(
    texts: Sequence[Sequence[str]], score: Scorer, removal: Removal, judges_only_order: bool
) -> list[list[SentenceFit]]:
    """Return every sentence of each text with its fit. Those that the model would not read are passed over."""
    transitions = [
        (row, before, after)
        for row, sentences in enumerate(texts)
        for before, after in pairwise(_readable(sentences, removal))
    ]
    scores = score([[texts[row][before], texts[row][after]] for row, before, after in transitions])
    if not judges_only_order:
        scores = 2 * scores - score([[texts[row][before]] for row, before, _ in transitions])
    fits = {(row, after): fit for (row, _, after), fit in zip(transitions, scores.tolist(), strict=True)}
    return [
        [SentenceFit(sentence, fits.get((row, index))) for index, sentence in enumerate(sentences)]
        for row, sentences in enumerate(texts)
    ]


def _readable(sentences: Sequence[str], removal: Removal) -> list[int]:
    """Return the indices of the sentences that are not blank, and of which something is left without the leaks."""
    return [index for index, sentence in enumerate(sentences) if sentence.strip() and removal.apply([sentence])]
