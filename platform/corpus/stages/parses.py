"""The stage that parses each sentence of a prepared corpus, once on Ray Data for all trials."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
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
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.records import SPLITS, Split
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.ray_data import data_session, dataset_of, flat_map, results

log = logging.getLogger("cohlab")

_SENTENCES_PER_TASK = 1024
_TASKS_PER_ROUND = 256  # bounds the text in Ray's object store, and the parses that wait to be written


class _Task(NamedTuple):
    number: int
    split: Split
    documents: pa.Array  # their sentences on the way out, and their parses on the way back


def add_parses(base: Corpus, folder: Path, cluster: Cluster) -> None:
    """Write a parses file for each split of `base` in `folder`."""
    sentences = sum(int(base.split(split).offsets[-1]) for split in SPLITS)
    log.info("Parsing %s sentences", f"{sentences:,}")
    tasks = (_Task(number, split, documents) for number, (split, documents) in enumerate(_portions(base)))
    with data_session(cluster), ExitStack() as files:
        writers = {
            split: files.enter_context(pa.ipc.new_file(str(folder / f"{split}.parses.arrow"), PARSES_SCHEMA))
            for split in SPLITS
        }
        step = partial(_parse, base.featurizer, ray.put(base.vocabulary))
        while this_round := list(islice(tasks, _TASKS_PER_ROUND)):
            parsed = results(flat_map(dataset_of(this_round), step, num_cpus=1))
            for task in sorted(parsed, key=lambda task: task.number):
                writers[task.split].write_batch(pa.record_batch([task.documents], schema=PARSES_SCHEMA))


def _portions(corpus: Corpus) -> Iterator[tuple[Split, pa.Array]]:
    """Yield whole documents, about `_SENTENCES_PER_TASK` sentences at a time."""
    for split in SPLITS:
        for block in corpus.split(split).table["sentences"].chunks:
            portion_of = pc.list_value_length(block).to_numpy().cumsum() // _SENTENCES_PER_TASK
            for rows in np.split(np.arange(len(block)), np.flatnonzero(np.diff(portion_of)) + 1):
                yield split, block.take(rows)  # a copy: a pickled slice would carry its whole block


def _parse(settings: dict[str, Any], vocabulary: "ray.ObjectRef[list[str]]", task: _Task) -> list[_Task]:
    """Parse a task's sentences.

    No actor is needed, as a worker keeps its parser between tasks. Ray also warns of actors that hold a reference.
    """
    featurizer = Featurizer(settings, ray.get(vocabulary), np.empty((0, 0), np.float32))
    return [task._replace(documents=featurizer.parses(task.documents))]
