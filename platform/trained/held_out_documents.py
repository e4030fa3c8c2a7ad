"""The documents on which trained models can fairly be scored: free of position leaks, and new to every model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cohlab.models.errors import UserError
from cohlab.platform.config.requests import Request
from cohlab.platform.corpus.document_hashes import seen_before
from cohlab.platform.corpus.leaks import Removal, Screened
from cohlab.platform.corpus.near_copies import with_groups
from cohlab.platform.corpus.pieces import Hashes
from cohlab.platform.corpus.records import Record, whole_pairs
from cohlab.platform.trained.dataset import TOO_SHORT, Selection, SplitOrAll
from cohlab.platform.trained.trained_model import TrainedModel

SEEN_IN_TRAINING = "seen in training"
SEEN_IN_DEV = "seen in dev"

LabelledModel = tuple[str, TrainedModel]  # a model, after what messages call it


@dataclass(frozen=True, kw_only=True)
class OverlapPolicy:
    """What becomes of the documents that a model has seen. By default they are left out."""

    keeps_train: bool = False
    keeps_dev: bool = False
    refuses_train: bool = False  # rather than leave them out
    allows_unchecked: bool = False  # a model whose training documents are no longer known

    @classmethod
    def of(cls, request: Request[Any], selected: SplitOrAll) -> Self:
        """Return a command's policy. Dev documents stay if dev is `selected`, or `split=` asks for more than test."""
        settings = request.settings
        asks_for_more = "split" in request.given and settings.split != "test"
        return cls(
            keeps_train=settings.split == "train",
            keeps_dev=selected == "dev" or asks_for_more,
            allows_unchecked=settings.unchecked,
        )


@dataclass(frozen=True, kw_only=True)
class HeldOutDocuments:
    """What is left of a selection without its position leaks, and without the documents that a model has seen."""

    split: SplitOrAll
    description: str  # such as "the test split of nips"
    documents: list[Record]  # in sentences; two or more, unless they are judged
    skipped: dict[str, int]  # all that is not in `documents`, by reason
    warnings: list[str]  # about these documents, and about the corpora that the models were trained on

    @classmethod
    def for_model(cls, selection: Selection, model: TrainedModel, request: Request[Any]) -> Self:
        """Return the documents of `selection` on which a command may score this one model."""
        return cls.for_models(selection, [("The model", model)], OverlapPolicy.of(request, selection.split))

    @classmethod
    def for_models(cls, selection: Selection, models: Sequence[LabelledModel], policy: OverlapPolicy) -> Self:
        """Return the documents of `selection` on which all of the models may be scored."""
        models = _one_for_each_corpus(models)
        cleaned, leak_warnings = _without_leaks(selection, models)

        overlap = _Overlap(selection.documents, cleaned, policy)
        if not policy.keeps_train:
            for label, model in models:
                overlap.leave_out_train(label, model)
            for label, model in models:
                overlap.leave_out_dev(label, model)

        unseen = list(compress(cleaned, overlap.is_kept))
        texts = whole_pairs(unseen)
        overlap.skipped += Counter({"paired with a text that was seen": len(unseen) - len(texts)})
        documents = [text for text in texts if text.judgement or len(text.text) > 1]
        skipped = selection.skipped + overlap.skipped + Counter({TOO_SHORT: len(texts) - len(documents)})
        if documents and not selection.is_prepared:
            documents = with_groups(documents)  # so that intervals count near copies as one
        warnings = []
        for label, model in models:
            warnings += _corpus_warnings(label, model, selection)
        warnings += [*selection.warnings, *leak_warnings, *overlap.warnings]
        held_out = cls(
            split=selection.split,
            description=selection.description,
            documents=documents,
            skipped=dict(skipped),
            warnings=list(dict.fromkeys(warnings)),
        )
        if overlap.skipped and not texts:
            raise UserError(
                f"No document of {selection.description} is left to score. {held_out.skipped_in_words} Give other "
                "documents with data=, or ask `evaluate` for the score on training documents with split=train."
            )
        return held_out

    @property
    def skipped_in_words(self) -> str:
        """A sentence that counts what was not scored."""
        counts = ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items())
        return f"Skipped: {counts or 'none'}."

    @property
    def summary(self) -> str:
        """The line that a result opens with."""
        return f"Scored {len(self.documents):,} documents from {self.description}. {self.skipped_in_words}"


def _without_leaks(selection: Selection, models: Sequence[LabelledModel]) -> tuple[list[Record], list[str]]:
    """Return the documents without their position leaks, and what to say of those. Judged texts stay as they are."""
    if any(document.judgement for document in selection.documents):
        return selection.documents, []
    known_leaks = sum((model.removal for _, model in models), Removal()) + selection.known_leaks
    screened = Screened(selection.documents, "the texts evaluated", keep=not selection.removes_leaks, known=known_leaks)
    cleaned = list(screened)
    return cleaned, [*selection.known_leaks.notes, *screened.warnings]


def _one_for_each_corpus(models: Sequence[LabelledModel]) -> list[LabelledModel]:
    """Models of one corpus have seen the same documents, so the first stands for them all."""
    first_models: dict[str, LabelledModel] = {}
    for label, model in models:
        first_models.setdefault(model.job_record["corpus"] or model.run_id, (label, model))
    return list(first_models.values())


def _corpus_warnings(label: str, model: TrainedModel, selection: Selection) -> list[str]:
    """Return the warnings of the model's corpus, unless they are about leaks that `selection` is scored without."""
    if selection.known_leaks and selection.corpus_fingerprint == model.job_record["corpus"]:
        return [
            f"{label} was trained and first tested with position leaks. They are removed here, so its scores differ "
            "from those of its run. Train it again for a model that does not rely on them."
        ]
    return model.corpus_warnings()


class _Overlap:
    """Finds the documents that models have seen, and keeps account of those that are left out."""

    def __init__(self, given: Sequence[Record], cleaned: Sequence[Record], policy: OverlapPolicy) -> None:
        self._given = given
        self._cleaned = cleaned  # the same documents without their leaks
        self._policy = policy
        self._unchecked: set[str] = set()  # labels of models
        self.is_kept = np.ones(len(given), bool)
        self.skipped = Counter[str]()
        self.warnings: list[str] = []

    def leave_out_train(self, label: str, model: TrainedModel) -> None:
        hashes = model.trained_on()
        if hashes is None:
            self._allow_unchecked(label)
            return
        is_seen = self._are_among(hashes, model)
        if not is_seen.any():
            return
        finding = f"{_with_ancestors(label, model)} was trained on {self._in_words(is_seen)}."
        if self._policy.refuses_train:
            remedy = "" if is_seen.all() else ", or leave those out with on_overlap=skip"
            raise UserError(f"{finding} Compare on others{remedy}.")
        self._leave_out(is_seen, SEEN_IN_TRAINING, finding)

    def leave_out_dev(self, label: str, model: TrainedModel) -> None:
        hashes = model.chosen_on()
        if hashes is None:
            if label not in self._unchecked:
                self.warnings.append(
                    f"{label} was exported by an earlier cohlab, and knows its training documents but not those of dev."
                )
            return
        is_seen = self._are_among(hashes, model) & self.is_kept
        if not is_seen.any():
            return
        finding = f"{_with_ancestors(label, model)} had in its dev split {self._in_words(is_seen)}."
        if self._policy.keeps_dev:
            self.warnings.append(
                f"{finding} Dev chooses a model's epoch and settings, which flatters its scores; "
                "split=test is free of that."
            )
        else:
            self._leave_out(is_seen, SEEN_IN_DEV, finding)

    def _are_among(self, hashes: Hashes, model: TrainedModel) -> NDArray[np.bool_]:
        """Tell for each document whether it is among these hashes of the model's corpus.

        Each is tried as that corpus would hold it, and as it is scored: its copy here may have leaks that the
        corpus's had not, such as line numbers.
        """
        if not self._given:
            return np.zeros(0, bool)
        removal = model.removal
        as_stored = [removal.apply(list(record.text)) for record in self._given]
        as_scored = [list(record.text) for record in self._cleaned]
        is_seen = seen_before(as_stored, hashes)
        if as_scored != as_stored:
            is_seen = is_seen | seen_before(as_scored, hashes)
        return is_seen

    def _in_words(self, is_seen: NDArray[np.bool_]) -> str:
        example = self._given[int(is_seen.argmax())]
        return f"{is_seen.sum():,} of these {len(is_seen):,} documents, such as {example.where}"

    def _leave_out(self, is_seen: NDArray[np.bool_], reason: str, finding: str) -> None:
        self.skipped[reason] += int((is_seen & self.is_kept).sum())
        self.is_kept &= ~is_seen
        self.warnings.append(f"{finding} They are left out.")

    def _allow_unchecked(self, label: str) -> None:
        finding = (
            f"{label} holds no record of what it was trained on, and its prepared corpus is gone, "
            "so it cannot be checked whether it was trained on these documents."
        )
        if not self._policy.allows_unchecked:
            raise UserError(f"{finding} Train it again; or, if you know that they are new to it, add unchecked=true.")
        self._unchecked.add(label)
        self.warnings.append(finding)


def _with_ancestors(label: str, model: TrainedModel) -> str:
    return f"{label}, or one that it started from," if model.lineage else label
