"""The recursive model (Li and Hovy 2014): one tanh composition, applied up a sentence's binary parse tree.

The paper's trees are constituency trees. Ours are binarised dependency trees: a word joins its dependents
one at a time, those to its right first, and on each side the nearest first.
"""

from functools import lru_cache
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cohlab.models.base import Lexicon, Reads
from cohlab.models.batch import Batch
from cohlab.models.parts.devices import to_device
from cohlab.models.parts.encoders import Encoder, Words
from cohlab.models.parts.layers import take
from cohlab.models.parts.windows import WindowConfig, WindowModel

CHILD_SHARE = 0.7  # of each child in its parent, at an identity start; it keeps their variance


@lru_cache(maxsize=1 << 14)
def binarised(heads: tuple[int, ...]) -> NDArray[np.int64]:
    """[n - 1, 3] the left child, right child and height of nodes n, n + 1, ...; nodes below n are the words.

    The last node is the root.
    """
    dependents: list[list[int]] = [[] for _ in heads]
    for word, head in enumerate(heads):
        if head != word:
            dependents[head].append(word)
    heights, joins = [0] * len(heads), []

    def phrase(head: int) -> int:
        node = head
        for word in sorted(dependents[head], key=lambda each: (each < head, abs(each - head))):
            left, right = (phrase(word), node) if word < head else (node, phrase(word))
            node = len(heights)
            heights.append(1 + max(heights[left], heights[right]))
            joins.append((left, right, heights[node]))
        return node

    phrase(next(word for word, head in enumerate(heads) if head == word))
    return np.array(joins, np.int64).reshape(-1, 3)


class Tree(Encoder):
    """All nodes of one height, in all sentences, are composed at once."""

    def __init__(self, words: Words, identity_start: bool) -> None:
        super().__init__()
        self.words, self.size = words, words.size
        self.compose = nn.Linear(2 * self.size, self.size)
        if identity_start:  # from a random start the root has forgotten all but the words next to it
            with torch.no_grad():
                self.compose.weight.copy_(CHILD_SHARE * torch.eye(self.size).repeat(1, 2))
                self.compose.bias.zero_()

    def forward(self, batch: Batch) -> Tensor:
        parses, device = batch.parses, batch.sizes.device
        assert parses is not None
        trees = [binarised(tuple(parses.heads[span].tolist())) for span in parses.spans()]
        counts = 2 * parses.lengths - 1  # nodes of each sentence
        starts = counts.cumsum() - counts
        heights = np.concatenate([np.r_[np.zeros(len(tree) + 1, np.int64), tree[:, 2]] for tree in trees])
        children = np.concatenate([tree[:, :2] + start for tree, start in zip(trees, starts, strict=True)])
        # The table holds the nodes by height, so it begins with the words.
        row = heights.argsort(kind="stable").argsort()
        children = row[children][heights[heights > 0].argsort(kind="stable")]
        table = self.words(to_device(parses.rows.astype(np.int64), device))
        for level in to_device(children, device).tensor_split(np.bincount(heights)[1:].cumsum().tolist())[:-1]:
            table = torch.cat([table, self.compose(take(table, level).flatten(1)).tanh()])
        return take(table, to_device(row[starts + counts - 1], device))


class Recursive(WindowModel[WindowConfig]):
    config_type = WindowConfig
    substitutes: ClassVar[str] = "a binarised dependency tree for a constituency tree"

    def __init__(self, config: WindowConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon, Tree(Words(lexicon, config.freeze_embeddings), config.identity_start))

    @classmethod
    def reads(cls, config: WindowConfig) -> Reads:
        return frozenset({"parses"})
