"""A corpus as a trained model must see it to be fine-tuned. It is a prepared corpus of its own.

Its vocabulary is the model's, followed by the new words of train. Dev and test lack the documents that the model was
trained on, and test lacks those of its dev split too. The corpus also holds the model's weights, so that they reach
every node and are part of every job's key.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.platform.corpus.cache import ensure
from cohlab.platform.corpus.document_hashes import seen_before
from cohlab.platform.corpus.documents import TEXT_SCHEMA, TOKENS_SCHEMA
from cohlab.platform.corpus.featurizer import Featurizer
from cohlab.platform.corpus.integrity import INHERITED, INHERITED_DEV, INITIAL, MANIFEST
from cohlab.platform.corpus.leaks import Removal
from cohlab.platform.corpus.pieces import Hashes
from cohlab.platform.corpus.pipeline import corpus_folder
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.records import SPLITS, Split, whole_pairs
from cohlab.platform.corpus.stored_corpus import prepared_records
from cohlab.platform.store.storage import digest, write_json

_VERSION = 2  # raise it with any change to what is made from the same corpus and model
_DOCUMENTS_PER_BLOCK = 10_000
_MAX_SHARED_WORDS = 5000  # that the map between two sets of vectors is fitted on; frequent words have the surest ones


@dataclass(frozen=True)
class Origin:
    """What a corpus takes from the model that is to be fine-tuned."""

    lineage: dict[str, Any]  # with a hash of its `weights`
    vocabulary: list[str]
    embeddings: NDArray[np.float32]
    sentence_vectors: str | None
    warnings: list[str]
    trained_on: Callable[[], Hashes]  # the training documents of the model and its ancestors
    save_weights: Callable[[Path], None]
    removal: Removal  # of the position leaks that the model was trained without
    chosen_on: Callable[[], Hashes] = lambda: np.zeros(0, np.uint64)  # their dev documents


@dataclass
class _SplitCounts:
    written: int = 0
    seen_in_training: int = 0  # only train keeps these
    seen_in_dev: int = 0  # counted in test, which does not keep them


def adapt_corpus(corpus: Corpus, origin: Origin) -> Corpus:
    """Return `corpus` adapted to a trained model. It is made unless it is in the cache."""
    key = digest([_VERSION, corpus.fingerprint, origin.lineage["weights"]])
    folder = corpus_folder(corpus.name, key)
    ensure(folder, partial(_build, corpus, origin, key))
    manifest = Corpus(folder).manifest
    if manifest["lineage"]["init"] != origin.lineage["init"]:  # the same weights, which may have left their old place
        write_json(folder / MANIFEST, manifest | {"lineage": manifest["lineage"] | origin.lineage})
    return Corpus(folder)


def extend_vocabulary(
    model_words: list[str], model_vectors: NDArray[np.float32], words: list[str], vectors: NDArray[np.float32]
) -> tuple[list[str], NDArray[np.float32]]:
    """Return the model's words and vectors, followed by those of `words` that it lacks.

    Their `vectors` are carried into the model's space by a ridge regression on the words that both have.
    """
    model_row = {word: row for row, word in enumerate(model_words)}
    is_new = np.array([word not in model_row for word in words])
    shared_rows = np.flatnonzero(~is_new)[:_MAX_SHARED_WORDS]
    source = vectors[shared_rows].astype(np.float64)
    target = model_vectors[[model_row[words[row]] for row in shared_rows]]
    gram = source.T @ source
    ridge = np.eye(len(gram)) * (1 + np.trace(gram) / len(shared_rows))
    mapped = vectors[is_new] @ np.linalg.solve(gram + ridge, source.T @ target)
    return [*model_words, *compress(words, is_new)], np.concatenate([model_vectors, mapped.astype(np.float32)])


def _build(corpus: Corpus, origin: Origin, key: str, folder: Path) -> None:
    trained_on = origin.trained_on()
    chosen_on = origin.chosen_on()
    np.save(folder / INHERITED, trained_on)
    np.save(folder / INHERITED_DEV, chosen_on)
    origin.save_weights(folder / INITIAL)

    vocabulary, embeddings = extend_vocabulary(
        origin.vocabulary, origin.embeddings, corpus.vocabulary, corpus.embeddings
    )
    write_json(folder / "vocabulary.json", vocabulary)
    np.save(folder / "embeddings.npy", embeddings)

    settings = corpus.featurizer | {"sentence_vectors": origin.sentence_vectors}
    if removal := origin.removal + Removal.stored(corpus.featurizer):
        settings["removal"] = removal.to_json()
    featurizer = Featurizer(settings, vocabulary, embeddings)
    counts = {split: _write_split(corpus, split, featurizer, trained_on, chosen_on, folder) for split in SPLITS}

    seen = {split: counts[split].seen_in_training for split in SPLITS}
    changes = {
        "fingerprint": key,
        "featurizer": settings,
        "vocabulary": len(vocabulary),
        "documents": {split: counts[split].written for split in SPLITS},
        "lineage": origin.lineage | {"seen": seen, "new_words": len(vocabulary) - len(origin.vocabulary)},
        "warnings": [*corpus.warnings, *origin.warnings, *_left_out_warnings(counts)],
    }
    write_json(folder / MANIFEST, corpus.manifest | changes)


def _write_split(
    corpus: Corpus, split: Split, featurizer: Featurizer, trained_on: Hashes, chosen_on: Hashes, folder: Path
) -> _SplitCounts:
    cleaned = map(featurizer.removal.clean, prepared_records(corpus, split))
    records = (record for record in cleaned if record.judgement or len(record.text) > 1)
    counts = _SplitCounts()
    vectors = []
    with (
        pa.ipc.new_file(str(folder / f"{split}.text.arrow"), TEXT_SCHEMA) as text_file,
        pa.ipc.new_file(str(folder / f"{split}.tokens.arrow"), TOKENS_SCHEMA) as tokens_file,
    ):
        while block := list(islice(records, _DOCUMENTS_PER_BLOCK)):
            texts = [record.text for record in block]
            is_seen = seen_before(texts, trained_on)
            counts.seen_in_training += int(is_seen.sum())
            if split == "test":
                was_in_dev = seen_before(texts, chosen_on) & ~is_seen
                counts.seen_in_dev += int(was_in_dev.sum())
                is_seen |= was_in_dev
            documents = featurizer.documents(
                block if split == "train" else whole_pairs(list(compress(block, ~is_seen)))
            )
            counts.written += len(documents)
            text_file.write_table(documents.table.select(TEXT_SCHEMA.names))
            tokens_file.write_table(documents.table.select(TOKENS_SCHEMA.names))
            if documents.vectors is not None:
                vectors.append(documents.vectors)
    if vectors:
        np.save(folder / f"{split}.vectors.npy", np.concatenate(vectors))
    return counts


def _left_out_warnings(counts: dict[Split, _SplitCounts]) -> list[str]:
    warnings = []
    trained_on = [
        f"{count.seen_in_training:,} of {split}"
        for split, count in counts.items()
        if split != "train" and count.seen_in_training
    ]
    if trained_on:
        warnings.append(f"Documents that the run of init= was trained on are left out: {' and '.join(trained_on)}.")
    if in_dev := counts["test"].seen_in_dev:
        warnings.append(f"Documents that the run of init= had in its dev split are left out: {in_dev:,} of test.")
    return warnings
