"""Turn a model's scores into orders, for a whole batch at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from math import factorial

import numpy as np
import torch
from torch import Tensor

from cohlab.models.batch import Batch
from cohlab.models.config import Config, option
from cohlab.models.parts.devices import counted_cells, on_host, to_device

CANDIDATES = 1 << 16  # (document, beam, sentence) triples scored at once; bounds the memory


@dataclass(frozen=True, kw_only=True)
class SearchConfig(Config):
    beam_width: int = option(8, "orders kept at each step; 1 is greedy", low=1, high=10000, decoding=True)
    exhaustive_up_to: int = option(
        0, "try every order of documents with at most this many sentences", low=0, high=5, decoding=True
    )


@dataclass(frozen=True)
class Beams:
    """K partial orders, t sentences long, for each of G documents of n sentences."""

    documents: Tensor  # [G] index into D
    sentences: Tensor  # [G, n] index into S
    prefix: Tensor  # [G, K, t] the sentences placed so far
    free: Tensor  # [G, K, n] true for the others
    totals: Tensor  # [G, K] the score of each prefix

    @cached_property
    def cells(self) -> tuple[Tensor, ...]:
        """The indices of all that is `free`; unlike the mask itself, they select without waiting for a GPU."""
        count, width, size = self.free.shape
        return counted_cells(self.free, count * width * (size - self.prefix.shape[2]))


Extend = Callable[[Beams], Tensor]  # [G, K, n]: the score of each prefix with each sentence added


def sort(batch: Batch, keys: Tensor) -> Tensor:
    """[D, N] by rising `keys` [S]."""
    return batch.by_document(keys).masked_fill(~batch.mask, torch.inf).argsort(dim=1, stable=True)


def beam_search(batch: Batch, extend: Extend, width: int, wanted: Tensor | None = None) -> Tensor:
    """[D, N] for the `wanted` documents [D] (by default all); the other rows are the identity.

    A width of 1 is greedy decoding.
    """
    orders = batch.places.repeat(len(batch.sizes), 1)
    sizes = on_host(batch.sizes) if wanted is None else on_host(batch.sizes) * on_host(wanted)
    search_equal_sizes = _search_on_host if orders.is_cpu else _search_on_device
    for size in sizes[sizes > 1].unique().tolist():
        widest, equal = min(width, factorial(size)), to_device((sizes == size).nonzero()[:, 0], batch.device)
        for documents in equal.split(max(1, CANDIDATES // (widest * size))):
            sentences = batch.starts[documents, None] + batch.places[:size]
            orders[documents, :size] = search_equal_sizes(documents, sentences, extend, width)
    return orders


def _search_on_device(documents: Tensor, sentences: Tensor, extend: Extend, width: int) -> Tensor:
    """Nothing is read back, so the host can queue the steps ahead of the GPU."""
    count, size = sentences.shape
    # Each beam's line holds the placed sentences in their order, then the free ones.
    lines = torch.arange(size, device=sentences.device).repeat(count, 1, 1)
    free, totals = torch.ones_like(lines, dtype=torch.bool), lines.new_zeros(count, 1, dtype=torch.float32)
    for step in range(size):
        extended = extend(Beams(documents, sentences, lines[..., :step], free, totals)).detach()
        scores = extended.gather(2, lines[..., step:]).flatten(1)
        totals, best = scores.topk(1 if step == size - 1 else min(width, scores.shape[1]))
        parent, place = (
            (best // (size - step))[..., None].expand(-1, -1, size),
            (step + best % (size - step))[..., None],
        )
        lines = lines.gather(1, parent)
        chosen = lines.gather(2, place)
        lines, free = lines.scatter(2, place, lines[..., step, None]), free.gather(1, parent).scatter(2, chosen, False)
        lines[..., step] = chosen[..., 0]
    return lines[:, 0]


def _search_on_host(documents: Tensor, sentences: Tensor, extend: Extend, width: int) -> Tensor:
    """The same in NumPy, which selects and copies short rows several times as fast as torch does on a CPU."""
    count, size = sentences.shape
    lines, free = np.tile(np.arange(size), (count, 1)), np.ones((count, size), bool)
    totals, beams = np.zeros(count, np.float32), 1
    for step in range(size):
        state = (torch.from_numpy(each).unflatten(0, (count, beams)) for each in (lines[:, :step], free, totals))
        extended = extend(Beams(documents, sentences, *state)).detach().flatten(0, 1)
        scores = extended.gather(1, torch.from_numpy(lines[:, step:])).numpy().reshape(count, -1)
        kept = 1 if step == size - 1 else min(width, scores.shape[1])
        best = np.argpartition(scores, -kept)[:, -kept:]
        best = (best + np.arange(count)[:, None] * scores.shape[1]).ravel()
        parent, totals, beams = best // (size - step), scores.take(best), kept
        lines, free = lines.take(parent, axis=0), free.take(parent, axis=0)
        rows = np.arange(len(best)) * size
        place = rows + step + best - parent * (size - step)
        chosen = lines.take(place)
        lines.ravel()[place], lines[:, step], free.ravel()[rows + chosen] = lines[:, step], chosen, False
    return torch.from_numpy(lines)


def exhaustive(batch: Batch, score: Callable[[Tensor], Tensor], limit: int) -> Tensor:
    """[D, N] the best of all orders for documents of at most `limit` sentences; else the identity."""
    sizes = on_host(batch.sizes)
    short = sizes[sizes <= limit].unique().tolist()
    orders = torch.arange(len(batch.places)).repeat(len(sizes), factorial(max(short, default=1)), 1)
    for size in short:
        every = torch.tensor(list(permutations(range(size))))
        orders[sizes == size, : len(every), :size] = every
    orders = to_device(orders, batch.device)
    best = score(orders).argmax(dim=1) if short else torch.zeros_like(batch.sizes)
    return orders[torch.arange(len(best), device=best.device), best]


def search(batch: Batch, config: SearchConfig, extend: Extend, score: Callable[[Tensor], Tensor]) -> Tensor:
    """[D, N] by exhaustive search for short documents, and by beam search for the rest."""
    long = to_device(on_host(batch.sizes) > config.exhaustive_up_to, batch.device)
    by_beam = beam_search(batch, extend, config.beam_width, long)
    return torch.where(long[:, None], by_beam, exhaustive(batch, score, config.exhaustive_up_to))
