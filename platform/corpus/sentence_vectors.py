"""The third stage of `prepare`: a vector for each sentence, computed once on Ray Data for all trials."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from numpy.typing import NDArray

from cohlab.platform.corpus.encoders import MEAN, make_encoder
from cohlab.platform.corpus.records import SPLITS, Split
from cohlab.platform.corpus.store import Corpus
from cohlab.platform.corpus.streaming import (
    data_session,
    dataset_of,
    flat_map_in_actors,
    results,
)
from cohlab.platform.runtime import nodes

log = logging.getLogger("cohlab")

_SENTENCES_A_PIECE = {True: 16_384, False: 2048}  # for the mean, and for a transformer
_SENTENCES_A_ROUND = 2_000_000  # bounds the text that waits in Ray's object store


@dataclass(frozen=True)
class _Piece:
    split: Split
    start: int  # row of its first sentence
    text: pa.Array
    tokens: pa.Array


def add_sentence_vectors(base: Corpus, encoder: str, folder: Path) -> None:
    """Fill `folder` with the files of `base`, but for its manifest, and a vectors file for each split."""
    for file in base.path.iterdir():
        if file.name != "manifest.json":
            _share(file, folder / file.name)
    log.info("Computing sentence vectors: %s", encoder)
    size = _SENTENCES_A_PIECE[encoder == MEAN]
    pieces = _pieces(base, size)
    totals = {split: int(base.split(split).offsets[-1]) for split in SPLITS}
    with data_session():
        cores, gpus, place = _room_for(encoder)
        make_step = partial(_make_step, encoder, ray.put(np.asarray(base.embeddings)))
        while some := list(islice(pieces, _SENTENCES_A_ROUND // size)):
            actors = max(min(gpus or cores, len(some)), 1)
            options = {"num_cpus": 1, "num_gpus": min(gpus, 1)} | place
            dataset = flat_map_in_actors(dataset_of(some), make_step, actors, **options)
            for split, start, vectors in results(dataset):
                _write(folder / f"{split}.vectors.npy", totals[split], start, vectors)


def _room_for(encoder: str) -> tuple[int, int, dict[str, Any]]:
    """The cores and GPUs that can run the encoder, and the options that keep it to the nodes that have its folder."""
    running, place = nodes.running_by_id(), {}
    if os.path.isabs(encoder):
        others = nodes.on_other_nodes(Path(encoder).is_dir)
        running = {node: each for node, each in running.items() if node == nodes.this_node() or others.get(node)}
        place = nodes.only_on(*running)
    cores, gpus = (int(sum(each.get(kind, 0) for each in running.values())) for kind in ("CPU", "GPU"))
    if encoder == MEAN:
        return cores, 0, place
    if not gpus and not place and (gpus := int(sum(each.get("GPU", 0) for each in nodes.largest()))):
        log.info("Waiting for the autoscaler to start a node with a GPU")
    return cores, gpus, place


def _share(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # a file system without hard links
        shutil.copyfile(source, target)


def _pieces(corpus: Corpus, size: int) -> Iterator[_Piece]:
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
                yield _Piece(split, start + first, *parts)
            start += len(text.values)


def _make_step(
    name: str, embeddings: "ray.ObjectRef[NDArray[np.float32]]"
) -> Callable[[_Piece], list[tuple[Split, int, NDArray[np.float32]]]]:
    encode = make_encoder(name, ray.get(embeddings))
    return lambda piece: [(piece.split, piece.start, encode(piece.text, piece.tokens))]


def _write(path: Path, total: int, start: int, vectors: NDArray[np.float32]) -> None:
    if not path.exists():
        np.lib.format.open_memmap(path, "w+", np.float32, (total, vectors.shape[1]))
    # Not through the map, where a full disk would be a bus error rather than an exception.
    with path.open("r+b") as file:
        file.seek((start - total) * vectors[0].nbytes, os.SEEK_END)
        file.write(vectors.tobytes())
