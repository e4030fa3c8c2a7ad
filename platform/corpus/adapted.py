"""A corpus as a trained model must see it to be fine-tuned: a prepared corpus of its own.

Its vocabulary is the model's, followed by the new words of train. Dev and test lack the documents that the model
was trained on. It also holds the model's weights, so that they reach every node and are part of every job's key.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.platform.corpus.cache import ensure
from cohlab.platform.corpus.document_hashes import Hashes, seen_before
from cohlab.platform.corpus.documents import TEXT_SCHEMA, TOKENS_SCHEMA
from cohlab.platform.corpus.featurizer import Featurizer
from cohlab.platform.corpus.integrity import INHERITED, INITIAL, MANIFEST
from cohlab.platform.corpus.leaks import Removal
from cohlab.platform.corpus.pipeline import corpus_folder
from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.corpus.records import SPLITS, Split
from cohlab.platform.corpus.stored_corpus import prepared_records
from cohlab.platform.store.storage import digest, write_json

_VERSION = 1
_DOCUMENTS_A_BLOCK = 10_000
_MOST_SHARED = 5000  # the most frequent words have the surest vectors


@dataclass(frozen=True)
class Origin:
    """What a corpus takes from a trained model."""

    lineage: dict[str, Any]  # with a hash of its `weights`
    vocabulary: list[str]
    embeddings: NDArray[np.float32]
    sentence_vectors: str | None
    warnings: list[str]
    trained_on: Callable[[], Hashes]
    save_weights: Callable[[Path], None]
    removal: Removal  # of the position leaks that the model was trained without


def adapted(corpus: Corpus, origin: Origin) -> Corpus:
    key = digest([_VERSION, corpus.fingerprint, origin.lineage["weights"]])

    def build(draft: Path) -> None:
        np.save(draft / INHERITED, trained := origin.trained_on())
        origin.save_weights(draft / INITIAL)
        vocabulary, embeddings = extended(origin.vocabulary, origin.embeddings, corpus.vocabulary, corpus.embeddings)
        write_json(draft / "vocabulary.json", vocabulary)
        np.save(draft / "embeddings.npy", embeddings)
        settings = corpus.featurizer | {"sentence_vectors": origin.sentence_vectors}
        if removal := origin.removal + Removal.stored(corpus.featurizer):
            settings["removal"] = removal.to_json()
        featurizer = Featurizer(settings, vocabulary, embeddings)
        written: dict[Split, int] = {}
        seen: dict[Split, int] = {}
        for split in SPLITS:
            written[split], seen[split] = _write_split(corpus, split, featurizer, trained, draft)
        changes = {
            "fingerprint": key,
            "featurizer": settings,
            "vocabulary": len(vocabulary),
            "documents": written,
            "lineage": origin.lineage | {"seen": seen, "new_words": len(vocabulary) - len(origin.vocabulary)},
            "warnings": [*corpus.warnings, *origin.warnings, *_left_out(seen)],
        }
        write_json(draft / MANIFEST, corpus.manifest | changes)

    ensure(folder := corpus_folder(corpus.name, key), build)
    manifest = Corpus(folder).manifest
    if manifest["lineage"]["init"] != origin.lineage["init"]:  # the same weights, which may have left their old place
        write_json(folder / MANIFEST, manifest | {"lineage": manifest["lineage"] | origin.lineage})
    return Corpus(folder)


def _left_out(seen: dict[Split, int]) -> list[str]:
    counts = " and ".join(f"{seen[split]:,} of {split}" for split in SPLITS[1:] if seen[split])
    return [f"Documents that the run of init= was trained on are left out: {counts}."] if counts else []


def extended(
    known: list[str], vectors: NDArray[np.float32], words: list[str], own: NDArray[np.float32]
) -> tuple[list[str], NDArray[np.float32]]:
    """New words get their `own` vectors, under the linear map that best takes shared words' to the known ones."""
    rows = {word: row for row, word in enumerate(known)}
    is_new = np.array([each not in rows for each in words])
    shared = np.flatnonzero(~is_new)[:_MOST_SHARED]
    source, target = own[shared].astype(np.float64), vectors[[rows[words[each]] for each in shared]]
    gram = source.T @ source
    ridge = np.eye(len(gram)) * (1 + np.trace(gram) / len(shared))
    mapped = own[is_new] @ np.linalg.solve(gram + ridge, source.T @ target)
    return [*known, *compress(words, is_new)], np.concatenate([vectors, mapped.astype(np.float32)])


def _write_split(
    corpus: Corpus, split: Split, featurizer: Featurizer, trained: Hashes, folder: Path
) -> tuple[int, int]:
    """Return how many documents were written, and how many are among the `trained`. Only train keeps those."""
    cleaned = map(featurizer.removal.clean, prepared_records(corpus, split))
    records = (record for record in cleaned if len(record.text) > 1)
    written, count, vectors = 0, 0, []
    with (
        pa.ipc.new_file(str(folder / f"{split}.text.arrow"), TEXT_SCHEMA) as text,
        pa.ipc.new_file(str(folder / f"{split}.tokens.arrow"), TOKENS_SCHEMA) as ids,
    ):
        while block := list(islice(records, _DOCUMENTS_A_BLOCK)):
            seen = seen_before([each.text for each in block], trained)
            count += int(seen.sum())
            documents = featurizer.documents(block if split == "train" else compress(block, ~seen))
            written += len(documents)
            text.write_table(documents.table.select(TEXT_SCHEMA.names))
            ids.write_table(documents.table.select(TOKENS_SCHEMA.names))
            vectors += [] if documents.vectors is None else [documents.vectors]
    if vectors:
        np.save(folder / f"{split}.vectors.npy", np.concatenate(vectors))
    return written, count
