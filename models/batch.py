"""What a model is given.

Shapes, here and in every model:

    D documents      S sentences in the batch      T tokens in the batch
    N sentences of the batch's longest document    P orders of each document
    V vocabulary     E word vector                 F sentence vector          H hidden layer

A lower-case n is the number of sentences in one document. A file that needs more letters defines them.

An *order* lists a document's sentences by their index within the document, first to last. Orders are
padded to N with the identity (n, n+1, ...), so every row is a permutation and can be argsorted: `order.argsort()`
gives each sentence's position. `gold` is the true order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cohlab.models.parts.devices import cells_of, on_host, to_device
from cohlab.models.parts.parses import Parses


def scramble(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Hash each key with SplitMix64, so that keys which differ in any bit give unrelated results."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


@dataclass(frozen=True)
class Batch:
    """Documents whose sentences are shuffled, laid end to end without padding."""

    tokens: Tensor  # [T] vocabulary rows; 0 is padding and 1 any unknown word
    lengths: Tensor  # [S] tokens of each sentence, at least 1
    sizes: Tensor  # [D] sentences of each document, at least 1
    seeds: NDArray[np.uint64]  # [D] for `random`
    text: Sequence[str] | None = None  # [S], if the model reads "text"
    vectors: Tensor | None = None  # [S, F], if the model reads "vectors"
    parses: Parses | None = None  # if the model reads "parses"

    @property
    def device(self) -> torch.device:
        """The device that holds the tensors."""
        return self.sizes.device

    @property
    def host(self) -> "Batch":
        """This batch on the CPU, where its sizes and masks can be read without waiting for a GPU."""
        return self if self.sizes.is_cpu else self._host

    @cached_property
    def _host(self) -> "Batch":
        return self._mapped(on_host)

    @cached_property
    def places(self) -> Tensor:
        """[N] the indices 0, 1, 2, ..."""
        return torch.arange(int(on_host(self.sizes).max()), device=self.device)

    @cached_property
    def mask(self) -> Tensor:
        """[D, N] true where there is a sentence."""
        return self.places < self.sizes[:, None]

    @cached_property
    def starts(self) -> Tensor:
        """[D] index into S of each document's first sentence."""
        return self.sizes.cumsum(0) - self.sizes

    @cached_property
    def cells(self) -> tuple[Tensor, ...]:
        """[S] each sentence's document, and [S] its index within it."""
        return cells_of(torch.arange(len(self.places)) < on_host(self.sizes)[:, None], self.device)

    def by_document(self, values: Tensor) -> Tensor:
        """Arrange `values` [S, ...] as [D, N, ...], padded with zeros. `result[batch.cells]` undoes it."""
        padded = values.new_zeros(len(self.sizes), len(self.places), *values.shape[1:])
        padded[self.cells] = values
        return padded

    def random(self, stream: int, *shape: int) -> Tensor:
        """Return [D, *shape] numbers uniform on [0, 1). Each `stream` is an independent draw.

        An entry depends on its document's seed and its own index alone, not on the rest of the batch.
        Models sample with this so that several workers compute the same gradients as one.
        """
        keys = scramble(scramble(self.seeds) + np.uint64(stream))
        for size in shape:
            keys = scramble(np.add.outer(keys, np.arange(size, dtype=np.uint64)))
        uniform = (keys >> np.uint64(40)).astype(np.float32) / 2**24
        return to_device(uniform, self.device)

    def shuffles(self, stream: int, count: int) -> Tensor:
        """Return [D, count, N] random orders."""
        keys = self.random(stream, count, len(self.places))
        return torch.where(self.mask[:, None], keys, 1.0 + self.places).argsort(dim=-1, stable=True)

    def to(self, device: torch.device) -> "Batch":
        """Return this batch on `device`."""
        return self._mapped(lambda tensor: to_device(tensor, device))

    def pin_memory(self) -> "Batch":
        """Return this batch in pinned memory, from which a GPU copies without blocking."""
        return self._mapped(Tensor.pin_memory)

    def _mapped(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        vectors = None if self.vectors is None else change(self.vectors)
        return replace(
            self, tokens=change(self.tokens), lengths=change(self.lengths), sizes=change(self.sizes), vectors=vectors
        )
