"""The rival orders that a document's original order is compared with."""

from itertools import permutations
from math import factorial

import numpy as np

MAX_RIVALS = 20  # for each document

Orders = list[list[int]]


def shuffles(size: int, seed: int) -> Orders:
    """Return up to `MAX_RIVALS` distinct orders of `size` sentences, none of them the original."""
    if factorial(min(size, MAX_RIVALS)) <= MAX_RIVALS + 1:
        return [list(order) for order in permutations(range(size))][1:]
    random = np.random.default_rng(seed)
    original = np.arange(size)
    distinct = {tuple(original.tolist()): None}  # a set that keeps its order, with the original first
    while len(distinct) <= MAX_RIVALS:
        drawn = random.permuted(np.tile(original, (MAX_RIVALS, 1)), axis=1)
        distinct |= dict.fromkeys(map(tuple, drawn.tolist()))
    return [list(order) for order in distinct][1 : MAX_RIVALS + 1]


def block_shuffles(size: int, block: int, seed: int) -> Orders:
    """Return shuffles that keep blocks of `block` sentences whole. The last block may be short; one alone has none."""
    blocks = [range(start, min(start + block, size)) for start in range(0, size, block)]
    orders = []
    for block_order in shuffles(len(blocks), seed):
        orders.append([sentence for number in block_order for sentence in blocks[number]])
    return orders


def swaps(size: int, seed: int, margin: int = 0) -> Orders:
    """Return up to `MAX_RIVALS` swaps of two neighbours, which leave `margin` sentences at each end alone."""
    firsts = list(range(margin, size - 1 - margin))
    if len(firsts) > MAX_RIVALS:
        firsts = sorted(np.random.default_rng(seed).choice(firsts, MAX_RIVALS, replace=False).tolist())
    return [[*range(first), first + 1, first, *range(first + 2, size)] for first in firsts]
