"""The stage that parses a prepared corpus, once on Ray Data for all trials."""

import logging
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import ray

from cohlab.platform.corpus.documents import PARSES_SCHEMA
from cohlab.platform.corpus.featurizer import Featurizer
from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.corpus.records import SPLITS, Split
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.streaming import data_session, dataset_of, flat_map, results

log = logging.getLogger("cohlab")

_SENTENCES_A_PIECE = 1024
_PIECES_A_ROUND = 256  # bounds the text in Ray's object store, and the parses that wait for their turn


class _ParseTask(NamedTuple):
    number: int
    split: Split
    documents: pa.Array  # their sentences, or their parses


def add_parses(base: Corpus, folder: Path, cluster: Cluster) -> None:
    """Write a parses file for each split of `base` in `folder`."""
    log.info("Parsing %s sentences", f"{sum(int(base.split(each).offsets[-1]) for each in SPLITS):,}")
    writers = {each: pa.ipc.new_file(str(folder / f"{each}.parses.arrow"), PARSES_SCHEMA) for each in SPLITS}
    pieces = (_ParseTask(number, *each) for number, each in enumerate(_sentences(base)))
    with data_session(cluster):
        step = partial(_parse, base.featurizer, ray.put(base.vocabulary))
        while some := list(islice(pieces, _PIECES_A_ROUND)):
            parsed = results(flat_map(dataset_of(some), step, num_cpus=1))
            for piece in sorted(parsed, key=lambda each: each.number):
                writers[piece.split].write_batch(pa.record_batch([piece.documents], schema=PARSES_SCHEMA))
    for writer in writers.values():
        writer.close()


def _sentences(corpus: Corpus) -> Iterator[tuple[Split, pa.Array]]:
    for split in SPLITS:
        for block in corpus.split(split).table["sentences"].chunks:
            piece = pc.list_value_length(block).to_numpy().cumsum() // _SENTENCES_A_PIECE
            for rows in np.split(np.arange(len(block)), np.flatnonzero(np.diff(piece)) + 1):
                yield split, block.take(rows)  # a copy: a pickled slice would carry its whole block


def _parse(settings: dict[str, Any], vocabulary: "ray.ObjectRef[list[str]]", piece: _ParseTask) -> list[_ParseTask]:
    """A task, not an actor: a worker keeps its parser between tasks, and Ray warns of actors that hold a reference."""
    featurizer = Featurizer(settings, ray.get(vocabulary), np.empty((0, 0), np.float32))
    return [piece._replace(documents=featurizer.parses(piece.documents))]
