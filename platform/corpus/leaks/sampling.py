"""Draw the guard's sample, from a prepared folder or from records as they pass."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from random import Random

from cohlab.platform.corpus.featurizer import sentences_of
from cohlab.platform.corpus.leaks.guard import SAMPLE, leak_warnings
from cohlab.platform.corpus.prepared import map_table
from cohlab.platform.corpus.records import SPLITS, Record


def stored_leaks(folder: Path, name: str) -> list[str]:
    """The leaks of a prepared corpus. The sample is of train; dev and test only fill up a small one."""

    def documents() -> Iterator[list[str]]:
        for split in SPLITS:
            column = map_table(folder / f"{split}.text.arrow")["sentences"]
            for row in Random(0).sample(range(len(column)), min(SAMPLE, len(column))):
                yield column[row].as_py()

    return leak_warnings(documents(), name)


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
