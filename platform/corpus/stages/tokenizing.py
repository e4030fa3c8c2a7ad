"""The first stage of `prepare`: every usable record of the input as sentences and tokens, on Ray Data."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from cohlab.models.errors import UserError
from cohlab.platform.corpus.leaks import Removal, find_removal
from cohlab.platform.corpus.leaks.guard import SAMPLE
from cohlab.platform.corpus.pieces import Pieces
from cohlab.platform.corpus.reading import Part, Source, read_part
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.corpus.stages.blocks import (
    Block,
    BlockIndex,
    RawBlock,
    Skips,
    read_blocks,
    split_number,
    tokenize_block,
)
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.tokenized import Tokenized
from cohlab.platform.store.storage import write_json

log = logging.getLogger("cohlab")

_TASK_BYTES = 1 << 20  # small files are read together up to this size
_LARGE_PART_BYTES = 16 << 20
_PARTS_TRIED_FIRST = 8
_SECONDS_BETWEEN_REPORTS = 10


def tokenize_source(
    source: Source, config: ReadConfig, keep_leaks: bool, folder: Path, cluster: Cluster | None
) -> None:
    """Fill `folder` with what `Tokenized` reads. Without a `cluster`, this process does the same work alone."""
    _check_first_records(source, config)
    log.info("Splitting and tokenizing %s", source.name)
    with _session(cluster):
        _write(source, config, Removal(), folder, cluster)
        if not keep_leaks and (removal := find_removal(Tokenized(folder).sample(SAMPLE), source.name)):
            log.info("Tokenizing %s again, without its position leaks", source.name)
            _write(source, config, removal, folder, cluster)


def _session(cluster: Cluster | None) -> AbstractContextManager[None]:
    if not cluster:
        return nullcontext()
    from cohlab.platform.corpus.stages.streaming import data_session

    return data_session(cluster)


def _write(source: Source, config: ReadConfig, removal: Removal, folder: Path, cluster: Cluster | None) -> None:
    if cluster:
        blocks = _blocks(list(source.parts), config, removal, cluster)
    else:
        blocks = _read_and_tokenize(list(enumerate(source.parts)), config, removal)
    if not (indexes := _write_blocks(blocks, folder)):
        raise _empty(source)
    _write_index(indexes, source, removal, folder)


def _check_first_records(source: Source, config: ReadConfig) -> None:
    """Most mistakes show here, before Ray starts."""
    firsts = [next(read_part(part, config), None) for part in source.parts[:_PARTS_TRIED_FIRST]]
    if len(firsts) == len(source.parts) and not any(firsts):
        raise _empty(source)


def _empty(source: Source) -> UserError:
    return UserError(f"{source.name} is empty: it holds no records.")


def _blocks(parts: list[Part], config: ReadConfig, removal: Removal, cluster: Cluster) -> Iterator[Block]:
    from ray.data import TaskPoolStrategy

    from cohlab.platform.corpus.stages.streaming import cluster_count, dataset_of, flat_map, results

    tasks, cores = _tasks(parts), max(cluster_count("CPU"), 1)
    sizes = [each.size for each in parts]
    only_here = None if all(file.bucket for each in parts for file in each.files) else cluster.driver_only()
    if not only_here and max(sizes) <= max(_LARGE_PART_BYTES, sum(sizes) // (2 * cores)):
        return results(flat_map(dataset_of(tasks), partial(_read_and_tokenize, config=config, removal=removal)))
    # A file too large for one task, or that other nodes may not have, is read by few and tokenized by all. Readers
    # reserve no core, as they are mostly held back; that also keeps Ray Data from fusing the two steps.
    readers = TaskPoolStrategy(size=min(1 + cores // 4, only_here.cores) if only_here else 1 + cores // 4)
    read, place = partial(read_blocks, config=config), only_here.options if only_here else {}
    raw = flat_map(dataset_of(tasks, budgeted=True), read, num_cpus=0, compute=readers, **place)
    return results(flat_map(raw, partial(_tokenize, config=config, removal=removal), num_cpus=1))


def _read_and_tokenize(parts: list[tuple[int, Part]], config: ReadConfig, removal: Removal) -> Iterator[Block]:
    return (tokenize_block(each, config, removal) for each in read_blocks(parts, config))


def _tokenize(raw: RawBlock, config: ReadConfig, removal: Removal) -> Iterator[Block]:
    yield tokenize_block(raw, config, removal)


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


def _write_blocks(blocks: Iterable[Block], folder: Path) -> list[BlockIndex]:
    """Write blocks as they arrive, and return their indexes in that order."""
    indexes = []
    records = 0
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
            indexes.append(block.index)
            records += block.index.read.total()
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                log.info("  %s records", f"{records:,}")
                reported = time.monotonic()
    return indexes


def _write_index(arrived: list[BlockIndex], source: Source, removal: Removal, folder: Path) -> None:
    """Write what is known of each document in reading order, so that the order of arrival leaves no trace."""
    from cohlab.platform.corpus.near_copies import copy_clusters  # Ray's workers need not load SciPy

    order = sorted(range(len(arrived)), key=lambda number: arrived[number].position)
    blocks = [arrived[number] for number in order]
    part_splits = np.array([split_number(part.split) for part in source.parts], np.int8)
    np.savez(
        folder / "index.npz",
        order=np.array(order),
        sizes=np.array([len(block.parts) for block in blocks]),
        # Where a file's name and its split column disagree, the later split counts: nothing held out is trained on.
        splits=np.concatenate([np.maximum(part_splits[block.parts], block.splits) for block in blocks]),
        hashes=np.concatenate([block.hashes for block in blocks]),
        groups=np.concatenate([block.groups for block in blocks]),
        copies=copy_clusters(Pieces.join([block.pieces for block in blocks])),
        own_permutations=np.concatenate([block.own_permutations for block in blocks]),
    )
    skips, read = Skips(), Counter[int]()
    for block in blocks:
        read.update(block.read)
        for reason, count in block.skips.counts.items():
            skips.add(reason, block.skips.examples[reason], count)
    report = {
        "records": [read[index] for index in range(len(source.parts))],
        "skipped": skips.counts,
        "examples": skips.examples,
        "removal": removal.to_json() if removal else None,
        "warnings": list(removal.notes),
    }
    write_json(folder / "report.json", report)
