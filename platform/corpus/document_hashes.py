"""Hashes by which documents, and a whole prepared corpus, are known again without keeping their text."""

from collections.abc import Iterable
from hashlib import blake2b, file_digest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohlab.platform.corpus.featurizer import has_earlier_rules
from cohlab.platform.corpus.integrity import INHERITED
from cohlab.platform.corpus.pieces import Hashes, Pieces, Sentences, marks, pieces_of, text_keys
from cohlab.platform.corpus.prepared import Corpus, map_table
from cohlab.platform.corpus.records import SPLITS, Split

__all__ = [
    "Hashes",
    "describe_corpus",
    "dev_hashes",
    "first_difference",
    "marks",
    "pack_hashes",
    "seen_before",
    "selection_hashes",
    "text_keys",
    "training_hashes",
    "unpack_hashes",
]

_DROPPED_BITS = 16  # of a training mark. Among ten million, the other 48 match by chance once in 28 million times


def _is_in_sorted(values: Hashes, ordered: Hashes) -> NDArray[np.bool_]:
    """As `np.isin`, without sorting `ordered` again."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return ordered.take(np.searchsorted(ordered, values), mode="clip") == values


def _shortened(full: Hashes) -> Hashes:
    return full >> np.uint64(_DROPPED_BITS) << np.uint64(_DROPPED_BITS)


def seen_before(documents: Sentences, trained: Hashes) -> NDArray[np.bool_]:
    """Which are in `training_hashes`: as a whole, or as another version with over half of its text unchanged."""
    pieces = pieces_of(documents)
    is_known = _is_in_sorted(_shortened(pieces.marks), _shortened(trained))
    owners = np.repeat(np.arange(len(pieces.counts)), pieces.counts)
    known_length = np.bincount(owners[is_known], pieces.weights[is_known], len(pieces.counts))
    return is_known[pieces.starts] | (2 * known_length > pieces.weights[pieces.starts])


def _chunks(corpus: Corpus, split: Split) -> list[pa.Array]:
    return map_table(corpus.path / f"{split}.text.arrow")["sentences"].chunks


def _whole_marks(corpus: Corpus, split: Split) -> Hashes:
    return np.concatenate([marks(chunk) for chunk in _chunks(corpus, split)])


def _pieces(corpus: Corpus, splits: Iterable[Split]) -> Pieces:
    return Pieces.join([pieces_of(chunk) for split in splits for chunk in _chunks(corpus, split)])


def _seen_marks(corpus: Corpus, seen_splits: list[Split], held_out_splits: list[Split]) -> Hashes:
    """The sorted marks of some splits, less the pieces that a held-out document has too, such as a disclaimer.

    So what `prepare` held out stays held out. But earlier rules held out near copies too, and those are to be found.
    """
    seen, held_out = _pieces(corpus, seen_splits), _pieces(corpus, held_out_splits)
    spared = held_out.marks
    if has_earlier_rules(corpus.featurizer):
        from cohlab.platform.corpus.near_copies import copy_clusters  # training needs no SciPy

        seen_clusters, held_out_clusters = np.split(copy_clusters(Pieces.join([seen, held_out])), [len(seen.counts)])
        spared = spared[np.repeat(~np.isin(held_out_clusters, seen_clusters), held_out.counts)]
    return np.setdiff1d(_shortened(seen.marks), _shortened(spared))


def _with_inherited(corpus: Corpus, seen: Hashes) -> Hashes:
    return np.union1d(seen, np.load(corpus.path / INHERITED)) if corpus.lineage else seen


def training_hashes(corpus: Corpus) -> Hashes:
    """The marks of train, with those of the runs that a fine-tuning descends from."""
    return _with_inherited(corpus, _seen_marks(corpus, ["train"], ["dev", "test"]))


def dev_hashes(corpus: Corpus) -> Hashes:
    """The marks of dev, which chose a model's epoch."""
    return _seen_marks(corpus, ["dev"], ["train", "test"])


def selection_hashes(corpus: Corpus) -> Hashes:
    """The marks of all that a search on the corpus saw: train, dev, and what a fine-tuning descends from."""
    return _with_inherited(corpus, _seen_marks(corpus, ["train", "dev"], ["test"]))


def pack_hashes(trained: Hashes) -> bytes:
    """Training marks as a Parquet file, which holds the small differences between them."""
    import pyarrow.parquet as pq

    table, buffer = pa.table({"mark": np.unique(trained >> np.uint64(_DROPPED_BITS))}), pa.BufferOutputStream()
    pq.write_table(table, buffer, use_dictionary=False, column_encoding="DELTA_BINARY_PACKED", write_page_checksum=True)
    return buffer.getvalue().to_pybytes()


def unpack_hashes(content: bytes) -> Hashes:
    """The training marks that `packed` stored."""
    import pyarrow.parquet as pq

    table = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read()
    return table["mark"].to_numpy() << np.uint64(_DROPPED_BITS)


def _digest(parts: Iterable[bytes]) -> str:
    found = blake2b(digest_size=8)
    for each in parts:
        found.update(each)
    return found.hexdigest()


def describe_corpus(corpus: Corpus) -> dict[str, Any]:
    """What a training depends on, part by part, so that a difference can be named."""
    with (corpus.path / "embeddings.npy").open("rb") as stream:
        vectors = file_digest(stream, "blake2b").digest()
    sentences = (
        text.encode() + b"\0"
        for split in SPLITS
        for chunk in _chunks(corpus, split)
        for text in pc.binary_join(chunk, "\n").to_pylist()
    )
    return {
        "documents": corpus.manifest["documents"],
        "texts": {split: _digest([np.sort(_whole_marks(corpus, split)).tobytes()]) for split in SPLITS},
        "sentences": _digest(sentences),
        "vocabulary": _digest(each.encode() + b"\0" for each in corpus.vocabulary),
        "vectors": _digest([vectors]),
    }


def first_difference(was: dict[str, Any], now: dict[str, Any]) -> str | None:
    """The first cause, in the order of preparation, for which two descriptions differ."""
    for split in SPLITS:
        if (before := was["documents"][split]) != (after := now["documents"][split]):
            return f"{split} has {after:,} documents, and had {before:,}"
    if changed := [split for split in SPLITS if was["texts"][split] != now["texts"][split]]:
        return f"the text of some documents in {' and '.join(changed)} has changed"
    causes = {
        "sentences": "the same texts are in another order, or are punctuated or divided into sentences differently",
        "vocabulary": "the same sentences give another vocabulary",
        "vectors": "the word vectors differ",
    }
    return next((cause for part, cause in causes.items() if was[part] != now[part]), None)
