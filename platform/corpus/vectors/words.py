"""A vocabulary with its vectors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.corpus.text.tokens import PADDING, UNKNOWN


@dataclass(frozen=True)
class WordVectors:
    """Words and their vectors, one row for each word."""

    words: list[str]  # without padding and the unknown word
    vectors: NDArray[np.float32]
    covered: list[str]  # the words whose vector was trained or loaded rather than drawn at random

    @property
    def vocabulary(self) -> list[str]:
        """The words, after the two special ones for padding and for an unknown word."""
        return [PADDING, UNKNOWN, *self.words]

    @property
    def embeddings(self) -> NDArray[np.float32]:
        """A row for each word of the `vocabulary`. Those of the two special words are zeros."""
        return np.pad(self.vectors, [(2, 0), (0, 0)])
