"""The first stage of `prepare`: every usable record of the input as sentences and tokens, made on Ray Data.

Its folder is shared by every vocabulary and every part of train that is made from the same input. It holds:

- documents.arrow and words.arrow: a record batch for each block, in the order in which the blocks were finished;
- index.npz: what the splits are decided by, in reading order;
- report.json: what was read, skipped and removed.
"""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.models.errors import UserError
from cohlab.platform.corpus.documents import TEXT_SCHEMA
from cohlab.platform.corpus.leaks import Removal, find_removal
from cohlab.platform.corpus.leaks.guard import SAMPLE
from cohlab.platform.corpus.pieces import Hashes, Pieces
from cohlab.platform.corpus.prepared_corpus import map_batch
from cohlab.platform.corpus.reading import Part, Source, read_part
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.corpus.stages.blocks import (
    MAX_EXAMPLES,
    NO_SPLIT,
    Block,
    BlockIndex,
    ReadTask,
    Skips,
    read_and_tokenize,
    read_blocks,
    split_number,
    tokenize_block,
)
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.store.storage import read_json, write_json

log = logging.getLogger("cohlab")

Mask = NDArray[np.bool_]  # one entry for each document, in reading order

_TASK_BYTES = 1 << 20  # small files are read together up to this size
_LARGE_PART_BYTES = 16 << 20
_PARTS_TRIED_FIRST = 8
_SECONDS_BETWEEN_REPORTS = 10


class TokenizedInput:
    """The first stage's folder, read a block at a time. Later steps add to its `skips` and `warnings`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with np.load(folder / "index.npz") as index:
            self._block_order = index["order"]
            self._block_sizes = index["sizes"]
            self.splits: NDArray[np.int8] = index["splits"]  # index into SPLITS, or NO_SPLIT
            self.hashes: Hashes = index["hashes"]
            self.groups: Hashes = index["groups"]  # a hash of the `group=` value, or NO_GROUP
            self.copies: NDArray[np.int64] = index["copies"]  # the same number for near copies
            self.has_permutations: Mask = index["own_permutations"]
        report = read_json(folder / "report.json")
        self.records_read: list[int] = report["records"]  # of each part
        self.skips = Skips(Counter(report["skipped"]), report["examples"])
        self.removal: Any = report["removal"]  # the position leaks that were taken out, as JSON, or None
        self.warnings: list[str] = report["warnings"]

    def blocks(self, chosen: Mask, *columns: str) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
        """Yield these columns of the chosen documents, with the words that their `tokens` index."""
        for documents, mask, words in self.whole_blocks(chosen):
            yield documents.select(list(columns)).filter(mask), words

    def whole_blocks(self, chosen: Mask) -> Iterator[tuple[pa.RecordBatch, Mask, pa.Array]]:
        """Yield each block that has a chosen document: all its documents, which of them are chosen, and its words."""
        masks = np.split(chosen, np.cumsum(self._block_sizes)[:-1])
        for number, mask in zip(self._block_order.tolist(), masks, strict=True):
            if mask.any():
                documents = map_batch(self._folder / "documents.arrow", number)
                yield documents, mask, map_batch(self._folder / "words.arrow", number)["word"]

    def texts(self, chosen: Mask, groups: pa.Array, *columns: str) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
        """Yield what `blocks` does, with the text columns first, and `groups` as their `group` column."""
        start = 0
        for batch, words in self.blocks(chosen, *TEXT_SCHEMA.names, *columns):
            yield batch.set_column(TEXT_SCHEMA.names.index("group"), "group", groups.slice(start, len(batch))), words
            start += len(batch)

    def sample(self, count: int) -> list[list[str]]:
        """Return the sentences of up to `count` distinct documents, drawn and ordered by their hashes."""
        _, first_rows = np.unique(self.hashes, return_index=True)
        chosen = np.zeros(len(self.hashes), bool)
        chosen[first_rows[:count]] = True
        texts = [text for batch, _ in self.blocks(chosen, "sentences") for text in batch["sentences"].to_pylist()]
        return [texts[place] for place in np.argsort(self.hashes[chosen])]

    def places(self, documents: Mask) -> list[str]:
        """Return the file and line of the first few of these documents."""
        first_few = documents & (np.cumsum(documents) <= MAX_EXAMPLES)
        return [place for batch, _ in self.blocks(first_few, "where") for place in batch["where"].to_pylist()]

    def skip(self, reason: str, documents: Mask) -> None:
        """Count these documents as skipped."""
        self.skips.add(reason, self.places(documents), int(documents.sum()))


def tokenize_source(
    source: Source, config: ReadConfig, keep_leaks: bool, folder: Path, cluster: Cluster | None
) -> None:
    """Fill `folder` with what `TokenizedInput` reads. Without a `cluster`, this process does the work alone."""
    _check_first_records(source, config)
    log.info("Splitting and tokenizing %s", source.name)
    with session_if_any(cluster):
        _write_folder(source, config, Removal(), folder, cluster)
        if keep_leaks:
            return
        if removal := find_removal(TokenizedInput(folder).sample(SAMPLE), source.name):
            log.info("Tokenizing %s again, without its position leaks", source.name)
            _write_folder(source, config, removal, folder, cluster)


def _check_first_records(source: Source, config: ReadConfig) -> None:
    """Read the first record of a few parts, so that most mistakes show before Ray starts."""
    first_records = [next(read_part(part, config), None) for part in source.parts[:_PARTS_TRIED_FIRST]]
    if len(first_records) == len(source.parts) and not any(first_records):
        raise _empty_error(source)


def _empty_error(source: Source) -> UserError:
    return UserError(f"{source.name} is empty: it holds no records.")


def session_if_any(cluster: Cluster | None) -> AbstractContextManager[None]:
    """Open a `data_session` on the cluster. Without one, Ray is not even imported."""
    if not cluster:
        return nullcontext()
    from cohlab.platform.corpus.stages.ray_data import data_session

    return data_session(cluster)


def _write_folder(source: Source, config: ReadConfig, removal: Removal, folder: Path, cluster: Cluster | None) -> None:
    from cohlab.platform.corpus.near_copies import copy_clusters  # SciPy is slow to import

    if cluster:
        blocks = _blocks_from_ray(list(source.parts), config, removal, cluster)
    else:
        blocks = read_and_tokenize(list(enumerate(source.parts)), config, removal)
    indexes = write_blocks(blocks, folder)
    if not indexes:
        raise _empty_error(source)
    # From here on in reading order, so that the order of arrival leaves no trace.
    order = sorted(range(len(indexes)), key=lambda number: indexes[number].position)
    indexes = [indexes[number] for number in order]
    copies = copy_clusters(Pieces.join([index.pieces for index in indexes]))
    write_index(indexes, order, _given_splits(indexes, source), copies, folder)
    write_report(indexes, source, removal, folder)


def _blocks_from_ray(parts: list[Part], config: ReadConfig, removal: Removal, cluster: Cluster) -> Iterator[Block]:
    from ray.data import TaskPoolStrategy

    from cohlab.platform.corpus.stages.ray_data import cluster_cores, dataset_of, flat_map, results

    tasks = _read_tasks(parts)
    cores = cluster_cores()
    sizes = [part.size for part in parts]
    has_large_part = max(sizes) > max(_LARGE_PART_BYTES, sum(sizes) // (2 * cores))
    is_in_bucket = all(file.bucket for part in parts for file in part.files)
    driver = None if is_in_bucket else cluster.driver_capacity()
    if not driver and not has_large_part:
        return results(flat_map(dataset_of(tasks), partial(read_and_tokenize, config=config, removal=removal)))

    # A file too large for one task, or that other nodes may not have, is read by few and tokenized by all. Readers
    # reserve no core, as they are mostly held back; that also keeps Ray Data from fusing the two steps.
    readers = 1 + cores // 4
    placement = {}
    if driver:
        readers = min(readers, driver.cores)
        placement = driver.placement
    raw_blocks = flat_map(
        dataset_of(tasks, backpressure=True),
        partial(read_blocks, config=config),
        num_cpus=0,
        compute=TaskPoolStrategy(size=readers),
        **placement,
    )
    return results(flat_map(raw_blocks, lambda raw: [tokenize_block(raw, config, removal)], num_cpus=1))


def _read_tasks(parts: list[Part]) -> list[ReadTask]:
    """Gather neighbouring parts into tasks of at least `_TASK_BYTES`."""
    tasks: list[ReadTask] = []
    size = 0
    for index, part in enumerate(parts):
        if not tasks or size >= _TASK_BYTES:
            tasks.append([])
            size = 0
        tasks[-1].append((index, part))
        size += part.size
    return tasks


def write_blocks(blocks: Iterable[Block], folder: Path) -> list[BlockIndex]:
    """Write blocks as they arrive, and return their indexes in that order."""
    indexes = []
    records = 0
    last_report = time.monotonic()
    with ExitStack() as files:
        writers: dict[str, pa.RecordBatchFileWriter] = {}
        for block in blocks:
            batches = {"documents.arrow": block.documents, "words.arrow": pa.record_batch({"word": block.words})}
            for name, batch in batches.items():
                if name not in writers:
                    writers[name] = files.enter_context(pa.ipc.new_file(str(folder / name), batch.schema))
                writers[name].write_batch(batch)
            indexes.append(block.index)
            records += block.index.records_read.total()
            if time.monotonic() - last_report > _SECONDS_BETWEEN_REPORTS:
                log.info("  %s records", f"{records:,}")
                last_report = time.monotonic()
    return indexes


def write_index(
    blocks: list[BlockIndex], order: list[int], splits: NDArray[np.int8], copies: NDArray[np.int64], folder: Path
) -> None:
    """Write what is known of each document. `order` says where each block is in the Arrow files."""
    np.savez(
        folder / "index.npz",
        order=np.array(order),
        sizes=np.array([len(block.parts) for block in blocks]),
        splits=splits,
        hashes=np.concatenate([block.hashes for block in blocks]),
        groups=np.concatenate([block.groups for block in blocks]),
        copies=copies,
        own_permutations=np.concatenate([block.has_permutations for block in blocks]),
    )


def _given_splits(blocks: list[BlockIndex], source: Source) -> NDArray[np.int8]:
    """Return each document's split as its file's name and its split column give it.

    Where the two disagree, the later split counts, so that nothing held out is trained on. But names that are all the
    same divide nothing: one file is a whole corpus, even if it is called test.csv.
    """
    by_name = np.array([split_number(part.split) for part in source.parts], np.int8)
    if len(np.unique(by_name)) == 1:
        by_name[:] = NO_SPLIT
    return np.concatenate([np.maximum(by_name[block.parts], block.splits) for block in blocks])


def write_report(
    blocks: list[BlockIndex], source: Source, removal: Removal, folder: Path, warnings: Iterable[str] = ()
) -> None:
    """Write what was read, skipped and removed."""
    skips = Skips()
    records_read = Counter[int]()
    for block in blocks:
        records_read.update(block.records_read)
        for reason, count in block.skips.counts.items():
            skips.add(reason, block.skips.examples[reason], count)
    report = {
        "records": [records_read[index] for index in range(len(source.parts))],
        "skipped": skips.counts,
        "examples": skips.examples,
        "removal": removal.to_json() if removal else None,
        "warnings": [*removal.notes, *warnings],
    }
    write_json(folder / "report.json", report)
