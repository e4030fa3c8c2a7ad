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
    """Return the binary tree of a sentence of n words, given each word's head.

    The result [n - 1, 3] holds the left child, right child and height of nodes n, n + 1, ... Nodes below n are the
    words, and the last node is the root.
    """
    dependents: list[list[int]] = [[] for _ in heads]
    for word, head in enumerate(heads):
        if head != word:
            dependents[head].append(word)
    heights = [0] * len(heads)
    joins = []

    def phrase(head: int) -> int:
        """Join a word with all that depends on it, and return the resulting node."""
        node = head
        for word in sorted(dependents[head], key=lambda dependent: (dependent < head, abs(dependent - head))):
            left, right = (phrase(word), node) if word < head else (node, phrase(word))
            node = len(heights)
            heights.append(1 + max(heights[left], heights[right]))
            joins.append((left, right, heights[node]))
        return node

    root = next(word for word, head in enumerate(heads) if head == word)
    phrase(root)
    return np.array(joins, np.int64).reshape(-1, 3)


class Tree(Encoder):
    """Encodes a sentence as its tree's root, where parent = tanh(W [left; right] + b).

    All nodes of one height, in all sentences, are composed at once.
    """

    def __init__(self, words: Words, identity_start: bool) -> None:
        super().__init__()
        self.words, self.size = words, words.size
        self.compose = nn.Linear(2 * self.size, self.size)
        if identity_start:  # from a random start the root has forgotten all but the words next to it
            with torch.no_grad():
                self.compose.weight.copy_(CHILD_SHARE * torch.eye(self.size).repeat(1, 2))
                self.compose.bias.zero_()

    def forward(self, batch: Batch) -> Tensor:
        """Return [S, E] the sentence vectors."""
        parses, device = batch.parses, batch.device
        assert parses is not None
        trees = [binarised(tuple(parses.heads[span].tolist())) for span in parses.spans()]

        # Number the nodes of all trees end to end.
        node_counts = 2 * parses.lengths - 1  # [S]
        starts = node_counts.cumsum() - node_counts
        roots = starts + node_counts - 1
        heights = np.concatenate([np.r_[np.zeros(len(tree) + 1, np.int64), tree[:, 2]] for tree in trees])  # [nodes]
        children = np.concatenate([tree[:, :2] + start for tree, start in zip(trees, starts, strict=True)])

        # The table holds the nodes' vectors by height, so it begins with the words and grows a level at a time.
        row_of_node = heights.argsort(kind="stable").argsort()
        child_rows = row_of_node[children][heights[heights > 0].argsort(kind="stable")]  # [inner nodes, 2]
        level_ends = np.bincount(heights)[1:].cumsum().tolist()
        table = self.words(to_device(parses.rows.astype(np.int64), device))
        for level in to_device(child_rows, device).tensor_split(level_ends)[:-1]:
            parents = self.compose(take(table, level).flatten(1)).tanh()
            table = torch.cat([table, parents])
        return take(table, to_device(row_of_node[roots], device))


class Recursive(WindowModel[WindowConfig]):
    """The window network over sentences that are composed up their parse trees."""

    config_type = WindowConfig
    substitutes: ClassVar[str] = "a binarised dependency tree for a constituency tree"

    def __init__(self, config: WindowConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon, Tree(Words(lexicon, config.freeze_embeddings), config.identity_start))

    @classmethod
    def reads(cls, config: WindowConfig) -> Reads:
        return frozenset({"parses"})
