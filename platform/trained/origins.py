"""Which documents a finished run has seen, whether it is in MLflow or in an exported folder."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.corpus.document_hashes import Hashes, seen_before
from cohlab.platform.corpus.leaks import Removal
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.stored_corpus import prepared_corpus
from cohlab.platform.store.damage import Damaged
from cohlab.platform.tracking.saved_models import ModelRun
from cohlab.platform.training.seen import CHOSEN_ON, MARKS_OF_CORPUS, TRAINED_ON, read_seen


def trained_on(run: ModelRun) -> Hashes | None:
    """Return the hashes of what the run and its ancestors were trained on, or None if they are no longer known."""
    return _seen(run, TRAINED_ON)


def chosen_on(run: ModelRun) -> Hashes | None:
    """Return the hashes of the run's dev documents, or None if they are no longer known."""
    return _seen(run, CHOSEN_ON)


def _seen(run: ModelRun, name: str) -> Hashes | None:
    """A model of an earlier release lacks the file, and then only its prepared corpus can tell."""
    with ExitStack() as stack:
        try:
            path = stack.enter_context(run.model_file(name))
        except Damaged:  # an MLflow server has no such file
            path = None
        if path and path.exists():
            return read_seen(path)
    corpus = prepared_corpus(run.config()["corpus"])
    return MARKS_OF_CORPUS[name](corpus) if corpus else None


def removal_of(run: ModelRun) -> Removal:
    """Return the position leaks that were removed from the run's corpus, and that its model removes from any text."""
    return Removal.stored(run.description()["featurizer"])


def are_among(seen: Hashes, removal: Removal, given: Sequence[Record], cleaned: Sequence[Record]) -> NDArray[np.bool_]:
    """Tell which documents are among `seen`, the hashes of a corpus from which `removal` was taken.

    Each is tried as that corpus would hold it, and as it is scored: its copy here may have leaks that the corpus's
    had not, such as line numbers. Both lists are in sentences.
    """
    as_stored = [removal.apply(list(record.text)) for record in given]
    as_scored = [list(record.text) for record in cleaned]
    matches = seen_before(as_stored, seen)
    return matches if as_scored == as_stored else matches | seen_before(as_scored, seen)
