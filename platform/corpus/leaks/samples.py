"""The samples that the guard reads: from a prepared corpus, or from records as they pass."""

import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryFile

from cohlab.platform.corpus.leaks.guard import SAMPLE, find_leaks, leak_warnings, sample_of
from cohlab.platform.corpus.leaks.removal import Removal, find_removal, refusal
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.raw_text import sentences_of
from cohlab.platform.corpus.records import SPLITS, Record

_RECORDS_DRAWN = 4 * SAMPLE  # some have under two sentences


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


def check_prepared(folder: Path, name: str, keep: bool) -> list[str]:
    """Return warnings of the leaks that a prepared corpus keeps. If it was to keep none, refuse one that is left."""
    if keep:
        return leak_warnings(_stored_documents(folder), name)
    sample = sample_of(_stored_documents(folder))
    if leak := next(find_leaks(sample), None):
        reason = "It shows in the training documents, but not surely enough in the whole input to be removed"
        raise refusal(name, leak.described(len(sample)), reason)
    return []


def _stored_documents(folder: Path) -> Iterator[list[str]]:
    """Yield a sample of train. Dev and test follow, and only fill up a small one."""
    for split in SPLITS:
        column = Corpus(folder).text(split)["sentences"]
        for row in Random(0).sample(range(len(column)), min(SAMPLE, len(column))):
            yield column[row].as_py()


class Screened:
    """Records in sentences, without their leaks. Iterate once; `count`, `removal` and `warnings` are then set.

    `known` is what the model removes anyway. With `keep`, other leaks stay in and are warned of.
    """

    def __init__(self, records: Iterable[Record], subject: str, keep: bool, known: Removal | None = None) -> None:
        self._records = records
        self._subject = subject
        self._keep = keep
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
                self.removal += further
                self.warnings = list(further.notes)
            spool.seek(0)
            for _ in range(self.count):
                yield self.removal.clean(pickle.load(spool))
