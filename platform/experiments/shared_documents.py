"""The test documents on which all the systems of one corpus are scored.

These are usually all of them. A model that `init=` starts from may have seen some, which its test split then lacks.
"""

from collections.abc import Sequence

import numpy as np

from cohlab.models.errors import UserError
from cohlab.platform.evaluation.metrics import Results

FEWEST_DOCUMENTS = 2  # for an interval


class SharedDocuments:
    """The documents that are in the test split of every system."""

    def __init__(self, corpus_ids: Sequence[str], ids_by_system: Sequence[Sequence[str]]) -> None:
        """Raise a `UserError` if there are too few, or if their ids cannot tell them apart."""
        self._ids = set(corpus_ids).intersection(*ids_by_system)
        kept = [document for document in corpus_ids if document in self._ids]
        self.count = len(kept)
        self.left_out = len(corpus_ids) - self.count
        if self.count < FEWEST_DOCUMENTS:
            raise UserError(
                f"A comparison needs at least {FEWEST_DOCUMENTS} test documents that no system has seen; "
                f"this corpus has {self.count}."
            )
        for ids in ids_by_system:
            if [document for document in ids if document in self._ids] != kept:
                raise UserError("The systems' test documents differ, and cannot be matched. Give each a unique id.")

    def of(self, results: Results) -> Results:
        """Return the results of these documents alone."""
        if not self.left_out:
            return results
        return results.where(np.array([document in self._ids for document in results.column("id")]))
