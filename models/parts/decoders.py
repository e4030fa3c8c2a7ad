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
    """The settings of a model that orders by search."""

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
        """The indices of the `free` sentences. Unlike the mask itself, they select without waiting for a GPU."""
        count, width, size = self.free.shape
        return counted_cells(self.free, count * width * (size - self.prefix.shape[2]))


Extend = Callable[[Beams], Tensor]  # [G, K, n]: the score of each prefix with each sentence added


def sort(batch: Batch, keys: Tensor) -> Tensor:
    """Return [D, N] the orders that sort each document's sentences by rising `keys` [S]."""
    return batch.by_document(keys).masked_fill(~batch.mask, torch.inf).argsort(dim=1, stable=True)


def beam_search(batch: Batch, extend: Extend, width: int, wanted: Tensor | None = None) -> Tensor:
    """Return [D, N] the best orders that a beam of this width finds. A width of 1 is greedy decoding.

    Given a mask `wanted` [D], the rows of the other documents are the identity.
    """
    orders = batch.places.repeat(len(batch.sizes), 1)
    sizes = on_host(batch.sizes)
    if wanted is not None:
        sizes = sizes.masked_fill(on_host(wanted).logical_not(), 0)
    search_equal_sizes = _search_on_host if orders.is_cpu else _search_on_device
    for size in sizes[sizes > 1].unique().tolist():
        of_this_size = to_device((sizes == size).nonzero()[:, 0], batch.device)
        most_beams = min(width, factorial(size))
        for documents in of_this_size.split(max(1, CANDIDATES // (most_beams * size))):
            sentences = batch.starts[documents, None] + batch.places[:size]
            orders[documents, :size] = search_equal_sizes(documents, sentences, extend, width)
    return orders


def _search_on_device(documents: Tensor, sentences: Tensor, extend: Extend, width: int) -> Tensor:
    """Return [G, n] the best orders. Nothing is read back, so the host can queue the steps ahead of the GPU."""
    count, size = sentences.shape
    # Each beam's line holds the placed sentences in their order, then the free ones.
    lines = torch.arange(size, device=sentences.device).repeat(count, 1, 1)  # [G, K, n]
    free = torch.ones_like(lines, dtype=torch.bool)
    totals = lines.new_zeros(count, 1, dtype=torch.float32)
    for step in range(size):
        free_count = size - step
        extended = extend(Beams(documents, sentences, lines[..., :step], free, totals)).detach()
        scores = extended.gather(2, lines[..., step:]).flatten(1)  # [G, K * free_count]
        kept = 1 if free_count == 1 else min(width, scores.shape[1])
        totals, best = scores.topk(kept)

        # Each new beam copies its parent, and swaps the chosen sentence into this step's place.
        parent = (best // free_count)[..., None].expand(-1, -1, size)
        chosen_place = (step + best % free_count)[..., None]
        lines = lines.gather(1, parent)
        chosen = lines.gather(2, chosen_place)
        lines = lines.scatter(2, chosen_place, lines[..., step, None])
        lines[..., step] = chosen[..., 0]
        free = free.gather(1, parent).scatter(2, chosen, False)
    return lines[:, 0]


def _search_on_host(documents: Tensor, sentences: Tensor, extend: Extend, width: int) -> Tensor:
    """Do `_search_on_device` in NumPy, which selects and copies short rows several times as fast on a CPU."""
    count, size = sentences.shape
    lines = np.tile(np.arange(size), (count, 1))  # [G * K, n]
    free = np.ones((count, size), bool)
    totals = np.zeros(count, np.float32)
    for step in range(size):
        free_count = size - step
        beams = len(lines) // count
        state = (torch.from_numpy(array).unflatten(0, (count, beams)) for array in (lines[:, :step], free, totals))
        extended = extend(Beams(documents, sentences, *state)).detach().flatten(0, 1)
        scores = extended.gather(1, torch.from_numpy(lines[:, step:])).numpy().reshape(count, -1)
        kept = 1 if free_count == 1 else min(width, scores.shape[1])
        best = np.argpartition(scores, -kept)[:, -kept:]
        best = (best + np.arange(count)[:, None] * scores.shape[1]).ravel()  # index into the flattened scores
        totals = scores.take(best)

        parent = best // free_count
        lines, free = lines.take(parent, axis=0), free.take(parent, axis=0)
        row_starts = np.arange(len(best)) * size
        chosen_place = row_starts + step + best - parent * free_count  # index into the flattened lines
        chosen = lines.take(chosen_place)
        lines.ravel()[chosen_place] = lines[:, step]
        lines[:, step] = chosen
        free.ravel()[row_starts + chosen] = False
    return torch.from_numpy(lines)


def exhaustive(batch: Batch, score: Callable[[Tensor], Tensor], limit: int) -> Tensor:
    """Return [D, N] the best of all orders for documents of at most `limit` sentences; else the identity."""
    sizes = on_host(batch.sizes)
    short_sizes = sizes[sizes <= limit].unique().tolist()
    most_orders = factorial(max(short_sizes, default=1))
    orders = torch.arange(len(batch.places)).repeat(len(sizes), most_orders, 1)  # [D, P, N]
    for size in short_sizes:
        all_orders = torch.tensor(list(permutations(range(size))))
        orders[sizes == size, : len(all_orders), :size] = all_orders
    orders = to_device(orders, batch.device)
    best = score(orders).argmax(dim=1) if short_sizes else torch.zeros_like(batch.sizes)
    return orders[torch.arange(len(best), device=best.device), best]


def search(batch: Batch, config: SearchConfig, extend: Extend, score: Callable[[Tensor], Tensor]) -> Tensor:
    """Return [D, N] the best orders, by exhaustive search for short documents and by beam search for the rest."""
    is_long = to_device(on_host(batch.sizes) > config.exhaustive_up_to, batch.device)
    by_beam = beam_search(batch, extend, config.beam_width, is_long)
    return torch.where(is_long[:, None], by_beam, exhaustive(batch, score, config.exhaustive_up_to))
