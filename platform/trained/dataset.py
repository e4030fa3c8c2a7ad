"""The documents that `data=` and `split=` stand for, when a trained model is scored on them.

A model's own input, named again or not, gives the split that the model had. Any other input gives the records that
its files or its split column put in that split, or every record if it has no splits.
"""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from cohlab.models.errors import UserError
from cohlab.platform.config.requests import Request
from cohlab.platform.corpus.judgements import judgement_kind, read_judged
from cohlab.platform.corpus.leaks import Removal, find_removal, keeps_leaks
from cohlab.platform.corpus.pieces import whole_text_hashes
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.reading import locate, read_part
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import SPLITS, Record, Skipped, Split
from cohlab.platform.corpus.settings import SplitConfig
from cohlab.platform.corpus.split_records import split_records
from cohlab.platform.corpus.stages.blocks import text_hash, usable_sentences
from cohlab.platform.corpus.stored_corpus import prepared_records
from cohlab.platform.execution.preparing import RayCluster
from cohlab.platform.store.credentials import without_credentials
from cohlab.platform.store.migrations.corpora import is_uncleaned
from cohlab.platform.store.storage import home
from cohlab.platform.trained.texts import read_texts, without_splits
from cohlab.platform.trained.trained_model import TrainedModel

SplitOrAll = Split | Literal["all"]

TOO_SHORT = "under two sentences"

logger = logging.getLogger("cohlab")


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The documents of one split of a dataset, or of all of it, in sentences."""

    split: SplitOrAll
    description: str  # such as "the test split of nips"
    documents: list[Record]
    skipped: Counter[str] = field(default_factory=Counter)  # records that gave no document, by reason
    is_prepared: bool = False  # they are as `prepare` made them, with its groups
    removes_leaks: bool  # false if `prepare` has removed the position leaks already, or they are to stay
    known_leaks: Removal = field(default_factory=Removal)  # found in their corpus, and still to be removed
    corpus_fingerprint: str | None = None  # of the stored corpus that they are from
    warnings: Sequence[str] = ()  # about how they were read

    def restricted_to(self, other: "Selection", removal: Removal) -> "Selection":
        """Return only the documents that `other` has too. The texts are compared after `removal`."""
        hashes = whole_text_hashes([removal.apply(list(document.text)) for document in self.documents])
        other_hashes = whole_text_hashes([removal.apply(list(document.text)) for document in other.documents])
        return replace(
            self,
            split=other.split,
            description=other.description,
            documents=list(compress(self.documents, np.isin(hashes, other_hashes))),
            known_leaks=other.known_leaks,
            corpus_fingerprint=other.corpus_fingerprint,
        )


@dataclass(frozen=True)
class Dataset:
    """What `data=` names, and how it is read."""

    source: str
    reading: SplitConfig
    owner: TrainedModel | None  # the model that was trained on this very input, read in this very way

    @classmethod
    def of(cls, typed: dict[str, Any], models: Sequence[TrainedModel]) -> Self:
        """Return the dataset that the `typed` `data.*` values name. Without a source, it is the first model's."""
        typed = {name: value for name, value in typed.items() if name != "source" or value}
        if "source" not in typed:
            values = models[0].data_settings | typed
            owner = models[0] if _reads_alike(models[0], typed) else None
            return cls(values["source"], SplitConfig.within(values), owner)
        for model in models:
            if _is_input_of(model, typed):
                return cls(typed["source"], SplitConfig.within(model.data_settings | typed), model)
        return cls(typed["source"], SplitConfig.within(typed), None)

    @classmethod
    def selected(cls, request: Request[Any], models: Sequence[TrainedModel]) -> tuple[Self, Selection]:
        """Return the dataset of a command that scores `models`, with the documents that its `split=` stands for.

        All judged texts of a named input count unless `split=` is typed, or it is a model's own input.
        """
        typed, split = request.data, request.settings.split
        dataset = cls.of(typed, models)
        if dataset.owner or not dataset.judgements:
            return dataset, dataset.select(split)
        # A model may have been trained on these very texts, with another rating or group, or with none.
        as_trained = cls.of({name: value for name, value in typed.items() if name not in ("rating", "group")}, models)
        dataset = as_trained._rated_by(dataset.reading.rating, typed)
        if split == "all" or (typed.get("source") and "split" not in request.given):
            return dataset, dataset.select("all")
        if as_trained.owner:
            return dataset, dataset.select("all").restricted_to(as_trained.select(split), as_trained.owner.removal)
        return dataset, dataset.select(split)

    def _rated_by(self, rating: str | None, typed: dict[str, Any]) -> Self:
        """Return the same texts with this rating. A group that only kept splits apart is not correlated within."""
        own_group = self.reading.group if self.reading.rating else None
        return replace(
            self, reading=replace(self.reading, rating=rating, group=typed.get("group", own_group)), owner=None
        )

    @cached_property
    def judgements(self) -> str | None:
        """What people have said of its texts: "ratings", "pairs", or None."""
        if self.owner:  # whose input may be gone
            return {"spearman": "ratings", "preference": "pairs"}.get(self.owner.job_record["metric"])
        if self._can_be_read_only_once:
            return "ratings" if self.reading.rating else None
        return judgement_kind(locate(self.source, reading=self.reading), self.reading.rating)

    @property
    def _can_be_read_only_once(self) -> bool:
        return self.source == "-" or (os.path.exists(self.source) and Path(self.source).is_fifo())

    @property
    def name(self) -> str:
        """The last part of its path, which is fit to show to others."""
        if self.source == "-":
            return "stdin"
        return os.path.basename(without_credentials(self.source).rstrip("/"))

    def select(self, split: SplitOrAll) -> Selection:
        """Return the documents that `split=` stands for."""
        if self.owner:
            return self._select_from_own_input(self.owner, split)
        if split == "all":
            return self._all_records(f"all of {self.name}")
        if not self._has_splits():
            return self._all_records(f"all of {self.name}, which has no splits")
        if selection := self._given_split(split):
            return selection
        raise UserError(
            f"{self.name} has splits of its own, but no document in {split}. "
            "Name one that it has with split=, or score all of it with split=all."
        )

    def select_as_prepared(self, split: SplitOrAll, draws_splits: bool) -> Selection:
        """Return the split as `prepare` makes it. An input without splits is taken whole, unless `draws_splits`."""
        if split != "all" and (draws_splits or self._has_splits()):
            return self._drawn_split(split)
        return self.select(split)

    @property
    def _removes_leaks(self) -> bool:
        return not keeps_leaks(self.source, self.reading)

    def _as_read(self, split: SplitOrAll, description: str, texts: list[Record], skipped: Counter[str]) -> Selection:
        return Selection(
            split=split, description=description, documents=texts, skipped=skipped, removes_leaks=self._removes_leaks
        )

    def _select_from_own_input(self, model: TrainedModel, split: SplitOrAll) -> Selection:
        if split == "train" and model.data_settings.get("train"):
            raise UserError(
                "The run learnt from the texts of data.train=, which no one has judged. Name them with data=."
            )
        corpus = model.corpus()
        if corpus and split != "all":
            return self._from_corpus(corpus, split, f"the run's own {split} split of {corpus.name}")
        try:
            locate(self.source, reading=self.reading)
        except UserError as error:
            if not corpus:
                raise UserError(
                    f"{error} It is the run's own data, and {home()} has no whole corpus prepared from it. "
                    "Say where it is now with data=."
                ) from error
            logger.warning(f"{error} The documents of the run's prepared corpus stand in for it.")
            return self._from_corpus(corpus, "all", f"all of {corpus.name}")
        if split == "all":
            return self._all_records(f"all of {self.name}")
        return self._drawn_split(split)

    def _from_corpus(self, corpus: Corpus, split: SplitOrAll, description: str) -> Selection:
        """Return stored documents. If the corpus is uncleaned, its position leaks are still to go."""
        splits: Sequence[Split] = SPLITS if split == "all" else [split]
        if corpus.trains_on_other_texts:
            splits = [name for name in splits if name != "train"]
        removes_leaks = is_uncleaned(corpus.featurizer) and self._removes_leaks
        known_leaks = Removal()
        if removes_leaks:  # look in the whole corpus, as one split may be too small to show a leak
            known_leaks = find_removal((record.text for record in prepared_records(corpus, *SPLITS)), corpus.name)
        return Selection(
            split=split,
            description=description,
            documents=list(prepared_records(corpus, *splits)),
            is_prepared=True,
            removes_leaks=removes_leaks,
            known_leaks=known_leaks,
            corpus_fingerprint=corpus.fingerprint,
        )

    def _has_splits(self) -> bool:
        """Return whether the input names two or more splits. One file is a whole corpus, even if it is test.csv."""
        if self._can_be_read_only_once:
            return False
        splits = set()
        parts = locate(self.source, reading=self.reading).parts
        for part, split_of_file in zip(parts, _splits_of_files(parts), strict=True):
            named: Iterable[Split] = [split_of_file]
            if part.split_field or self.reading.split_field:
                records = (record for record in read_part(part, self.reading) if isinstance(record, Record))
                named = (_split_of_record(record, split_of_file) for record in records)
            for split in named:
                splits.add(split)
                if len(splits) > 1:
                    return True
        return False

    def _all_records(self, description: str) -> Selection:
        if self.judgements:
            return self._judged_texts("all", description)
        skipped = Counter[str]()
        documents = list(self._in_sentences(read_texts(self.source, self.reading, skipped), skipped))
        if any(document.judgement for document in documents):
            raise UserError(f"{self.name} holds pairs, which cannot be read from a pipe. Save them to a file first.")
        return self._as_read("all", description, documents, skipped)

    def _judged_texts(self, split: SplitOrAll, description: str) -> Selection:
        """Return the judged texts of a split as they are, however few sentences they have."""
        reading = without_splits(self.reading) if split == "all" else self.reading
        judged = read_judged(self.source, reading, self.reading.rating)
        texts = [record for record in judged.records if split in ("all", record.split or "train")]
        return Selection(
            split=split,
            description=description,
            documents=texts,
            skipped=judged.skipped,
            removes_leaks=False,
            warnings=judged.warnings,
        )

    def _given_split(self, split: Split) -> Selection | None:
        """Return the records that their file's name or their split column puts in `split`, or None if none is."""
        if self.judgements:
            selection = self._judged_texts(split, f"the {split} split of {self.name}")
            return selection if selection.documents else None
        skipped = Counter[str]()
        documents = []
        hashes = set()
        for document in self._in_sentences(self._records_of_split(split, skipped), skipped):
            # As in `prepare`: a benchmark is scored on all of its documents, and any other corpus on each text once.
            keeps_repeats = self.reading.keep_splits or document.permutations is not None
            document_hash = text_hash(list(document.text))
            if document_hash in hashes and not keeps_repeats:
                skipped["duplicate"] += 1
            else:
                hashes.add(document_hash)
                documents.append(document)
        if not documents:
            return None
        return self._as_read(split, f"the {split} split of {self.name}", documents, skipped)

    def _records_of_split(self, split: Split, skipped: Counter[str]) -> Iterator[Record]:
        source = locate(self.source, reading=self.reading)
        for warning in source.warnings:
            logger.warning(warning)
        for part, split_of_file in zip(source.parts, _splits_of_files(source.parts), strict=True):
            has_split_column = part.split_field or self.reading.split_field
            if split_of_file != split and not has_split_column:
                continue
            for record in read_part(part, self.reading):
                if isinstance(record, Skipped):
                    skipped[record.reason] += 1
                elif _split_of_record(record, split_of_file) == split:
                    yield record

    def _drawn_split(self, split: Split) -> Selection:
        """Return the documents that `prepare` would put in `split`."""
        return Selection(
            split=split,
            description=f"the {split} split that `prepare` makes of {self.name}",
            documents=list(split_records(self.source, self.reading, split, RayCluster())),
            is_prepared=True,
            removes_leaks=False,
        )

    def _in_sentences(self, records: Iterable[Record], skipped: Counter[str]) -> Iterator[Record]:
        for record in records:
            sentences = usable_sentences(record, self.reading)
            if not isinstance(sentences, Skipped):
                yield replace(record, text=sentences)
            elif sentences.reason in ("empty", "one sentence"):
                skipped[TOO_SHORT] += 1
            else:
                skipped[sentences.reason] += 1


def _splits_of_files(parts: Sequence[Part]) -> list[Split]:
    """Return the split that each file's name gives. As in `prepare`, names that are all the same divide nothing."""
    names_differ = len({part.split for part in parts}) > 1
    return [part.split if names_differ and part.split else "train" for part in parts]


def _split_of_record(record: Record, split_of_file: Split) -> Split:
    """As in `prepare`, the later split counts where a file's name and its split column disagree."""
    return max(split_of_file, record.split or "train", key=SPLITS.index)


def _reads_alike(model: TrainedModel, typed: dict[str, Any]) -> bool:
    """Return whether the `typed` values give an input the same documents and splits as the model's own values did."""
    without_bearing = {"source", "on_error"}
    if model.has_uncleaned_corpus:  # it is stored with its leaks, so data.leaks acts only when it is scored
        without_bearing.add("leaks")
    trained_with = SplitConfig.within(model.data_settings).values()
    return all(value == trained_with[name] for name, value in typed.items() if name not in without_bearing)


def _is_input_of(model: TrainedModel, typed: dict[str, Any]) -> bool:
    """Return whether `typed` names the model's own input. Its content decides, so it may have moved."""
    try:
        if not _reads_alike(model, typed):
            return False
        reading = SplitConfig.within(model.data_settings | typed)
        fingerprint = model.description["input"]
        if not fingerprint:  # the model knows only where its input was
            fingerprint = locate(model.data_settings.get("source", ""), reading=reading).fingerprint()
        return locate(typed["source"], reading=reading).fingerprint() == fingerprint
    except UserError:  # the model's input is gone, or this one cannot be read as that was
        return False
