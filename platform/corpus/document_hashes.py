"""The hashes by which a trained model recognises the documents that it has seen, without keeping their text.

They are the hashes of the documents' pieces (pieces.py), shortened and sorted.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.platform.corpus.integrity import INHERITED, INHERITED_DEV
from cohlab.platform.corpus.pieces import Hashes, Pieces, Sentences, pieces_of
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.records import Split
from cohlab.platform.store.migrations.corpora import is_uncleaned

_DROPPED_BITS = np.uint64(16)  # among ten million hashes, the other 48 bits match by chance once in 28 million times


def training_hashes(corpus: Corpus) -> Hashes:
    """Return the hashes of train, with those of what a fine-tuned model's ancestors were trained on."""
    return _with_inherited(_hashes_of_splits(corpus, ["train"], ["dev", "test"]), corpus, INHERITED)


def dev_hashes(corpus: Corpus) -> Hashes:
    """Return the hashes of dev, which chose a model's epoch, with those of its ancestors' dev."""
    return _with_inherited(_hashes_of_splits(corpus, ["dev"], ["train", "test"]), corpus, INHERITED_DEV)


def selection_hashes(corpus: Corpus) -> Hashes:
    """Return the hashes of all that a search on the corpus saw: train and dev, its ancestors' too."""
    return _with_inherited(_hashes_of_splits(corpus, ["train", "dev"], ["test"]), corpus, INHERITED, INHERITED_DEV)


def hashes_of(documents: Sentences) -> Hashes:
    """Return the hashes of these documents."""
    return np.unique(_shortened(pieces_of(documents).hashes))


def seen_before(documents: Sentences, seen: Hashes) -> NDArray[np.bool_]:
    """Tell which documents are among the `seen`: as a whole, or as a version with over half of its text unchanged."""
    pieces = pieces_of(documents)
    is_known = _is_in_sorted(_shortened(pieces.hashes), _shortened(seen))
    document_of = np.repeat(np.arange(len(pieces.counts)), pieces.counts)
    known_length = np.bincount(document_of[is_known], pieces.weights[is_known], len(pieces.counts))
    return is_known[pieces.starts] | (2 * known_length > pieces.weights[pieces.starts])


def pack_hashes(hashes: Hashes) -> bytes:
    """Return the hashes as a Parquet file, which stores only the small differences between neighbours."""
    import pyarrow.parquet as pq

    table = pa.table({"hash": np.unique(hashes >> _DROPPED_BITS)})
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, use_dictionary=False, column_encoding="DELTA_BINARY_PACKED", write_page_checksum=True)
    return buffer.getvalue().to_pybytes()


def unpack_hashes(content: bytes) -> Hashes:
    """Return the hashes that `pack_hashes` stored."""
    import pyarrow.parquet as pq

    table = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read()
    return table.column(0).to_numpy() << _DROPPED_BITS


def _hashes_of_splits(corpus: Corpus, seen_splits: list[Split], held_out_splits: list[Split]) -> Hashes:
    """Return the hashes of some splits, less the pieces that a held-out document has too, such as a disclaimer.

    So what `prepare` held out stays held out. But earlier rules held out near copies too, and those are to be found.
    """
    seen = _pieces_of_splits(corpus, seen_splits)
    held_out = _pieces_of_splits(corpus, held_out_splits)
    spared = held_out.hashes
    if is_uncleaned(corpus.featurizer):
        spared = spared[np.repeat(~_are_near_copies(held_out, seen), held_out.counts)]
    return np.setdiff1d(_shortened(seen.hashes), _shortened(spared))


def _pieces_of_splits(corpus: Corpus, splits: Iterable[Split]) -> Pieces:
    return Pieces.join([pieces_of(chunk) for split in splits for chunk in corpus.text(split)["sentences"].chunks])


def _are_near_copies(documents: Pieces, others: Pieces) -> NDArray[np.bool_]:
    from cohlab.platform.corpus.near_copies import copy_clusters  # training must run without SciPy

    clusters = copy_clusters(Pieces.join([others, documents]))
    return np.isin(clusters[len(others.counts) :], clusters[: len(others.counts)])


def _with_inherited(hashes: Hashes, corpus: Corpus, *file_names: str) -> Hashes:
    for name in file_names:
        if (corpus.path / name).exists():
            hashes = np.union1d(hashes, np.load(corpus.path / name))
    return hashes


def _shortened(hashes: Hashes) -> Hashes:
    return hashes >> _DROPPED_BITS << _DROPPED_BITS


def _is_in_sorted(values: Hashes, ordered: Hashes) -> NDArray[np.bool_]:
    """Do as `np.isin` does, without sorting `ordered` again."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return ordered.take(np.searchsorted(ordered, values), mode="clip") == values
