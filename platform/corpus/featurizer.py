"""Turn new text into a model's input without Ray, by the same steps as `prepare`."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohlab.platform.corpus.documents import PARSES_SCHEMA, TOKENS_SCHEMA, Documents, text_batch
from cohlab.platform.corpus.leaks.removal import Removal
from cohlab.platform.corpus.raw_text import sentences_of
from cohlab.platform.corpus.reading.faults import MAX_SENTENCES, too_many_sentences
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.text.parser import parse
from cohlab.platform.corpus.text.tokens import offsets_of, tokenize
from cohlab.platform.corpus.vectors.encoders import Encoder, make_encoder

# Raise this with any change to the sentences or tokens that the same input gives.
TEXT_RULES = 3
UNKNOWN_ROW = 1  # of the vocabulary
_DOCUMENTS_PER_STEP = 2000


class Featurizer:
    """Makes a model's input from records. `settings` is the `featurizer` entry of a prepared corpus's manifest."""

    def __init__(self, settings: dict[str, Any], vocabulary: list[str], embeddings: NDArray[np.float32]) -> None:
        self.settings = settings
        self.removal = Removal.stored(settings)
        self._vocabulary = pa.array(vocabulary, pa.string())
        self._embeddings = embeddings

    def documents(self, records: Iterable[Record]) -> Documents:
        """Return every record, in order, however few sentences it has, without the leaks that the corpus lost."""
        cleaned = list(map(self.removal.clean, records))
        texts, token_ids, vectors, parses = [], [], [], []
        for start in range(0, max(len(cleaned), 1), _DOCUMENTS_PER_STEP):  # no records make one empty batch
            step = cleaned[start : start + _DOCUMENTS_PER_STEP]
            text = text_batch(step, [_checked_sentences(record) for record in step])
            sentences = text["sentences"]
            tokens = self._token_batch(sentences)
            texts.append(text)
            token_ids.append(tokens)
            if self._encoder:
                vectors.append(self._encoder(sentences.values, tokens["tokens"].values))
            if self.settings.get("parser"):
                parses.append(pa.record_batch([self.parses(sentences)], schema=PARSES_SCHEMA))
        return Documents.of(
            pa.Table.from_batches(texts),
            pa.Table.from_batches(token_ids),
            np.concatenate(vectors) if vectors else None,
            pa.Table.from_batches(parses) if parses else None,
        )

    def parses(self, documents: pa.Array) -> pa.Array:
        """Return the `parses` column for a `sentences` column."""
        offsets = offsets_of(pc.list_value_length(documents).to_numpy())
        return pa.ListArray.from_arrays(offsets, parse(documents.flatten(), self._rows))

    @cached_property
    def _encoder(self) -> Encoder | None:
        name = self.settings["sentence_vectors"]
        return make_encoder(name, self._embeddings) if name else None

    def _token_batch(self, documents: pa.Array) -> pa.RecordBatch:
        tokens = tokenize(documents.values)
        by_document = pa.ListArray.from_arrays(documents.offsets, tokens.sentences)
        return token_batch(by_document, self._rows(tokens.words), self.settings["max_tokens"])

    def _rows(self, words: pa.Array) -> NDArray[np.int32]:
        return vocabulary_rows(words, self._vocabulary, self.settings["lowercase"])


def token_batch(documents: pa.Array, rows: NDArray[np.int32], max_tokens: int) -> pa.RecordBatch:
    """Turn each sentence's word indices into their `rows` of the vocabulary, and cut it to `max_tokens`."""
    sentences = documents.flatten()
    lengths = pc.list_value_length(sentences).to_numpy()
    words = sentences.flatten().to_numpy()
    positions = np.arange(len(words), dtype=np.int32) - np.repeat(offsets_of(lengths)[:-1], lengths)
    cut = pa.ListArray.from_arrays(offsets_of(lengths.clip(max=max_tokens)), rows[words[positions < max_tokens]])
    by_document = pa.ListArray.from_arrays(offsets_of(pc.list_value_length(documents).to_numpy()), cut)
    return pa.RecordBatch.from_arrays([by_document], schema=TOKENS_SCHEMA)


def fold_case(words: pa.Array, lowercase: bool) -> pa.Array:
    """Return the words as the vocabulary spells them."""
    return pc.utf8_lower(words) if lowercase else words


def vocabulary_rows(words: pa.Array, vocabulary: pa.Array, lowercase: bool) -> NDArray[np.int32]:
    """Return the vocabulary row of each word."""
    return pc.index_in(fold_case(words, lowercase), vocabulary).fill_null(UNKNOWN_ROW).to_numpy()


def _checked_sentences(record: Record) -> list[str]:
    sentences = sentences_of(record)
    if len(sentences) > MAX_SENTENCES:
        raise too_many_sentences(record.where).error()
    return sentences
