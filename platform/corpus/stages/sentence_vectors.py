"""The third stage of `prepare`: a vector for each sentence, computed once on Ray Data for all trials."""

import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import ray
from numpy.typing import NDArray

from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.corpus.records import SPLITS, Split
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.streaming import (
    data_session,
    dataset_of,
    flat_map_in_actors,
    results,
)
from cohlab.platform.corpus.vectors.encoders import MEAN, encoder_folders, make_encoder

log = logging.getLogger("cohlab")

_SENTENCES_A_PIECE = {True: 16_384, False: 2048}  # for the mean, and for a transformer
_SENTENCES_A_ROUND = 2_000_000  # bounds the text that waits in Ray's object store


@dataclass(frozen=True)
class _SentenceRange:
    split: Split
    start: int  # row of its first sentence
    text: pa.Array
    tokens: pa.Array


def add_sentence_vectors(base: Corpus, encoder: str, folder: Path, cluster: Cluster) -> None:
    """Write a vectors file for each split of `base` in `folder`."""
    log.info("Computing sentence vectors: %s", encoder)
    size = _SENTENCES_A_PIECE[encoder == MEAN]
    pieces = _pieces(base, size)
    totals = {split: int(base.split(split).offsets[-1]) for split in SPLITS}
    with data_session(cluster):
        cores, gpus, place = cluster.room(Path(encoder) if os.path.isabs(encoder) else None, gpus=encoder != MEAN)
        make_step = partial(_make_step, encoder, ray.put(np.asarray(base.embeddings)), encoder_folders(encoder))
        while some := list(islice(pieces, _SENTENCES_A_ROUND // size)):
            actors = max(min(gpus or cores, len(some)), 1)
            options = {"num_cpus": 1, "num_gpus": min(gpus, 1)} | place
            dataset = flat_map_in_actors(dataset_of(some), make_step, actors, **options)
            for split, start, vectors in results(dataset):
                _write(folder / f"{split}.vectors.npy", totals[split], start, vectors)


def _pieces(corpus: Corpus, size: int) -> Iterator[_SentenceRange]:
    for split in SPLITS:
        start = 0
        for number in range(corpus.split(split).table["tokens"].num_chunks):
            # Mapped anew for each block, and copied: a pickled slice would carry its whole block.
            text, tokens = (
                pa.ipc.open_file(pa.memory_map(str(corpus.path / f"{split}.{kind}.arrow"))).get_batch(number)[name]
                for kind, name in (("text", "sentences"), ("tokens", "tokens"))
            )
            for first in range(0, len(text.values), size):
                parts = [pa.concat_arrays([each.values.slice(first, size)]) for each in (text, tokens)]
                yield _SentenceRange(split, start + first, *parts)
            start += len(text.values)


def _make_step(
    name: str, embeddings: "ray.ObjectRef[NDArray[np.float32]]", _folders: object
) -> Callable[[_SentenceRange], list[tuple[Split, int, NDArray[np.float32]]]]:
    """The `_folders` are not read: unpickling them brings an encoder's files to the actor's node."""
    encode = make_encoder(name, ray.get(embeddings))
    return lambda piece: [(piece.split, piece.start, encode(piece.text, piece.tokens))]


def _write(path: Path, total: int, start: int, vectors: NDArray[np.float32]) -> None:
    if not path.exists():
        np.lib.format.open_memmap(path, "w+", np.float32, (total, vectors.shape[1]))
    # Not through the map, where a full disk would be a bus error rather than an exception.
    with path.open("r+b") as file:
        file.seek((start - total) * vectors[0].nbytes, os.SEEK_END)
        file.write(vectors.tobytes())
