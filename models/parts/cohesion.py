"""Measure how close each sentence is to those before it, in its words and in its meaning.

Closeness looks back a few sentences only, or it would grow with the text's length. Long repeats count from anywhere.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from cohlab.models.parts.devices import to_device
from cohlab.models.parts.layers import take
from cohlab.models.parts.word_pieces import Pieces

LOOK_BACK = 3  # sentences
SHORT_RUNS = (1, 2)  # runs of this many pieces recur in any text that keeps to its subject
LONG_RUNS = (4, 7)  # and these in a redundant one
ECHO_COUNT = len(SHORT_RUNS + LONG_RUNS)
SIMILARITY_COUNT = 3


def echoes(text: Sequence[Pieces]) -> Iterator[list[float]]:
    """Yield for each sentence, and each length of run, the share of its runs of pieces that repeat earlier ones."""
    last_seen: dict[Pieces, int] = {}  # the place of the latest sentence that holds each run
    for place, pieces in enumerate(text):
        shares, all_runs = [], []
        for length in SHORT_RUNS + LONG_RUNS:
            earliest = max(0, place - LOOK_BACK) if length in SHORT_RUNS else 0
            runs = [pieces[start : start + length] for start in range(len(pieces) - length + 1)]
            shares.append(sum(last_seen.get(run, -1) >= earliest for run in runs) / max(1, len(runs)))
            all_runs += runs
        last_seen.update(dict.fromkeys(all_runs, place))
        yield shares


def earlier_vectors(vectors: Tensor, sizes: Sequence[int]) -> Tensor:
    """Return [sentences, LOOK_BACK, F] the vectors before each sentence, the nearest first; zeros before a text starts.

    `vectors` [sentences, F] lays texts of these `sizes` end to end.
    """
    places = torch.tensor([place for size in sizes for place in range(size)])
    steps = torch.arange(1, LOOK_BACK + 1)
    rows = (torch.arange(len(places))[:, None] - steps).where(places[:, None] >= steps, len(places))
    return take(nn.functional.pad(vectors, (0, 0, 0, 1)), to_device(rows, vectors.device))


def similarities(vectors: Tensor, earlier: Tensor) -> Tensor:
    """Return [sentences, 3] each vector's cosine with the previous one, the closest earlier one, and their sum."""
    each = nn.functional.cosine_similarity(vectors[:, None], earlier, dim=2)  # [sentences, LOOK_BACK]
    with_sum = nn.functional.cosine_similarity(vectors, earlier.sum(1), dim=1)
    return torch.stack([each[:, 0], each.amax(1), with_sum], dim=1)
