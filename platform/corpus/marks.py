"""Hashes by which documents, and a whole prepared corpus, are known again without keeping their text."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2b, file_digest
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohlab.platform.corpus.integrity import INHERITED
from cohlab.platform.corpus.prepared import Corpus, map_table
from cohlab.platform.corpus.records import SPLITS, Split

Marks = NDArray[np.uint64]
Sentences: TypeAlias = pa.Array | Sequence[Sequence[str]]  # of each document

TELLING = 40  # letters and digits; shorter sentences recur by chance


def _listed(documents: Sentences) -> pa.Array:
    return documents if isinstance(documents, pa.Array) else pa.array(documents, pa.list_(pa.string()))


def _bare(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.utf8_lower(texts), r"[^\pL\pN]+", "")


def text_keys(texts: Sequence[str]) -> Marks:
    """A hash of each text."""
    return np.frombuffer(b"".join(blake2b(each.encode(), digest_size=8).digest() for each in texts), "<u8")


def marks(documents: Sentences) -> Marks:
    """Of each document's letters and digits. Its id, case, spacing, punctuation and division play no part."""
    return text_keys(_bare(pc.binary_join(_listed(documents), "")).to_pylist())


def _with_sentences(documents: pa.Array) -> Marks:
    bare = _bare(documents.flatten())
    telling = bare.filter(pc.greater_equal(pc.utf8_length(bare), TELLING))
    return np.concatenate([marks(documents), text_keys(telling.to_pylist())])


def among(documents: Sentences, trained: Marks) -> NDArray[np.bool_]:
    """Which are in `training_marks`: as a whole, or as another version with over half of its text unchanged."""
    listed = _listed(documents)
    bare, sizes = _bare(listed.flatten()), pc.list_value_length(listed).to_numpy()
    lengths, of = pc.utf8_length(bare).to_numpy(), np.repeat(np.arange(len(sizes)), sizes)
    known = np.isin(text_keys(bare.to_pylist()), trained) & (lengths >= TELLING)
    balance = np.bincount(of, np.where(known, lengths, -lengths), len(sizes))
    return np.isin(marks(listed), trained) | (balance > 0)


def _chunks(corpus: Corpus, split: Split) -> list[pa.Array]:
    return map_table(corpus.path / f"{split}.text.arrow")["sentences"].chunks


def _marks_of(corpus: Corpus, *splits: Split, of: Callable[[pa.Array], Marks] = marks) -> Marks:
    return np.concatenate([of(chunk) for split in splits for chunk in _chunks(corpus, split)])


def training_marks(corpus: Corpus) -> Marks:
    """Of documents and of their sentences, with those of the runs that a fine-tuning descends from.

    What `prepare` held out stays held out, even if it differs from a training document only in punctuation.
    """
    held_out = _marks_of(corpus, "dev", "test", of=_with_sentences)
    own = np.setdiff1d(_marks_of(corpus, "train", of=_with_sentences), held_out)
    return np.union1d(own, np.load(corpus.path / INHERITED)) if corpus.lineage else own


def _digest(parts: Iterable[bytes]) -> str:
    found = blake2b(digest_size=8)
    for each in parts:
        found.update(each)
    return found.hexdigest()


def description(corpus: Corpus) -> dict[str, Any]:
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
        "texts": {split: _digest([np.sort(_marks_of(corpus, split)).tobytes()]) for split in SPLITS},
        "sentences": _digest(sentences),
        "vocabulary": _digest(each.encode() + b"\0" for each in corpus.vocabulary),
        "vectors": _digest([vectors]),
    }


def difference(was: dict[str, Any], now: dict[str, Any]) -> str | None:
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
