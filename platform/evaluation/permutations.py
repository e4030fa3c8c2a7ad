"""The shuffles that an original is compared with."""

from itertools import permutations
from math import factorial

import numpy as np

COUNT = 20


def shuffles(size: int, seed: int) -> list[list[int]]:
    """Up to `COUNT` distinct orders of `size` sentences, none of them the original."""
    if factorial(min(size, COUNT)) <= COUNT + 1:
        return [list(order) for order in permutations(range(size))][1:]
    random, original = np.random.default_rng(seed), np.arange(size)
    found = {tuple(original.tolist()): None}
    while len(found) <= COUNT:
        found |= dict.fromkeys(map(tuple, random.permuted(np.tile(original, (COUNT, 1)), axis=1).tolist()))
    return [list(order) for order in found][1 : COUNT + 1]
