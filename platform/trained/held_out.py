"""The documents on which trained models can fairly be scored: free of position leaks, and new to every model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohlab.models.errors import UserError
from cohlab.platform.config.requests import Request
from cohlab.platform.corpus.document_hashes import Hashes
from cohlab.platform.corpus.leaks import Removal, Screened, keeps_leaks
from cohlab.platform.corpus.near_copies import grouped
from cohlab.platform.corpus.records import Record
from cohlab.platform.tracking.saved_models import ModelRun
from cohlab.platform.trained.choosing import TOO_SHORT, Choice, Input, Part
from cohlab.platform.trained.origins import are_among, chosen_on, removal_of, trained_on

TRAINED_ON = "seen in training"
CHOSEN_ON = "seen in dev"


@dataclass(frozen=True)
class Policy:
    """What becomes of the documents that a model has seen."""

    keeps_train: bool
    keeps_dev: bool
    refuses_train: bool = False  # rather than leave them out
    allows_unknown: bool = False  # a model whose training documents are no longer known

    @classmethod
    def of(cls, request: Request[Any], chosen: Part) -> "Policy":
        """Dev documents stay only if they are what is scored, or if `split=` asks for more than test."""
        settings = request.settings
        asks_for_more = "split" in request.given and settings.split != "test"
        return cls(settings.split == "train", chosen == "dev" or asks_for_more, allows_unknown=settings.unchecked)


@dataclass(frozen=True)
class HeldOut:
    part: Part
    description: str  # such as "the test split of nips"
    texts: list[Record]  # in sentences; some may have under two
    documents: list[Record]  # those of two or more
    skipped: dict[str, int]  # all that is not in `documents`, by reason
    warnings: list[str]

    @property
    def skipped_in_words(self) -> str:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items())
        return f"Skipped: {counts or 'none'}."

    @property
    def summary(self) -> str:
        return f"Scored {len(self.documents):,} documents from {self.description}. {self.skipped_in_words}"


def held_out(data: Input, choice: Choice, runs: Sequence[tuple[str, ModelRun]], policy: Policy) -> HeldOut:
    """Remove the leaks from the chosen documents, and leave out those that any run has seen.

    Each of `runs` comes with what messages call it.
    """
    keep = choice.is_prepared or keeps_leaks(data.source, data.reading)
    one_for_each_corpus: dict[str, tuple[str, ModelRun]] = {}
    for name, run in runs:
        one_for_each_corpus.setdefault(run.config()["corpus"] or run.id, (name, run))
    distinct = one_for_each_corpus.values()
    known = sum((removal_of(run) for _, run in distinct), Removal())
    screened = Screened(choice.documents, "the texts evaluated", keep=keep, known=known)
    sieve = _Sieve(choice.documents, list(screened), policy)
    if not policy.keeps_train:
        for name, run in distinct:
            sieve.leave_out_train(name, run)
        for name, run in distinct:
            sieve.leave_out_dev(name, run)

    texts = list(compress(sieve.cleaned, sieve.kept))
    documents = [text for text in texts if len(text.text) > 1]
    skipped = choice.skipped + sieve.skipped + Counter({TOO_SHORT: len(texts) - len(documents)})
    if documents and not choice.is_prepared:
        documents = grouped(documents)  # so that intervals count near copies as one
    result = HeldOut(
        choice.part, choice.description, texts, documents, dict(skipped), [*screened.warnings, *sieve.warnings]
    )
    if sieve.skipped and not texts:
        raise UserError(
            f"No document of {choice.description} is left to score. {result.skipped_in_words} "
            "Give other documents with data=, or ask `evaluate` for the score on training documents with split=train."
        )
    return result


class _Sieve:
    """Takes out the documents that runs have seen, and keeps account of them."""

    def __init__(self, given: Sequence[Record], cleaned: Sequence[Record], policy: Policy) -> None:
        self.given, self.cleaned, self.policy = given, cleaned, policy
        self.kept = np.ones(len(given), bool)
        self.skipped = Counter[str]()
        self.warnings: list[str] = []
        self._unknown: set[str] = set()

    def leave_out_train(self, name: str, run: ModelRun) -> None:
        if (marks := trained_on(run)) is None:
            self._pass_unchecked(name)
        elif (seen := self._among(marks, run)).any():
            ancestors = ", or one that it started from," if run.config().get("lineage") else ""
            finding = f"{name}{ancestors} was trained on {self._counted(seen)}."
            if self.policy.refuses_train:
                remedy = "" if seen.all() else ", or leave those out with on_overlap=skip"
                raise UserError(f"{finding} Compare on others{remedy}.")
            self._drop(seen, TRAINED_ON, finding)

    def leave_out_dev(self, name: str, run: ModelRun) -> None:
        if (marks := chosen_on(run)) is None:
            if name not in self._unknown:
                self.warnings.append(
                    f"{name} was exported by an earlier cohlab, and knows its training documents but not those of dev."
                )
        elif (seen := self._among(marks, run) & self.kept).any():
            finding = f"{name} had in its dev split {self._counted(seen)}."
            if self.policy.keeps_dev:
                self.warnings.append(
                    f"{finding} Dev chooses a model's epoch and settings, which flatters its scores; "
                    "split=test is free of that."
                )
            else:
                self._drop(seen, CHOSEN_ON, finding)

    def _among(self, marks: Hashes, run: ModelRun) -> NDArray[np.bool_]:
        return are_among(marks, removal_of(run), self.given, self.cleaned) if self.given else self.kept

    def _counted(self, seen: NDArray[np.bool_]) -> str:
        return f"{seen.sum():,} of these {len(seen):,} documents, such as {self.given[seen.argmax()].where}"

    def _drop(self, seen: NDArray[np.bool_], reason: str, finding: str) -> None:
        self.skipped[reason] += int((seen & self.kept).sum())
        self.kept &= ~seen
        self.warnings.append(f"{finding} They are left out.")

    def _pass_unchecked(self, name: str) -> None:
        finding = (
            f"{name} holds no record of what it was trained on, and its prepared corpus is gone, "
            "so it cannot be checked whether it was trained on these documents."
        )
        if not self.policy.allows_unknown:
            raise UserError(f"{finding} Train it again; or, if you know that they are new to it, add unchecked=true.")
        self._unknown.add(name)
        self.warnings.append(finding)
