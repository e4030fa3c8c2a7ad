"""Turn new text into a model's input without Ray, by the same steps as `prepare`."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohlab.platform.corpus.documents import PARSES_SCHEMA, TEXT_SCHEMA, TOKENS_SCHEMA, Documents
from cohlab.platform.corpus.reading.faults import MAX_SENTENCES, too_many_sentences
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.text.markup import without_markup
from cohlab.platform.corpus.text.notices import without_notice
from cohlab.platform.corpus.text.parser import parse
from cohlab.platform.corpus.text.sentences import split_sentences
from cohlab.platform.corpus.text.tokens import offsets_of, tokenize
from cohlab.platform.corpus.vectors.encoders import Encoder, make_encoder

# Raise this with any change to the sentences or tokens that the same input gives; earlier.py says what follows.
TEXT_RULES = 3
UNKNOWN_ROW = 1
_DOCUMENTS_A_STEP = 2000


def sentences_of(record: Record) -> list[str]:
    """Raw text loses its markup and copyright notice, and is split; a list of sentences is kept as it is."""
    return split_sentences(without_notice(without_markup(record.text))) if isinstance(record.text, str) else record.text


def has_earlier_rules(settings: dict[str, Any]) -> bool:
    """Whether the corpus with this `featurizer` entry was split otherwise than text is today."""
    return bool(settings.get("text_rules", 1) < TEXT_RULES)


def _within_limit(record: Record) -> list[str]:
    if len(sentences := sentences_of(record)) > MAX_SENTENCES:
        raise too_many_sentences(record.where).error()
    return sentences


def text_batch(records: Sequence[Record], sentences: Sequence[list[str]]) -> pa.RecordBatch:
    columns = {
        "id": [each.id for each in records],
        "categories": [each.categories for each in records],
        "sentences": sentences,
        "permutations": [each.permutations for each in records],
    }
    return pa.RecordBatch.from_pydict(columns, TEXT_SCHEMA)


def fold_case(words: pa.Array, lowercase: bool) -> pa.Array:
    return pc.utf8_lower(words) if lowercase else words


def rows_of(words: pa.Array, vocabulary: pa.Array, lowercase: bool) -> NDArray[np.int32]:
    """The vocabulary row of each word."""
    return pc.index_in(fold_case(words, lowercase), vocabulary).fill_null(UNKNOWN_ROW).to_numpy()


def token_batch(documents: pa.Array, rows: NDArray[np.int32], max_tokens: int) -> pa.RecordBatch:
    """Documents of sentences of word indices, as `rows` of the vocabulary cut to `max_tokens`."""
    sentences = documents.flatten()
    lengths = pc.list_value_length(sentences).to_numpy()
    words = sentences.flatten().to_numpy()
    places = np.arange(len(words), dtype=np.int32) - np.repeat(offsets_of(lengths)[:-1], lengths)
    cut = pa.ListArray.from_arrays(offsets_of(lengths.clip(max=max_tokens)), rows[words[places < max_tokens]])
    nested = pa.ListArray.from_arrays(offsets_of(pc.list_value_length(documents).to_numpy()), cut)
    return pa.RecordBatch.from_arrays([nested], schema=TOKENS_SCHEMA)


class Featurizer:
    """`settings` is the `featurizer` entry of a prepared corpus's manifest."""

    def __init__(self, settings: dict[str, Any], vocabulary: list[str], embeddings: NDArray[np.float32]) -> None:
        self.settings = settings
        self._vocabulary = pa.array(vocabulary, pa.string())
        self._embeddings = embeddings

    @cached_property
    def _encoder(self) -> Encoder | None:
        name = self.settings["sentence_vectors"]
        return make_encoder(name, self._embeddings) if name else None

    def _rows(self, words: pa.Array) -> NDArray[np.int32]:
        return rows_of(words, self._vocabulary, self.settings["lowercase"])

    def parses(self, documents: pa.Array) -> pa.Array:
        """The `parses` column for a `sentences` column."""
        offsets = offsets_of(pc.list_value_length(documents).to_numpy())
        return pa.ListArray.from_arrays(offsets, parse(documents.flatten(), self._rows))

    def documents(self, records: Iterable[Record]) -> Documents:
        """Every record, in order, however few sentences it has."""
        given = list(records)
        texts, ids, vectors, parses = [], [], [], []
        for start in range(0, max(len(given), 1), _DOCUMENTS_A_STEP):
            some = given[start : start + _DOCUMENTS_A_STEP]
            texts.append(text_batch(some, [_within_limit(each) for each in some]))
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
