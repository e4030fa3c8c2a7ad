"""A vocabulary with its vectors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.corpus.text.tokens import PADDING, UNKNOWN


@dataclass(frozen=True)
class WordVectors:
    words: list[str]  # without padding and the unknown word
    vectors: NDArray[np.float32]
    covered: list[str]  # the words whose vector was trained or loaded rather than drawn at random

    @property
    def vocabulary(self) -> list[str]:
        return [PADDING, UNKNOWN, *self.words]

    @property
    def embeddings(self) -> NDArray[np.float32]:
        return np.pad(self.vectors, [(2, 0), (0, 0)])
