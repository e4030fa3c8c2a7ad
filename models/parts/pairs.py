"""Every ordered pair of sentences within a document, laid end to end so that none is padding.

Q counts the pairs of a batch: for each document its n * n, row by row, a sentence with itself included.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor

from cohlab.models.batch import Batch
from cohlab.models.parts.devices import cells_of, to_device


@dataclass(frozen=True)
class Pairs:
    """The indices that lead from sentences to their pairs, and back."""

    mask: Tensor  # [D, N, N] true where there is a pair
    first: Tensor  # [Q] index into S
    second: Tensor  # [Q] index into S
    mirror: Tensor  # [Q] the same pair the other way round
    rows: Tensor  # [S] the pair of each sentence with its document's first; that with the j-th is j further on
    within: Tensor  # [S] each sentence's index within its document

    @classmethod
    def of(cls, batch: Batch) -> "Pairs":
        """Return the pairs of a batch, on its device."""
        host, send = batch.host, partial(to_device, device=batch.device)
        mask = host.mask[:, :, None] & host.mask[:, None, :]
        document, i, j = mask.nonzero(as_tuple=True)
        first, second = host.starts[document] + i, host.starts[document] + j
        partners = torch.repeat_interleave(host.sizes, host.sizes)  # [S]
        rows = partners.cumsum(0) - partners
        mirror = rows[second] + i
        return cls(send(mask), send(first), send(second), send(mirror), send(rows), within=batch.cells[1])

    @cached_property
    def cells(self) -> tuple[Tensor, ...]:
        """Each pair's document, first sentence and second sentence: the true cells of `mask`."""
        return cells_of(self.mask, self.mask.device)

    def index(self, first: Tensor, second: Tensor) -> Tensor:
        """Return the index into Q of each pair of sentences of one document, given as indices into S."""
        return self.rows[first] + self.within[second]

    def by_document(self, values: Tensor) -> Tensor:
        """Arrange `values` [Q, ...] as [D, N, N, ...], padded with zeros."""
        padded = values.new_zeros(*self.mask.shape, *values.shape[1:])
        padded[self.cells] = values
        return padded
