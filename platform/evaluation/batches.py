"""Shuffle stored documents into batches. This is the only way in which a model meets a text."""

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
from cohlab.platform.corpus.document_hashes import text_keys
from cohlab.platform.corpus.documents import Documents

TRAINING_SENTENCES = 100  # a longer document trains on a random run of this many; memory is quadratic in it
PAIRS_PER_BATCH = 8192  # sum of squared lengths, since most models do work for each pair of sentences


def for_training(documents: Documents, reads: Reads, seed: int, step: int) -> tuple[Batch, Tensor]:
    """A batch and its true orders [D, N], shuffled anew for each seed and step."""
    draw = scramble(scramble(np.array([seed], np.uint64)) + np.uint64(step))
    seeds = scramble(draw + documents.rows.astype(np.uint64))
    return shuffled(documents, reads, seeds, documents.sentence_rows().astype(np.uint64), TRAINING_SENTENCES)


def for_prediction(documents: Documents, reads: Reads) -> tuple[Batch, Tensor]:
    """A batch and its given orders [D, N]. The shuffle is a hash of the text.

    So the model gets the very same input in whatever order the sentences arrived.
    """
    keys = text_keys(documents.column("sentences").flatten().to_pylist())
    return shuffled(documents, reads, np.add.reduceat(keys, np.cumsum(documents.sizes) - documents.sizes), keys)


def by_length(documents: Documents) -> Iterator[NDArray[np.int64]]:
    """Indices that cut `documents` into batches of like length and bounded cost."""
    sizes = documents.sizes
    order = np.argsort(sizes, kind="stable")
    batch_number = np.cumsum(np.maximum(sizes[order], 4) ** 2) // PAIRS_PER_BATCH
    yield from (each for each in np.split(order, np.flatnonzero(np.diff(batch_number)) + 1) if len(each))


def shuffled(
    documents: Documents, reads: Reads, seeds: NDArray[np.uint64], keys: NDArray[np.uint64], most: int | None = None
) -> tuple[Batch, Tensor]:
    """A batch and its true orders. The shuffle follows from the documents' `seeds` and the sentences' `keys`."""
    sizes = documents.sizes
    document = np.repeat(np.arange(len(sizes)), sizes)
    within = np.arange(len(document)) - (np.cumsum(sizes) - sizes)[document]
    # Repeated sentences have equal keys; left to a stable sort they would come in their true order.
    ties = scramble(seeds[document] + within.astype(np.uint64))
    arrangement = np.lexsort((ties, scramble(seeds[document] + keys), document))
    if most and sizes.max() > most:
        spare, sizes = np.maximum(sizes - most, 0), np.minimum(sizes, most)
        within = within - (seeds % (spare + 1).astype(np.uint64)).astype(np.int64)[document]
        arrangement = arrangement[((within >= 0) & (within < most))[arrangement]]
    arrival = np.arange(len(arrangement)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    gold = np.tile(np.arange(sizes.max()), (len(sizes), 1))
    gold[document[arrangement], within[arrangement]] = arrival

    sentences = documents.column("tokens").flatten().take(arrangement)
    vectors = text = parses = None
    if "vectors" in reads and documents.vectors is not None:
        vectors = torch.tensor(documents.vectors[documents.sentence_rows()[arrangement]], dtype=torch.float32)
    if "text" in reads:
        text = documents.column("sentences").flatten().take(arrangement).to_pylist()
    if "parses" in reads:
        parses = _parses(documents.column("parses").flatten().take(arrangement))
    tokens = torch.tensor(sentences.flatten().to_numpy(), dtype=torch.int64)
    lengths = torch.tensor(pc.list_value_length(sentences).to_numpy(), dtype=torch.int64)
    return Batch(tokens, lengths, torch.from_numpy(sizes), seeds, text, vectors, parses), torch.from_numpy(gold)


def _parses(sentences: pa.Array) -> Parses:
    words = sentences.flatten()
    fields = {each.name: words.field(each.name).to_numpy(zero_copy_only=False) for each in words.type}
    return Parses(pc.list_value_length(sentences).to_numpy().astype(np.int64), **fields)
