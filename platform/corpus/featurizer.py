"""Turn new text into a model's input without Ray, by the same steps as `prepare`."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohlab.platform.corpus.documents import PARSES_SCHEMA, TEXT_SCHEMA, TOKENS_SCHEMA, Documents
from cohlab.platform.corpus.leaks.removal import Removal
from cohlab.platform.corpus.raw_text import sentences_of
from cohlab.platform.corpus.reading.faults import MAX_SENTENCES, too_many_sentences
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.text.parser import parse
from cohlab.platform.corpus.text.tokens import offsets_of, tokenize
from cohlab.platform.corpus.vectors.encoders import Encoder, make_encoder

__all__ = [
    "TEXT_RULES",
    "UNKNOWN_ROW",
    "Featurizer",
    "fold_case",
    "has_earlier_rules",
    "vocabulary_rows",
    "sentences_of",
    "text_batch",
    "token_batch",
]

# Raise this with any change to the sentences or tokens that the same input gives.
TEXT_RULES = 3
UNKNOWN_ROW = 1
_DOCUMENTS_A_STEP = 2000


def has_earlier_rules(settings: dict[str, Any]) -> bool:
    """Say whether the corpus with this `featurizer` entry was split otherwise than text is today."""
    return bool(settings.get("text_rules", 1) < TEXT_RULES)


def _within_limit(record: Record) -> list[str]:
    if len(sentences := sentences_of(record)) > MAX_SENTENCES:
        raise too_many_sentences(record.where).error()
    return sentences


def text_batch(records: Sequence[Record], sentences: Sequence[list[str]]) -> pa.RecordBatch:
    columns = {
        "id": [record.id for record in records],
        "categories": [record.categories for record in records],
        "group": [record.group for record in records],
        "sentences": sentences,
        "permutations": [record.permutations for record in records],
    }
    return pa.RecordBatch.from_pydict(columns, TEXT_SCHEMA)


def fold_case(words: pa.Array, lowercase: bool) -> pa.Array:
    return pc.utf8_lower(words) if lowercase else words


def vocabulary_rows(words: pa.Array, vocabulary: pa.Array, lowercase: bool) -> NDArray[np.int32]:
    """Return the vocabulary row of each word."""
    return pc.index_in(fold_case(words, lowercase), vocabulary).fill_null(UNKNOWN_ROW).to_numpy()


def token_batch(documents: pa.Array, rows: NDArray[np.int32], max_tokens: int) -> pa.RecordBatch:
    """Turn each sentence's word indices into their `rows` of the vocabulary, and cut it to `max_tokens`."""
    sentences = documents.flatten()
    lengths = pc.list_value_length(sentences).to_numpy()
    words = sentences.flatten().to_numpy()
    places = np.arange(len(words), dtype=np.int32) - np.repeat(offsets_of(lengths)[:-1], lengths)
    cut = pa.ListArray.from_arrays(offsets_of(lengths.clip(max=max_tokens)), rows[words[places < max_tokens]])
    nested = pa.ListArray.from_arrays(offsets_of(pc.list_value_length(documents).to_numpy()), cut)
    return pa.RecordBatch.from_arrays([nested], schema=TOKENS_SCHEMA)


class Featurizer:
    """Makes a model's input from records. `settings` is the `featurizer` entry of a prepared corpus's manifest."""

    def __init__(self, settings: dict[str, Any], vocabulary: list[str], embeddings: NDArray[np.float32]) -> None:
        self.settings = settings
        self.removal = Removal.stored(settings)
        self._vocabulary = pa.array(vocabulary, pa.string())
        self._embeddings = embeddings

    @cached_property
    def _encoder(self) -> Encoder | None:
        name = self.settings["sentence_vectors"]
        return make_encoder(name, self._embeddings) if name else None

    def _rows(self, words: pa.Array) -> NDArray[np.int32]:
        return vocabulary_rows(words, self._vocabulary, self.settings["lowercase"])

    def parses(self, documents: pa.Array) -> pa.Array:
        """Return the `parses` column for a `sentences` column."""
        offsets = offsets_of(pc.list_value_length(documents).to_numpy())
        return pa.ListArray.from_arrays(offsets, parse(documents.flatten(), self._rows))

    def documents(self, records: Iterable[Record]) -> Documents:
        """Return every record, in order, however few sentences it has, without the leaks that the corpus lost."""
        given = list(map(self.removal.clean, records))
        texts, ids, vectors, parses = [], [], [], []
        for start in range(0, max(len(given), 1), _DOCUMENTS_A_STEP):
            batch = given[start : start + _DOCUMENTS_A_STEP]
            texts.append(text_batch(batch, [_within_limit(record) for record in batch]))
            sentences = texts[-1]["sentences"]
            tokens = tokenize(sentences.values)
            nested = pa.ListArray.from_arrays(sentences.offsets, tokens.sentences)
            ids.append(token_batch(nested, self._rows(tokens.words), self.settings["max_tokens"]))
            if self._encoder:
                vectors.append(self._encoder(sentences.values, ids[-1]["tokens"].values))
            if self.settings.get("parser"):
                parses.append(pa.record_batch([self.parses(sentences)], schema=PARSES_SCHEMA))
        return Documents.of(
            pa.Table.from_batches(texts),
            pa.Table.from_batches(ids),
            np.concatenate(vectors) if vectors else None,
            pa.Table.from_batches(parses) if parses else None,
        )
