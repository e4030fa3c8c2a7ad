"""What a Ray task does: read parts of the input, and split and tokenize their records a block at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.platform.corpus.featurizer import sentences_of, text_batch
from cohlab.platform.corpus.leaks import Removal
from cohlab.platform.corpus.pieces import Hashes, Pieces, group_keys, pieces_of
from cohlab.platform.corpus.reading import MAX_SENTENCES, Part, read_part
from cohlab.platform.corpus.reading.faults import too_many_sentences
from cohlab.platform.corpus.records import SPLITS, Record, Skipped, Split
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.corpus.text.tokens import tokenize

BLOCK_CHARACTERS = 4 << 20
BLOCK_RECORDS = 20_000
NO_SPLIT = -1
EXAMPLES = 3  # places that are kept for each reason to skip


@dataclass
class Skips:
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)

    def add(self, reason: str, places: Sequence[str], count: int = 1) -> None:
        if count:
            self.counts[reason] += count
            self.examples[reason] = [*self.examples.get(reason, []), *places][:EXAMPLES]


@dataclass(frozen=True)
class RawBlock:
    position: tuple[int, int]  # first part of its task, and number within the task: sorts in reading order
    records: list[tuple[int, Record | Skipped]]  # each with the index of its part


@dataclass(frozen=True)
class BlockIndex:
    """What the splits are decided by. The arrays have an entry for each document."""

    position: tuple[int, int]
    parts: NDArray[np.int32]
    splits: NDArray[np.int8]  # by the split column
    hashes: Hashes  # of the text
    groups: Hashes
    own_permutations: NDArray[np.bool_]
    pieces: Pieces
    read: Counter[int]  # records of each part, skipped ones too
    skips: Skips


@dataclass(frozen=True)
class Block:
    documents: pa.RecordBatch  # the text columns, `where`, and `tokens` as indices into `words`
    words: pa.Array
    index: BlockIndex


def split_number(split: Split | None) -> int:
    return SPLITS.index(split) if split else NO_SPLIT


def read_blocks(parts: list[tuple[int, Part]], config: ReadConfig) -> Iterator[RawBlock]:
    records: list[tuple[int, Record | Skipped]] = []
    number = characters = 0
    for index, part in parts:
        for record in read_part(part, config):
            records.append((index, record))
            if isinstance(record, Record):
                characters += len(record.text) if isinstance(record.text, str) else sum(map(len, record.text))
            if characters >= BLOCK_CHARACTERS or len(records) >= BLOCK_RECORDS:
                yield RawBlock((parts[0][0], number), records)
                records, number, characters = [], number + 1, 0
    if records:
        yield RawBlock((parts[0][0], number), records)


def tokenize_block(raw: RawBlock, config: ReadConfig, removal: Removal) -> Block:
    skips = Skips()
    records, parts, split = [], [], []
    for part, record in raw.records:
        if removal and isinstance(record, Record):
            record = removal.clean(record)
        outcome = record if isinstance(record, Skipped) else usable_sentences(record, config)
        if isinstance(outcome, Skipped):
            skips.add(outcome.reason, [outcome.where])
        elif isinstance(record, Record):
            records.append(record)
            parts.append(part)
            split.append(outcome)
    text = text_batch(records, split)
    tokens = tokenize(text["sentences"].values)
    documents = text.append_column("where", pa.array([each.where for each in records], pa.string())).append_column(
        "tokens", pa.ListArray.from_arrays(text["sentences"].offsets, tokens.sentences)
    )
    index = BlockIndex(
        position=raw.position,
        parts=np.array(parts, np.int32),
        splits=np.array([split_number(record.split) for record in records], np.int8),
        hashes=np.frombuffer(b"".join(map(text_hash, split)), "<u8"),
        groups=group_keys([record.group for record in records]),
        own_permutations=np.array([record.permutations is not None for record in records], bool),
        pieces=pieces_of(split),
        read=Counter(part for part, _ in raw.records),
        skips=skips,
    )
    return Block(documents, tokens.words, index)


def text_hash(sentences: list[str]) -> bytes:
    """Eight bytes that depend on neither white space nor where the text was split."""
    return blake2b("".join(sentences).encode().translate(None, b" \t\r\n"), digest_size=8).digest()


def usable_sentences(record: Record, config: ReadConfig) -> list[str] | Skipped:
    sentences = sentences_of(record)
    if len(sentences) > MAX_SENTENCES:
        fault = too_many_sentences(record.where)
        if config.on_error == "fail":
            raise fault.error(skippable=True)
        return Skipped(fault.reason, fault.where)
    filled = sum(1 for each in sentences if each.strip())
    return sentences if filled > 1 else Skipped("one sentence" if filled else "empty", record.where)
