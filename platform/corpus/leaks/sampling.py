"""Draw the guard's sample: from an input, from a prepared corpus, or from records as they pass."""

import pickle
from collections.abc import Iterable, Iterator
from itertools import islice
from math import ceil
from pathlib import Path
from random import Random
from tempfile import TemporaryFile

from cohlab.platform.corpus.leaks.guard import SAMPLE, find_leaks, leak_warnings, sample_of
from cohlab.platform.corpus.leaks.planning import find_removal, refusal
from cohlab.platform.corpus.leaks.removal import Removal
from cohlab.platform.corpus.prepared import map_table
from cohlab.platform.corpus.raw_text import sentences_of
from cohlab.platform.corpus.reading import Part, Source, read_part
from cohlab.platform.corpus.records import SPLITS, Record
from cohlab.platform.corpus.settings import ReadConfig

_RECORDS_READ = 10_000  # of an input, to draw the sample from
_RECORDS_DRAWN = 4 * SAMPLE  # some have under two sentences
_LARGE_PARTS_READ = 8
_LARGE_PART_BYTES = 1 << 20


class _Reservoir:
    """A seeded random sample of the records that are added."""

    def __init__(self) -> None:
        self._random = Random(0)
        self._records: list[Record] = []
        self.count = 0

    def add(self, record: Record) -> None:
        self.count += 1
        if len(self._records) < _RECORDS_DRAWN:
            self._records.append(record)
        elif (slot := self._random.randrange(self.count)) < _RECORDS_DRAWN:
            self._records[slot] = record

    def documents(self) -> Iterator[list[str]]:
        return map(sentences_of, Random(0).sample(self._records, len(self._records)))


def source_removal(source: Source, reading: ReadConfig) -> Removal:
    """Return the removal for an input, from the first records of parts that are spread over it."""
    parts, reservoir = _spread(source.parts), _Reservoir()
    total_bytes = max(sum(part.size for part in parts), 1)
    for part in parts:
        for record in islice(read_part(part, reading), ceil(_RECORDS_READ * part.size / total_bytes)):
            if isinstance(record, Record):
                reservoir.add(record)
    return find_removal(reservoir.documents(), source.name)


def _spread(parts: tuple[Part, ...]) -> list[Part]:
    """Return a few parts if they are large, and many if they are small, as when each document is a file."""
    chosen: list[int] = []
    large = 0
    for index in Random(0).sample(range(len(parts)), min(len(parts), SAMPLE)):
        chosen.append(index)
        large += parts[index].size >= _LARGE_PART_BYTES
        if large == _LARGE_PARTS_READ:
            break
    return [parts[index] for index in sorted(chosen)]


def check_prepared(folder: Path, name: str, keep: bool) -> list[str]:
    """Return warnings of the leaks that a prepared corpus keeps. If it was to keep none, refuse one that is left."""
    if keep:
        return stored_leaks(folder, name)
    sample = sample_of(_stored_documents(folder))
    if leak := next(find_leaks(sample), None):
        reason = "It is too rare in the input as a whole, or starts too late in it, to be removed"
        raise refusal(name, leak.described(len(sample)), reason)
    return []


def stored_leaks(folder: Path, name: str) -> list[str]:
    """Return a warning for each leak in a prepared corpus."""
    return leak_warnings(_stored_documents(folder), name)


def _stored_documents(folder: Path) -> Iterator[list[str]]:
    """Yield a sample of train. Dev and test follow, and only fill up a small one."""
    for split in SPLITS:
        column = map_table(folder / f"{split}.text.arrow")["sentences"]
        for row in Random(0).sample(range(len(column)), min(SAMPLE, len(column))):
            yield column[row].as_py()


class Screened:
    """Records in sentences, without their leaks. Iterate once; `count`, `removal` and `warnings` are then set.

    `known` is what the model removes anyway. With `keep`, other leaks stay in and are warned of.
    """

    def __init__(self, records: Iterable[Record], subject: str, keep: bool, known: Removal | None = None) -> None:
        self._records, self._subject, self._keep = records, subject, keep
        self.removal = known or Removal()
        self.count = 0
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[Record]:
        reservoir = _Reservoir()
        with TemporaryFile() as spool:  # the sample is of the whole stream, which may not fit in memory
            for record in map(self.removal.clean, self._records):
                reservoir.add(record)
                pickle.dump(record, spool)
            self.count = reservoir.count
            if self._keep:
                self.warnings = leak_warnings(reservoir.documents(), self._subject)
            else:
                further = find_removal(reservoir.documents(), self._subject)
                self.removal, self.warnings = self.removal + further, list(further.notes)
            spool.seek(0)
            for _ in range(self.count):
                yield self.removal.clean(pickle.load(spool))


class Tap:
    """Passes records on, counting them and keeping a seeded random sample."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._records, self._random = records, Random(0)
        self._kept: list[Record] = []
        self.count = 0

    def __iter__(self) -> Iterator[Record]:
        for record in self._records:
            self.count += 1
            if len(self._kept) < SAMPLE:
                self._kept.append(record)
            elif (place := self._random.randrange(self.count)) < SAMPLE:
                self._kept[place] = record
            yield record

    def leaks(self, subject: str) -> list[str]:
        return leak_warnings(map(sentences_of, self._random.sample(self._kept, len(self._kept))), subject)
