"""Turn a model's scores into orders, for a whole batch at once."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations
from math import factorial

import torch
from torch import Tensor

from cohlab.models.batch import Batch
from cohlab.models.config import Config, option

CANDIDATES = 1 << 14  # (document, beam, sentence) triples scored at once; bounds the memory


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


Extend = Callable[[Beams], Tensor]  # [G, K, n]: the score of each prefix with each sentence added


def sort(batch: Batch, keys: Tensor) -> Tensor:
    """[D, N] by rising `keys` [S]."""
    return batch.by_document(keys).masked_fill(~batch.mask, torch.inf).argsort(dim=1, stable=True)


def beam_search(batch: Batch, extend: Extend, width: int, wanted: Tensor | None = None) -> Tensor:
    """[D, N] for the `wanted` documents [D] (by default all); the other rows are the identity.

    A width of 1 is greedy decoding.
    """
    orders = batch.places.repeat(len(batch.sizes), 1)
    sizes = batch.sizes if wanted is None else batch.sizes * wanted
    for size in sizes[sizes > 1].unique().tolist():
        widest = min(width, factorial(size))
        for documents in (sizes == size).nonzero()[:, 0].split(max(1, CANDIDATES // (widest * size))):
            sentences = batch.starts[documents, None] + batch.places[:size]
            orders[documents, :size] = _search_equal_sizes(documents, sentences, extend, width)
    return orders


def _search_equal_sizes(documents: Tensor, sentences: Tensor, extend: Extend, width: int) -> Tensor:
    count, size = sentences.shape
    prefix = sentences.new_zeros(count, 1, 0)
    free = torch.ones(count, 1, size, dtype=torch.bool, device=sentences.device)
    totals = torch.zeros(count, 1, device=sentences.device)
    for step in range(size):
        scores = extend(Beams(documents, sentences, prefix, free, totals))
        # Free sentences are kept above -inf, so that the result is a permutation whatever the scores.
        scores = scores.nan_to_num().masked_fill(~free, -torch.inf)
        totals, best = scores.flatten(1).topk(min(width, prefix.shape[1] * (size - step)))
        parent, chosen = (best // size)[..., None], (best % size)[..., None]
        prefix = torch.cat([prefix.gather(1, parent.expand(-1, -1, step)), chosen], dim=2)
        free = free.gather(1, parent.expand(-1, -1, size)).scatter(2, chosen, False)
    return prefix[:, 0]


def exhaustive(batch: Batch, score: Callable[[Tensor], Tensor], limit: int) -> Tensor:
    """[D, N] the best of all orders for documents of at most `limit` sentences; else the identity."""
    short = batch.sizes[batch.sizes <= limit].unique().tolist()
    orders = batch.places.repeat(len(batch.sizes), factorial(max(short, default=1)), 1)
    for size in short:
        every = torch.tensor(list(permutations(range(size))), device=orders.device)
        orders[batch.sizes == size, : len(every), :size] = every
    best = score(orders).argmax(dim=1) if short else torch.zeros_like(batch.sizes)
    return orders[torch.arange(len(best), device=best.device), best]


def search(batch: Batch, config: SearchConfig, extend: Extend, score: Callable[[Tensor], Tensor]) -> Tensor:
    """[D, N] by exhaustive search for short documents, and by beam search for the rest."""
    long = batch.sizes > config.exhaustive_up_to
    by_beam = beam_search(batch, extend, config.beam_width, long)
    return torch.where(long[:, None], by_beam, exhaustive(batch, score, config.exhaustive_up_to))
