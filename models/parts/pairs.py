"""Every ordered pair of sentences within a document, laid end to end so that none is padding.

Q counts the pairs of a batch: for each document its n * n, row by row, a sentence with itself included.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from cohlab.models.batch import Batch
from cohlab.models.parts.devices import cells_of, to_device


@dataclass(frozen=True)
class Pairs:
    mask: Tensor  # [D, N, N] true where there is a pair
    first: Tensor  # [Q] index into S
    second: Tensor  # [Q] index into S
    mirror: Tensor  # [Q] the same pair the other way round
    rows: Tensor  # [S] the pair of each sentence with its document's first; that with the j-th is j further on
    within: Tensor  # [S] each sentence's index within its document

    @classmethod
    def of(cls, batch: Batch) -> "Pairs":
        host = batch.host
        mask = host.mask[:, :, None] & host.mask[:, None, :]
        document, i, j = mask.nonzero(as_tuple=True)
        first, second = host.starts[document] + i, host.starts[document] + j
        partners = torch.repeat_interleave(host.sizes, host.sizes)
        rows = partners.cumsum(0) - partners
        mask, first, second, mirror, rows = (
            to_device(each, batch.device) for each in (mask, first, second, rows[second] + i, rows)
        )
        return cls(mask, first, second, mirror, rows, batch.cells[1])

    @cached_property
    def cells(self) -> tuple[Tensor, ...]:
        """Of `mask`."""
        return cells_of(self.mask, self.mask.device)

    def index(self, first: Tensor, second: Tensor) -> Tensor:
        """Into Q, for sentences of one document that are given as indices into S."""
        return self.rows[first] + self.within[second]

    def by_document(self, values: Tensor) -> Tensor:
        """[Q, ...] to [D, N, N, ...], padded with zeros."""
        padded = values.new_zeros(*self.mask.shape, *values.shape[1:])
        padded[self.cells] = values
        return padded
