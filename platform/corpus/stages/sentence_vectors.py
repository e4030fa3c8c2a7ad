"""The stage that gives each sentence a vector, once on Ray Data for all trials."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import ray
from numpy.typing import NDArray

from cohlab.platform.corpus.prepared_corpus import Corpus, map_batch
from cohlab.platform.corpus.records import SPLITS, Split
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.ray_data import Step, data_session, dataset_of, flat_map_in_actors, results
from cohlab.platform.corpus.vectors.encoders import MEAN, encoder_folders, make_encoder

log = logging.getLogger("cohlab")

_SENTENCES_PER_MEAN_TASK = 16_384
_SENTENCES_PER_TRANSFORMER_TASK = 2048
_SENTENCES_PER_ROUND = 2_000_000  # bounds the text that waits in Ray's object store


@dataclass(frozen=True)
class _Task:
    split: Split
    start: int  # the row of its first sentence in the split's vectors
    text: pa.Array
    tokens: pa.Array


def add_sentence_vectors(base: Corpus, encoder: str, folder: Path, cluster: Cluster) -> None:
    """Write a vectors file for each split of `base` in `folder`."""
    log.info("Computing sentence vectors: %s", encoder)
    task_size = _SENTENCES_PER_MEAN_TASK if encoder == MEAN else _SENTENCES_PER_TRANSFORMER_TASK
    tasks = _tasks(base, task_size)
    sentence_counts = {split: int(base.split(split).offsets[-1]) for split in SPLITS}
    encoder_folder = Path(encoder) if os.path.isabs(encoder) else None
    with data_session(cluster):
        cores, gpus, placement = cluster.capacity(encoder_folder, use_gpus=encoder != MEAN)
        make_step = partial(_make_step, encoder, ray.put(np.asarray(base.embeddings)), encoder_folders(encoder))
        options = {"num_cpus": 1, "num_gpus": min(gpus, 1)} | placement
        while this_round := list(islice(tasks, _SENTENCES_PER_ROUND // task_size)):
            actors = max(min(gpus or cores, len(this_round)), 1)
            dataset = flat_map_in_actors(dataset_of(this_round), make_step, actors, **options)
            for split, start, vectors in results(dataset):
                _write_rows(folder / f"{split}.vectors.npy", sentence_counts[split], start, vectors)


def _tasks(corpus: Corpus, size: int) -> Iterator[_Task]:
    for split in SPLITS:
        start = 0
        for block in range(corpus.split(split).table["tokens"].num_chunks):
            text = map_batch(corpus.path / f"{split}.text.arrow", block)["sentences"].values
            tokens = map_batch(corpus.path / f"{split}.tokens.arrow", block)["tokens"].values
            for first in range(0, len(text), size):
                yield _Task(split, start + first, _copied_slice(text, first, size), _copied_slice(tokens, first, size))
            start += len(text)


def _copied_slice(array: pa.Array, start: int, size: int) -> pa.Array:
    """Return a slice as a copy: a pickled view would carry its whole block."""
    return pa.concat_arrays([array.slice(start, size)])


def _make_step(encoder: str, embeddings: "ray.ObjectRef[NDArray[np.float32]]", _folders: object) -> Step:
    """Load the encoder in an actor. `_folders` is not read: unpickling it brings the encoder's files to the node."""
    encode = make_encoder(encoder, ray.get(embeddings))
    return lambda task: [(task.split, task.start, encode(task.text, task.tokens))]


def _write_rows(path: Path, total_rows: int, start: int, vectors: NDArray[np.float32]) -> None:
    if not path.exists():
        np.lib.format.open_memmap(path, "w+", np.float32, (total_rows, vectors.shape[1]))
    # Not through the map, where a full disk would be a bus error rather than an exception.
    with path.open("r+b") as file:
        file.seek((start - total_rows) * vectors[0].nbytes, os.SEEK_END)
        file.write(vectors.tobytes())
