"""Batches of judged texts. A model learns from which of two texts people preferred, whatever the ratings' scale.

Texts are compared within short lists: a pair, or a few texts of one group. A list is never parted, so several workers
compute the same gradients as one.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cohlab.platform.corpus.documents import Documents
from cohlab.platform.evaluation.agreement_metrics import rows_by_label

LIST_SIZE = 4  # rated texts; each is compared with the others of its list

Indices = NDArray[np.int64]


class ComparedTexts:
    """Judged training texts, in the sets within which their ratings can be compared."""

    def __init__(self, documents: Documents) -> None:
        rating, group, pair = documents.column("judgement").flatten()
        self._ratings = rating.to_numpy()
        self.list_size = LIST_SIZE if pair.null_count else 2
        sets = rows_by_label(group.fill_null("") if pair.null_count else pair) if len(documents) else []
        self._sets = [indices for indices in sets if np.ptp(self._ratings[indices]) > 0]

    def lists(self, random: np.random.Generator) -> list[Indices]:
        """Deal each set's texts into lists at random. There are always equally many lists."""
        lists = []
        for indices in self._sets:
            lists += np.array_split(random.permutation(indices), -(-len(indices) // self.list_size))
        return [lists[number] for number in random.permutation(len(lists))]

    def pairs(self, lists: Sequence[Indices]) -> Tensor:
        """Return [K, 2] a better and a worse text for each comparison, as places in the lists laid end to end."""
        ratings = self._ratings[np.concatenate(lists)]
        list_of = np.repeat(np.arange(len(lists)), [len(indices) for indices in lists])
        is_better = (ratings[:, None] > ratings) & (list_of[:, None] == list_of)
        return torch.from_numpy(np.argwhere(is_better))
