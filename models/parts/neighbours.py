"""Order sentences by how well each follows another, for a model that is too slow to score many whole orders."""

from collections.abc import Callable, Sequence
from itertools import permutations

import torch
from torch import Tensor

from cohlab.models.batch import Batch
from cohlab.models.parts.decoders import Beams, Extend
from cohlab.models.parts.devices import to_device

# Returns [texts] how well the last sentence of each text fits there. A text is one or two indices into S.
LastFit = Callable[[Sequence[Sequence[int]]], Tensor]


def by_neighbours(batch: Batch, last_fit: LastFit) -> Extend:
    """Return the extension that adds up the first sentence's fit alone, and each other's after the one before it."""
    cells: list[tuple[int, int, int]] = []  # the document, the earlier sentence and the later one
    texts: list[list[int]] = []
    for document, (start, size) in enumerate(zip(batch.host.starts.tolist(), batch.host.sizes.tolist(), strict=True)):
        for sentence in range(size):
            cells.append((document, sentence, sentence))
            texts.append([start + sentence])
        for earlier, later in permutations(range(size), 2):
            cells.append((document, earlier, later))
            texts.append([start + earlier, start + later])
    fits = last_fit(texts)
    table = fits.new_zeros(*batch.mask.shape, len(batch.places))  # [D, N, N]; the diagonal holds the fits alone
    table[to_device(torch.tensor(cells), batch.device).unbind(1)] = fits

    def extend(beams: Beams) -> Tensor:
        size = beams.free.shape[2]
        if beams.prefix.shape[2] == 0:
            return table.diagonal(dim1=1, dim2=2)[beams.documents, None, :size]
        return beams.totals[..., None] + table[beams.documents[:, None], beams.prefix[..., -1], :size]

    return extend
