"""Describe a corpus by hashes of its parts, so that a repeated training can say how its corpus differs."""

import json
from collections.abc import Iterable, Iterator
from hashlib import blake2b, file_digest
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cohlab.platform.corpus.pieces import whole_text_hashes
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.records import SPLITS, Split

_CAUSES = {
    "sentences": "the same texts are in another order, or are punctuated or divided into sentences differently",
    "vocabulary": "the same sentences give another vocabulary",
    "vectors": "the word vectors differ",
    "judgements": "the same texts have other ratings, groups or pairs",
}


def describe_corpus(corpus: Corpus) -> dict[str, Any]:
    """Return the sizes of the splits, and a hash of each part that a training depends on."""
    with (corpus.path / "embeddings.npy").open("rb") as stream:
        vectors = file_digest(stream, "blake2b").digest()
    description = {
        "documents": corpus.manifest["documents"],
        "texts": {split: _digest_of_texts(corpus, split) for split in SPLITS},
        "sentences": _digest(text.encode() + b"\0" for text in _texts_in_lines(corpus)),
        "vocabulary": _digest(word.encode() + b"\0" for word in corpus.vocabulary),
        "vectors": _digest([vectors]),
    }
    if corpus.judgements:
        judgements = (corpus.text(split)["judgement"].to_pylist() for split in SPLITS)
        description["judgements"] = _digest(json.dumps(of_split).encode() for of_split in judgements)
    return description


def first_difference(was: dict[str, Any], now: dict[str, Any]) -> str | None:
    """Return the first cause, in the order of preparation, for which two descriptions differ."""
    for split in SPLITS:
        if was["documents"][split] != now["documents"][split]:
            return f"{split} has {now['documents'][split]:,} documents, and had {was['documents'][split]:,}"
    if changed := [split for split in SPLITS if was["texts"][split] != now["texts"][split]]:
        return f"the text of some documents in {' and '.join(changed)} has changed"
    return next((cause for part, cause in _CAUSES.items() if was.get(part) != now.get(part)), None)


def _digest_of_texts(corpus: Corpus, split: Split) -> str:
    """Hash the letters and digits of a split's documents, in whatever order they stand."""
    hashes = np.concatenate([whole_text_hashes(chunk) for chunk in corpus.text(split)["sentences"].chunks])
    return _digest([np.sort(hashes).tobytes()])


def _texts_in_lines(corpus: Corpus) -> Iterator[str]:
    for split in SPLITS:
        for chunk in corpus.text(split)["sentences"].chunks:
            yield from pc.binary_join(chunk, "\n").to_pylist()


def _digest(parts: Iterable[bytes]) -> str:
    hasher = blake2b(digest_size=8)
    for part in parts:
        hasher.update(part)
    return hasher.hexdigest()
