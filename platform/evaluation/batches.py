"""Shuffle stored documents into batches. This is the only way in which a model meets a text.

Shapes: D documents, of at most N sentences.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch import Tensor

from cohlab.models.base import Reads
from cohlab.models.batch import Batch, scramble
from cohlab.models.parts.parses import Parses
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.corpus.pieces import text_keys

TRAINING_SENTENCES = 100  # a longer document trains on a random stretch of this many; memory is quadratic in it
PAIRS_PER_BATCH = 8192  # sum of squared lengths, since most models do work for each pair of sentences


def for_training(documents: Documents, reads: Reads, seed: int, step: int) -> tuple[Batch, Tensor]:
    """Return a batch and its true orders [D, N], shuffled anew for each seed and step."""
    step_seed = scramble(scramble(np.array([seed], np.uint64)) + np.uint64(step))
    seeds = scramble(step_seed + documents.rows.astype(np.uint64))
    max_sentences = None if documents.are_judged else TRAINING_SENTENCES  # a rating is of the whole text
    return shuffled(documents, reads, seeds, documents.sentence_rows().astype(np.uint64), max_sentences)


def for_prediction(documents: Documents, reads: Reads) -> tuple[Batch, Tensor]:
    """Return a batch and its given orders [D, N].

    The shuffle is a hash of the text, so the model gets the very same input in whatever order the sentences arrived.
    """
    keys = text_keys(documents.column("sentences").flatten().to_pylist())
    seeds = np.add.reduceat(keys, np.cumsum(documents.sizes) - documents.sizes)
    return shuffled(documents, reads, seeds, keys)


def by_length(documents: Documents) -> Iterator[NDArray[np.int64]]:
    """Yield indices that cut `documents` into batches of like length and bounded cost."""
    sizes = documents.sizes
    order = np.argsort(sizes, kind="stable")
    batch_number = np.cumsum(np.maximum(sizes[order], 4) ** 2) // PAIRS_PER_BATCH
    for indices in np.split(order, np.flatnonzero(np.diff(batch_number)) + 1):
        if len(indices):
            yield indices


def shuffled(
    documents: Documents,
    reads: Reads,
    seeds: NDArray[np.uint64],
    keys: NDArray[np.uint64],
    max_sentences: int | None = None,
) -> tuple[Batch, Tensor]:
    """Return a batch and its true orders. The shuffle follows from the documents' `seeds` and the sentences' `keys`.

    A document of over `max_sentences` is cut to a stretch of that many, which its seed picks.
    """
    sizes = documents.sizes
    document_of = np.repeat(np.arange(len(sizes)), sizes)
    true_position = _positions(sizes)
    # Repeated sentences have equal keys; left to a stable sort they would come in their true order.
    tie_breaks = scramble(seeds[document_of] + true_position.astype(np.uint64))
    shuffle = np.lexsort((tie_breaks, scramble(seeds[document_of] + keys), document_of))

    if max_sentences and sizes.max() > max_sentences:
        possible_starts = np.maximum(sizes - max_sentences, 0) + 1
        starts = (seeds % possible_starts.astype(np.uint64)).astype(np.int64)
        true_position = true_position - starts[document_of]
        in_stretch = (true_position >= 0) & (true_position < max_sentences)
        shuffle = shuffle[in_stretch[shuffle]]
        sizes = np.minimum(sizes, max_sentences)

    gold = np.tile(np.arange(sizes.max()), (len(sizes), 1))
    gold[document_of[shuffle], true_position[shuffle]] = _positions(sizes)
    return _batch(documents, reads, shuffle, sizes, seeds), torch.from_numpy(gold)


def _positions(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Count the sentences of each document from 0, one document after another."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def _batch(
    documents: Documents, reads: Reads, shuffle: NDArray[np.int64], sizes: NDArray[np.int64], seeds: NDArray[np.uint64]
) -> Batch:
    """Gather what the model reads of the sentences that `shuffle` lists."""
    sentences = documents.column("tokens").flatten().take(shuffle)
    tokens = torch.tensor(sentences.flatten().to_numpy(), dtype=torch.int64)
    lengths = torch.tensor(pc.list_value_length(sentences).to_numpy(), dtype=torch.int64)
    vectors = text = parses = None
    if "vectors" in reads and documents.vectors is not None:
        vectors = torch.tensor(documents.vectors[documents.sentence_rows()[shuffle]], dtype=torch.float32)
    if "text" in reads:
        text = documents.column("sentences").flatten().take(shuffle).to_pylist()
    if "parses" in reads:
        parses = _parses(documents.column("parses").flatten().take(shuffle))
    return Batch(tokens, lengths, torch.from_numpy(sizes), seeds, text, vectors, parses)


def _parses(sentences: pa.Array) -> Parses:
    words = sentences.flatten()
    fields = {field.name: words.field(field.name).to_numpy(zero_copy_only=False) for field in words.type}
    return Parses(pc.list_value_length(sentences).to_numpy().astype(np.int64), **fields)
