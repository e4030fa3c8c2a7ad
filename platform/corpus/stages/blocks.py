"""Blocks of records, and what the first stage's Ray tasks do with them: read, split into sentences, and tokenize."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.platform.corpus.documents import text_batch
from cohlab.platform.corpus.leaks import Removal
from cohlab.platform.corpus.pieces import Hashes, Pieces, group_keys, pieces_of
from cohlab.platform.corpus.raw_text import sentences_of
from cohlab.platform.corpus.reading import MAX_SENTENCES, Part, read_part
from cohlab.platform.corpus.reading.faults import too_many_sentences
from cohlab.platform.corpus.records import SPLITS, Record, Skipped, Split
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.corpus.text.tokens import tokenize

BLOCK_CHARACTERS = 4 << 20
BLOCK_RECORDS = 20_000
NO_SPLIT = -1
MAX_EXAMPLES = 3  # places that are kept for each reason to skip

ReadTask = list[tuple[int, Part]]  # the parts that one task reads, each with its index in the input


@dataclass
class Skips:
    """How many records were skipped for each reason, and where the first few are."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)

    def add(self, reason: str, places: Sequence[str], count: int = 1) -> None:
        """Count some more skipped records."""
        if count:
            self.counts[reason] += count
            self.examples[reason] = [*self.examples.get(reason, []), *places][:MAX_EXAMPLES]


@dataclass(frozen=True)
class RawBlock:
    """Records as they were read."""

    position: tuple[int, int]  # its task's first part, and its number within the task; sorts in reading order
    records: list[tuple[int, Record | Skipped]]  # each with the index of its part


@dataclass(frozen=True)
class BlockIndex:
    """What the driver needs to know of a block to decide the splits. The arrays have an entry for each document."""

    position: tuple[int, int]
    parts: NDArray[np.int32]
    splits: NDArray[np.int8]  # as the split column says
    hashes: Hashes  # the `text_hash`
    groups: Hashes
    has_permutations: NDArray[np.bool_]
    pieces: Pieces
    records_read: Counter[int]  # of each part, skipped ones too
    skips: Skips


@dataclass(frozen=True)
class Block:
    """The usable records of a `RawBlock`, tokenized."""

    documents: pa.RecordBatch  # the text columns, `where`, and `tokens` as indices into `words`
    words: pa.Array
    index: BlockIndex


def split_number(split: Split | None) -> int:
    """Return the split's index in SPLITS, or NO_SPLIT."""
    return SPLITS.index(split) if split else NO_SPLIT


def read_blocks(task: ReadTask, config: ReadConfig) -> Iterator[RawBlock]:
    """Yield the records of a task's parts, in blocks of bounded size."""
    first_part = task[0][0]
    records: list[tuple[int, Record | Skipped]] = []
    number = characters = 0
    for index, part in task:
        for record in read_part(part, config):
            records.append((index, record))
            if isinstance(record, Record):
                characters += len(record.text) if isinstance(record.text, str) else sum(map(len, record.text))
            if characters >= BLOCK_CHARACTERS or len(records) >= BLOCK_RECORDS:
                yield RawBlock((first_part, number), records)
                number += 1
                records = []
                characters = 0
    if records:
        yield RawBlock((first_part, number), records)


def read_and_tokenize(task: ReadTask, config: ReadConfig, removal: Removal) -> Iterator[Block]:
    """Yield the tokenized blocks of a task's parts."""
    return (tokenize_block(raw, config, removal) for raw in read_blocks(task, config))


def tokenize_block(raw: RawBlock, config: ReadConfig, removal: Removal) -> Block:
    """Remove a block's leaks, skip the records that cannot be ordered, and tokenize and hash the rest."""
    skips = Skips()
    records, parts = [], []
    for part, record in raw.records:
        if isinstance(record, Skipped):
            skips.add(record.reason, [record.where])
            continue
        if removal:
            record = removal.clean(record)
        sentences = usable_sentences(record, config)
        if isinstance(sentences, Skipped):
            skips.add(sentences.reason, [sentences.where])
            continue
        records.append(replace(record, text=sentences))
        parts.append(part)
    return block_of(records, parts, raw.position, Counter(part for part, _ in raw.records), skips)


def block_of(
    records: list[Record], parts: list[int], position: tuple[int, int], records_read: Counter[int], skips: Skips
) -> Block:
    """Tokenize and hash records that are in sentences. The other arguments are as in `BlockIndex`."""
    texts = [list(record.text) for record in records]
    batch = text_batch(records, texts)
    tokens = tokenize(batch["sentences"].values)
    batch = batch.append_column("where", pa.array([record.where for record in records], pa.string()))
    batch = batch.append_column("tokens", pa.ListArray.from_arrays(batch["sentences"].offsets, tokens.sentences))
    index = BlockIndex(
        position=position,
        parts=np.array(parts, np.int32),
        splits=np.array([split_number(record.split) for record in records], np.int8),
        hashes=np.frombuffer(b"".join(map(text_hash, texts)), "<u8"),
        groups=group_keys([record.group for record in records]),
        has_permutations=np.array([record.permutations is not None for record in records], bool),
        pieces=pieces_of(texts),
        records_read=records_read,
        skips=skips,
    )
    return Block(batch, tokens.words, index)


def text_hash(sentences: list[str]) -> bytes:
    """Return the hash that finds exact duplicates and draws the splits. It ignores white space and sentence breaks."""
    return blake2b("".join(sentences).encode().translate(None, b" \t\r\n"), digest_size=8).digest()


def usable_sentences(record: Record, config: ReadConfig) -> list[str] | Skipped:
    """Return the record's sentences, or the reason to skip it if it has too few or too many."""
    sentences = sentences_of(record)
    if len(sentences) > MAX_SENTENCES:
        fault = too_many_sentences(record.where)
        if config.on_error == "fail":
            raise fault.error(skippable=True)
        return Skipped(fault.reason, fault.where)
    not_blank = sum(1 for sentence in sentences if sentence.strip())
    if not_blank < 2:
        return Skipped("one sentence" if not_blank else "empty", record.where)
    return sentences
