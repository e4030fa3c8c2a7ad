"""What a finished run was trained on, whether it is in MLflow or in an exported folder."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import compress, islice
from typing import Any

import numpy as np

from cohlab.models.errors import UserError
from cohlab.platform.corpus.marks import Marks, among, training_marks
from cohlab.platform.corpus.own_split import prepared_corpus
from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.store.damage import reading
from cohlab.platform.tracking.exported import TRAINED_ON, ExportedRun, open_run
from cohlab.platform.tracking.saved_models import ModelRun

RECORDS_AT_ONCE = 10_000


def own_corpus(run: ModelRun) -> Corpus | None:
    """The very corpus, prepared again if it has been removed and its input still gives it."""
    return _prepared_again(run.config()["corpus"], run.data_settings)


def _prepared_again(fingerprint: str, data: Callable[[], dict[str, Any]]) -> Corpus | None:
    if not prepared_corpus(fingerprint):
        from cohlab.platform.execution.preparing import prepare

        with suppress(UserError):
            prepare(DataConfig.within(data()))
    return prepared_corpus(fingerprint)


def trained_on(run: ModelRun, preparing: bool = True) -> Marks | None:
    """None if that can no longer be known, or not without `preparing` the run's corpus again."""
    if isinstance(run, ExportedRun) and (path := run.folder / TRAINED_ON).exists():
        with reading(path, "Export the run again."):
            return np.load(path)
    corpus = own_corpus(run) if preparing else prepared_corpus(run.config()["corpus"])
    if corpus:
        return training_marks(corpus)
    if preparing and (lineage := run.config().get("lineage")):
        own = _prepared_again(lineage["adapts"], lambda: run.data_settings() | {"sentence_vectors": None})
        with suppress(UserError):
            if own and (inherited := trained_on(open_run(lineage["init"]))) is not None:
                return np.union1d(training_marks(own), inherited)
    return None


class Overlap:
    """Passes records on, which are in sentences, and notes those that a run or its ancestors were trained on."""

    def __init__(self, run: ModelRun, records: Iterable[Record], leaves_out: bool = False) -> None:
        self._leaves_out = leaves_out
        self._trained, self._records = trained_on(run, preparing=False), iter(records)
        self._count, self._seen, self._example = 0, 0, ""

    def __iter__(self) -> Iterator[Record]:
        while some := list(islice(self._records, RECORDS_AT_ONCE)):
            if self._trained is not None and (judged := [each for each in some if len(each.text) > 1]):
                seen = list(compress(judged, among([each.text for each in judged], self._trained)))
                self._count, self._seen = self._count + len(judged), self._seen + len(seen)
                self._example = self._example or (seen[0].where if seen else "")
                gone = {id(each) for each in seen if self._leaves_out}
                some = [each for each in some if id(each) not in gone]
            yield from some

    def warnings(self) -> list[str]:
        if self._trained is None:
            return [
                "The run's prepared corpus is gone, so it cannot be checked whether the model was trained on these "
                "documents. Repeating the command that made the run restores it."
            ]
        found = (
            f"The model, or one that it started from, was trained on {self._seen:,} of these {self._count:,} "
            f"documents, such as {self._example}. "
            f"{'They are left out' if self._leaves_out else 'That flatters its scores'}."
        )
        return [found] if self._seen else []
