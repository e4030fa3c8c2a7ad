"""Where texts break: each one as it is written, with its weak transitions marked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cohlab.platform.store.failure import RunFailed
from cohlab.platform.trained.sentence_fit import SentenceFit

WEAK_SHARE = 0.2  # of all the transitions; each model has its own scale, so no fixed fit can count as weak


@dataclass(frozen=True)
class MarkedSentence(SentenceFit):
    """A sentence with its fit, and whether the transition into it is weak."""

    weak: bool


@dataclass(frozen=True)
class MarkedText:
    """A text's sentences in their written order."""

    id: str
    sentences: list[MarkedSentence]


def mark_weak_transitions(texts: Sequence[tuple[str, Sequence[SentenceFit]]]) -> list[MarkedText]:
    """Mark the lowest fifth of the fits of all these texts, which are given as ids and sentences.

    Equal fits are marked alike, and only if more fits are above them than below. So if all are equal, none is weak.
    """
    fits = np.sort([sentence.fit for _, sentences in texts for sentence in sentences if sentence.fit is not None])
    if not np.isfinite(fits).all():
        raise RunFailed("The model's scores are not finite.")

    def is_weak(fit: float | None) -> bool:
        if fit is None:
            return False
        below = int(fits.searchsorted(fit, "left"))
        above = len(fits) - int(fits.searchsorted(fit, "right"))
        return below / len(fits) < WEAK_SHARE and below < above

    return [
        MarkedText(name, [MarkedSentence(sentence.text, sentence.fit, is_weak(sentence.fit)) for sentence in sentences])
        for name, sentences in texts
    ]
