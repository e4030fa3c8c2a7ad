"""The stage that gives each sentence a vector, once on Ray Data for all trials. It goes on where it was stopped."""

import logging
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import ray
from numpy.typing import NDArray
from ray.exceptions import OutOfMemoryError, RayActorError

from cohlab.platform.corpus.prepared_corpus import Corpus, map_batch
from cohlab.platform.corpus.records import SPLITS, Split
from cohlab.platform.corpus.stages.cluster import Cluster, StageCapacity
from cohlab.platform.corpus.stages.progress import ProgressLog
from cohlab.platform.corpus.stages.ray_data import (
    Step,
    data_session,
    dataset_of,
    flat_map,
    flat_map_in_actors,
    results,
)
from cohlab.platform.corpus.vectors.encoders import MEAN, MeanEncoder, TransformerEncoder, encoder_folders
from cohlab.platform.store.damage import flaws
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.store.storage import digest, home, remove_atomically, sweep_drafts
from cohlab.platform.store.usage import use

log = logging.getLogger("cohlab")

_SENTENCES_PER_MEAN_TASK = 16_384
_SENTENCES_PER_TRANSFORMER_TASK = 2048
_SENTENCES_PER_ROUND = 2_000_000  # bounds the text that waits in Ray's object store
_MAX_DEATHS_IN_A_ROW = 3  # of actors, with no block finished in between


class _Block(NamedTuple):
    """Some rows of a split's vectors."""

    split: Split
    start: int
    size: int


@dataclass(frozen=True)
class _Task:
    block: _Block
    text: pa.Array
    tokens: pa.Array


class _UnfinishedVectors:
    """A folder that outlives a kill, with each split's vectors file and an empty file for each block that is done."""

    def __init__(self, folder: Path, sentence_counts: dict[Split, int]) -> None:
        self._folder = folder
        self._sentence_counts = sentence_counts
        use(folder)
        sweep_drafts(folder.parent, of=folder.name)
        folder.mkdir(parents=True, exist_ok=True)
        for split in SPLITS:
            if flaws(folder, [self._vectors_file(split).name]):
                for file in folder.glob(f"{split}.*"):
                    file.unlink()

    def has(self, block: _Block) -> bool:
        """Return whether a block's vectors are written."""
        return self._marker(block).exists()

    def write(self, block: _Block, vectors: NDArray[np.float32]) -> None:
        """Write a block's vectors, and mark it as done once they are on the disk."""
        path, total_rows = self._vectors_file(block.split), self._sentence_counts[block.split]
        if not path.exists():
            np.lib.format.open_memmap(path, "w+", np.float32, (total_rows, vectors.shape[1]))
        # Not through the map, where a full disk would be a bus error rather than an exception.
        with path.open("r+b") as file:
            file.seek((block.start - total_rows) * vectors[0].nbytes, os.SEEK_END)
            file.write(vectors.tobytes())
            file.flush()
            os.fsync(file.fileno())
        self._marker(block).touch()

    def move_to(self, target: Path) -> None:
        """Move the finished vectors files into `target`, and remove the rest."""
        for split in SPLITS:
            shutil.move(self._vectors_file(split), target)
        remove_atomically(self._folder)

    def _vectors_file(self, split: Split) -> Path:
        return self._folder / f"{split}.vectors.npy"

    def _marker(self, block: _Block) -> Path:
        return self._folder / f"{block.split}.{block.start}+{block.size}.done"


def add_sentence_vectors(base: Corpus, encoder: str, folder: Path, cluster: Cluster) -> None:
    """Write a vectors file for each split of `base` in `folder`. The caller holds the new corpus's lock."""
    sentence_counts = {split: int(base.split(split).offsets[-1]) for split in SPLITS}
    # The encoder's name has its commit or hash. A corpus that was made again may have other word vectors.
    key = digest([base.fingerprint, encoder, sha256(base.embeddings.tobytes()).hexdigest()])
    unfinished = _UnfinishedVectors(home() / "unfinished" / key, sentence_counts)
    task_size = _SENTENCES_PER_MEAN_TASK if encoder == MEAN else _SENTENCES_PER_TRANSFORMER_TASK
    total = sum(sentence_counts.values())
    missing_tasks = partial(_missing_tasks, base, task_size, unfinished)
    done = total - sum(task.block.size for task in missing_tasks())
    log.info(f"Computing vectors for {total:,} sentences: {encoder}")
    if done:
        log.info(f"  Going on from an earlier run, which finished {done:,}")

    encoder_folder = Path(encoder) if os.path.isabs(encoder) else None
    with data_session(cluster):
        progress = ProgressLog("sentences", total, done)
        deaths = 0
        while this_round := list(islice(missing_tasks(), _SENTENCES_PER_ROUND // task_size)):
            capacity = cluster.capacity(encoder_folder, use_gpus=encoder != MEAN)
            try:
                for block, vectors in results(_encoded(this_round, base, encoder, capacity)):
                    unfinished.write(block, vectors)
                    progress.advance(block.size)
                    deaths = 0
            except (RayActorError, OutOfMemoryError) as error:
                deaths += 1
                if deaths == _MAX_DEATHS_IN_A_ROW:
                    raise RunFailed(
                        f"The process that runs {encoder} died {deaths} times in a row, perhaps for lack of memory. "
                        "Free some, or choose a smaller encoder. The same command goes on from where this one stopped."
                    ) from error
                log.info("  A process that runs the encoder died, and is started again")
    unfinished.move_to(folder)


def _missing_tasks(corpus: Corpus, size: int, unfinished: _UnfinishedVectors) -> Iterator[_Task]:
    for split in SPLITS:
        start = 0
        for number in range(corpus.split(split).table["tokens"].num_chunks):
            text = map_batch(corpus.path / f"{split}.text.arrow", number)["sentences"].values
            tokens = map_batch(corpus.path / f"{split}.tokens.arrow", number)["tokens"].values
            for first in range(0, len(text), size):
                block = _Block(split, start + first, min(size, len(text) - first))
                if not unfinished.has(block):
                    yield _Task(block, _copied_slice(text, first, size), _copied_slice(tokens, first, size))
            start += len(text)


def _copied_slice(array: pa.Array, start: int, size: int) -> pa.Array:
    """Return a slice as a copy: a pickled view would carry its whole block."""
    return pa.concat_arrays([array.slice(start, size)])


def _encoded(tasks: list[_Task], base: Corpus, encoder: str, capacity: StageCapacity) -> ray.data.Dataset:
    """Return a dataset of each task's block and vectors. Only a transformer gets actors, as it is slow to load."""
    if encoder == MEAN:
        return flat_map(dataset_of(tasks), partial(_mean_vectors, ray.put(np.asarray(base.embeddings))), num_cpus=1)
    cores, gpus, placement = capacity
    options = {"num_cpus": 1, "num_gpus": min(gpus, 1)} | placement
    actors = max(min(gpus or cores, len(tasks)), 1)
    make_step = partial(_load_transformer, encoder, encoder_folders(encoder))
    return flat_map_in_actors(dataset_of(tasks), make_step, actors, **options)


def _mean_vectors(
    embeddings: "ray.ObjectRef[NDArray[np.float32]]", task: _Task
) -> list[tuple[_Block, NDArray[np.float32]]]:
    return [(task.block, MeanEncoder(ray.get(embeddings))(task.text, task.tokens))]


def _load_transformer(encoder: str, _folders: object) -> Step:
    """Load the encoder in an actor. `_folders` is not read: unpickling it brings the encoder's files to the node."""
    encode = TransformerEncoder(encoder)
    return lambda task: [(task.block, encode(task.text, task.tokens))]
