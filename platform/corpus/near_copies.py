"""Find the documents that are versions of one text, and join them with those that share a `group=` value.

Two documents are near copies if over half of either is in the other, measured on the pieces that pieces.py hashes.
Only documents that share a piece are compared, each with a bounded number of others, so the work is linear in the
corpus but for sorting. The clusters do not depend on the order of the documents.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from cohlab.platform.corpus.pieces import NO_GROUP, Hashes, Pieces, group_keys, pieces_of
from cohlab.platform.corpus.records import Record

Numbers = NDArray[np.int64]

FEW_HOLDERS = 10  # a piece that more texts hold may be boilerplate
ALIKE_SHARE = 0.3  # many texts are versions of one if at least this share of their pairs are near copies
CORPUS_SHARE = 0.25  # a piece that is in more of the corpus than this is boilerplate, however alike its holders
_PAIRS_AT_ONCE = 50_000


def copy_clusters(pieces: Pieces) -> Numbers:
    """Number the documents so that near copies, and near copies of those, have the same number."""
    # From here on, documents with the same letters and digits are one text.
    _, firsts, text_of = np.unique(pieces.hashes[pieces.starts], return_index=True, return_inverse=True)
    shared = _SharedPieces(pieces, firsts)
    is_rare_sentence = ~shared.is_outline & (shared.holders[shared.piece] <= FEW_HOLDERS)
    firm = shared.links(is_rare_sentence)
    loose = shared.links(~is_rare_sentence & ~shared.boilerplate()[shared.piece])  # by outlines or common sentences

    # Texts that fill in one template each resemble a few others, and loose links would chain them all.
    clusters = _connected(np.hstack([firm, loose]), len(firsts))
    is_chain = shared.are_large_and_diverse(np.argsort(clusters, kind="stable"), np.bincount(clusters))
    loose = loose[:, ~is_chain[clusters[loose[0]]]]
    return _connected(np.hstack([firm, loose]), len(firsts))[text_of]


class _SharedPieces:
    """The pieces that two or more distinct texts hold. A text is numbered by its place in `documents`."""

    def __init__(self, pieces: Pieces, documents: Numbers) -> None:
        self._lengths = pieces.weights[pieces.starts[documents]]
        text_of = np.full(len(pieces.counts), -1, np.int32)
        text_of[documents] = np.arange(len(documents))
        texts = np.repeat(text_of, pieces.counts)
        rows = np.flatnonzero(texts >= 0)
        _, numbers, counts = np.unique(pieces.hashes[rows], return_inverse=True, return_counts=True)
        is_repeated = counts > 1
        is_shared = is_repeated[numbers]
        rows, columns = rows[is_shared], (np.cumsum(is_repeated) - 1)[numbers[is_shared]]

        shape = (len(documents), int(is_repeated.sum()))
        self._weights = csr_array((pieces.weights[rows], (texts[rows], columns)), shape=shape)
        by_piece = self._weights.tocsc()
        self.holders: Numbers = np.diff(by_piece.indptr).astype(np.int64)  # how many hold each piece
        # One entry for each time that a text holds a piece, ordered by piece and then by text.
        self.piece: Numbers = np.repeat(np.arange(len(self.holders)), self.holders)
        self.holder: Numbers = by_piece.indices.astype(np.int64)
        self.is_outline: NDArray[np.bool_] = by_piece.data == self._lengths[self.holder]

    def links(self, entries: NDArray[np.bool_]) -> Numbers:
        """Return the pairs of near copies [2, pairs] among the texts that share a piece in these entries."""
        piece = self.piece[entries]
        holder = self.holder[entries]
        count = len(self._lengths)
        links = []
        for step in range(1, FEW_HOLDERS):  # every pair of a piece's few holders, and the neighbours among many
            same_piece = piece[:-step] == piece[step:]
            pair_codes = np.unique(holder[:-step][same_piece] * count + holder[step:][same_piece])
            left, right = np.divmod(pair_codes, count)
            are_copies = self.is_mostly_in(left, right) | self.is_mostly_in(right, left)
            links.append(np.stack([left[are_copies], right[are_copies]]))
        return np.hstack(links)

    def is_mostly_in(self, texts: Numbers, others: Numbers) -> NDArray[np.bool_]:
        """Tell whether over half of each text is in the other text of its pair."""
        shared_length = np.zeros(len(texts), np.int64)
        for start in range(0, len(texts), _PAIRS_AT_ONCE):
            step = slice(start, start + _PAIRS_AT_ONCE)
            shared_length[step] = self._weights[texts[step]].multiply(self._weights[others[step]] > 0).sum(axis=1)
        return 2 * shared_length > self._lengths[texts]

    def are_large_and_diverse(self, members: Numbers, sizes: Numbers) -> NDArray[np.bool_]:
        """Tell which sets hold many texts that are not versions of one. `members` lists the sets one after another.

        Texts are numbered by their hashes, so the first few of a set are a random sample of it.
        """
        large = np.flatnonzero(sizes > FEW_HOLDERS)
        sample = ((np.cumsum(sizes) - sizes)[large, None] + np.arange(FEW_HOLDERS)).ravel()
        left, right = members[sample], members[sample + 1]
        are_alike = self.is_mostly_in(left, right) & self.is_mostly_in(right, left)
        is_diverse = np.zeros(len(sizes), bool)
        is_diverse[large] = are_alike.reshape(len(large), FEW_HOLDERS).mean(axis=1) < ALIKE_SHARE
        return is_diverse

    def boilerplate(self) -> NDArray[np.bool_]:
        """Tell which pieces many unrelated texts hold, as they do a disclaimer. Sharing one makes no near copies."""
        is_everywhere = self.holders > max(FEW_HOLDERS, CORPUS_SHARE * len(self._lengths))
        return is_everywhere | self.are_large_and_diverse(self.holder, self.holders)


def _connected(links: Numbers, count: int) -> Numbers:
    """Number `count` items so that the two items of each column of `links` have the same number."""
    graph = coo_array((np.ones(links.shape[1], bool), (links[0], links[1])), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def joined_by_groups(copies: Numbers, groups: Hashes) -> Numbers:
    """Merge the clusters of `copies` that have documents of the same group."""
    rows = np.flatnonzero(groups != NO_GROUP)
    _, firsts, group_of = np.unique(groups[rows], return_index=True, return_inverse=True)
    links = np.stack([copies[rows], copies[rows[firsts][group_of]]])
    return _connected(links, int(copies.max(initial=0)) + 1)[copies]


def cluster_keys(clusters: Numbers, hashes: Hashes) -> Hashes:
    """Return for each document the least hash in its cluster, which is its own hash if it stands alone."""
    least = np.full(int(clusters.max(initial=0)) + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(least, clusters, hashes)
    return least[clusters]


def group_names(keys: Hashes) -> pa.Array:
    """Return the `group` column for documents with these cluster keys: null where no other document has the key."""
    _, cluster_of, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    return pa.array(keys, mask=sizes[cluster_of] == 1).cast(pa.string())


def with_groups(records: Iterable[Record]) -> list[Record]:
    """Give near copies, and records of one group, the same `group`. The records must be in sentences."""
    listed = list(records)
    pieces = pieces_of([record.text for record in listed])
    clusters = joined_by_groups(copy_clusters(pieces), group_keys([record.group for record in listed]))
    names = group_names(cluster_keys(clusters, pieces.hashes[pieces.starts])).to_pylist()
    return [replace(record, group=name) for record, name in zip(listed, names, strict=True)]
