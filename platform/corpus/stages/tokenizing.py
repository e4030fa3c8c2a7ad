"""The first stage of `prepare`: every usable record of the input as sentences and tokens, on Ray Data."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading import Part, Source, read_part
from cohlab.platform.corpus.records import SPLITS
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.corpus.stages.blocks import Block, RawBlock, Skips, read_blocks, tokenize_block
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.tokenized import NO_SPLIT
from cohlab.platform.store.storage import write_json

log = logging.getLogger("cohlab")

_TASK_BYTES = 1 << 20  # small files are read together up to this size
_LARGE_PART_BYTES = 16 << 20
_PARTS_TRIED_FIRST = 8
_SECONDS_BETWEEN_REPORTS = 10


def tokenize_source(source: Source, config: ReadConfig, folder: Path, cluster: Cluster) -> None:
    """Fill `folder` with what `Tokenized` reads."""
    _check_first_records(source, config)
    log.info("Splitting and tokenizing %s", source.name)
    from cohlab.platform.corpus.stages.streaming import data_session

    with data_session(cluster):
        _store(_blocks(list(source.parts), config, cluster), source, folder)


def _check_first_records(source: Source, config: ReadConfig) -> None:
    """Most mistakes show here, before Ray starts."""
    firsts = [next(read_part(part, config), None) for part in source.parts[:_PARTS_TRIED_FIRST]]
    if len(firsts) == len(source.parts) and not any(firsts):
        raise _empty(source)


def _empty(source: Source) -> UserError:
    return UserError(f"{source.name} is empty: it holds no records.")


def _blocks(parts: list[Part], config: ReadConfig, cluster: Cluster) -> Iterator[Block]:
    from ray.data import TaskPoolStrategy

    from cohlab.platform.corpus.stages.streaming import cluster_count, dataset_of, flat_map, results

    tasks, cores = _tasks(parts), max(cluster_count("CPU"), 1)
    sizes = [each.size for each in parts]
    only_here = None if all(file.bucket for each in parts for file in each.files) else cluster.driver_only()
    if not only_here and max(sizes) <= max(_LARGE_PART_BYTES, sum(sizes) // (2 * cores)):
        return results(flat_map(dataset_of(tasks), partial(_read_and_tokenize, config=config)))
    # A file too large for one task, or that other nodes may not have, is read by few and tokenized by all. Readers
    # reserve no core, as they are mostly held back; that also keeps Ray Data from fusing the two steps.
    readers = TaskPoolStrategy(size=min(1 + cores // 4, only_here.cores) if only_here else 1 + cores // 4)
    read, place = partial(read_blocks, config=config), only_here.options if only_here else {}
    raw = flat_map(dataset_of(tasks, budgeted=True), read, num_cpus=0, compute=readers, **place)
    return results(flat_map(raw, partial(_tokenize, config=config), num_cpus=1))


def _read_and_tokenize(parts: list[tuple[int, Part]], config: ReadConfig) -> Iterator[Block]:
    return (tokenize_block(each, config) for each in read_blocks(parts, config))


def _tokenize(raw: RawBlock, config: ReadConfig) -> Iterator[Block]:
    yield tokenize_block(raw, config)


def _tasks(parts: list[Part]) -> list[list[tuple[int, Part]]]:
    tasks: list[list[tuple[int, Part]]] = []
    size = _TASK_BYTES
    for index, part in enumerate(parts):
        if size >= _TASK_BYTES:
            tasks.append([])
            size = 0
        tasks[-1].append((index, part))
        size += part.size
    return tasks


def _store(blocks: Iterator[Block], source: Source, folder: Path) -> None:
    """Write blocks as they arrive. All else is put in reading order, so that arrival leaves no trace."""
    arrived: list[tuple[Any, ...]] = []
    read: Counter[int] = Counter()
    reported = time.monotonic()
    with ExitStack() as files:
        writers: list[pa.RecordBatchFileWriter] = []
        for block in blocks:
            batches = {"documents": block.documents, "words": pa.record_batch({"word": block.words})}
            writers = writers or [
                files.enter_context(pa.ipc.new_file(str(folder / f"{name}.arrow"), batch.schema))
                for name, batch in batches.items()
            ]
            for writer, batch in zip(writers, batches.values(), strict=True):
                writer.write_batch(batch)
            own_permutations = block.documents["permutations"].is_valid().to_numpy(zero_copy_only=False)
            arrived.append((block.position, len(arrived), block.parts, block.hashes, own_permutations, block.skips))
            read.update(block.read)
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                log.info("  %s records", f"{read.total():,}")
                reported = time.monotonic()
    if not arrived:
        raise _empty(source)

    _, order, parts, hashes, own, block_skips = zip(*sorted(arrived, key=lambda each: each[0]), strict=True)
    splits = np.array([SPLITS.index(each.split) if each.split else NO_SPLIT for each in source.parts], np.int8)
    np.savez(
        folder / "index.npz",
        order=np.array(order),
        sizes=np.array([len(each) for each in parts]),
        splits=splits[np.concatenate(parts)],
        hashes=np.concatenate(hashes),
        own_permutations=np.concatenate(own),
    )
    skips = Skips()
    for each in block_skips:
        for reason, count in each.counts.items():
            skips.add(reason, each.examples[reason], count)
    records = [read[index] for index in range(len(source.parts))]
    write_json(folder / "report.json", {"records": records, "skipped": skips.counts, "examples": skips.examples})
