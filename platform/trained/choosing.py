"""Which documents `data=` and `split=` stand for, when a trained model is to be scored on them.

The run's own input, named again or not, gives the split that the run had. Another input gives the records that its
files or its split column put in that split, or every record if it has no splits.
"""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading import locate, read_part
from cohlab.platform.corpus.records import SPLITS, Record, Skipped, Split
from cohlab.platform.corpus.selection import split_records
from cohlab.platform.corpus.settings import SplitConfig
from cohlab.platform.corpus.stages.blocks import text_hash, usable_sentences
from cohlab.platform.corpus.stored_corpus import prepared_corpus, prepared_records
from cohlab.platform.execution.preparing import RayCluster
from cohlab.platform.store.credentials import without_credentials
from cohlab.platform.store.storage import home
from cohlab.platform.tracking.saved_models import ModelRun
from cohlab.platform.trained.using import records, without_splits

Part = Split | Literal["all"]

TOO_SHORT = "under two sentences"


@dataclass(frozen=True)
class Input:
    """What `data=` names, and how it is read."""

    source: str
    reading: SplitConfig
    owner: ModelRun | None  # the run that was trained on this very input, read in this very way

    @classmethod
    def of(cls, given: dict[str, Any], runs: Sequence[ModelRun]) -> "Input":
        """`given` holds the `data.*` values that were typed. Without a source, the input is the first run's."""
        given = {name: value for name, value in given.items() if name != "source" or value}
        if "source" not in given:
            values = runs[0].data_settings() | given
            return cls(values["source"], SplitConfig.within(values), runs[0] if _reads_alike(runs[0], given) else None)
        for run in runs:
            if _is_input_of(run, given):
                return cls(given["source"], SplitConfig.within(run.data_settings() | given), run)
        return cls(given["source"], SplitConfig.within(given), None)

    @property
    def name(self) -> str:
        """The last part of its path, which is fit to show to others."""
        return "stdin" if self.source == "-" else os.path.basename(without_credentials(self.source).rstrip("/"))


def _reads_alike(run: ModelRun, given: dict[str, Any]) -> bool:
    """Whether the `given` values leave the documents of an input, and its splits, as the run's own values made them."""
    trained_with = SplitConfig.within(run.data_settings()).values()
    return all(value == trained_with[name] for name, value in given.items() if name not in ("source", "on_error"))


def _is_input_of(run: ModelRun, given: dict[str, Any]) -> bool:
    """Its content decides, so the input may have moved. A model of an earlier release knows only where it was."""
    try:
        values = run.data_settings()
        reading = SplitConfig.within(values | given)
        if not _reads_alike(run, given):
            return False
        recorded = run.description().get("input") or locate(values.get("source", ""), reading=reading).fingerprint()
        return locate(given["source"], reading=reading).fingerprint() == recorded
    except UserError:  # the run's input is gone, or this one cannot be read as that was
        return False


@dataclass(frozen=True)
class Choice:
    """The documents of a part of an input, in sentences."""

    part: Part
    description: str  # such as "the test split of nips"
    documents: list[Record]
    skipped: Counter[str] = field(default_factory=Counter)  # records that gave no document, by reason
    is_prepared: bool = False  # they are as `prepare` made them, with its groups and without the leaks that it removed


def choose(data: Input, part: Part) -> Choice:
    """Return the documents that `split=` stands for in this input."""
    if data.owner:
        return _of_own_input(data, data.owner, part)
    if part == "all":
        return _whole(data, f"all of {data.name}")
    if not _has_splits(data):
        return _whole(data, f"all of {data.name}, which has no splits")
    return _marked(data, part) or _as_prepare_divides(data, part)


def _of_own_input(data: Input, run: ModelRun, part: Part) -> Choice:
    corpus = prepared_corpus(run.config()["corpus"])
    if corpus and part != "all":
        description = f"the run's own {part} split of {corpus.name}"
        return Choice(part, description, list(prepared_records(corpus, part)), is_prepared=True)
    try:
        locate(data.source, reading=data.reading)
    except UserError as error:
        if not corpus:
            raise UserError(
                f"{error} It is the run's own data, and {home()} has no whole corpus prepared from it. "
                "Say where it is now with data=."
            ) from error
        logging.getLogger("cohlab").warning(f"{error} The documents of the run's prepared corpus stand in for it.")
        return Choice(part, f"all of {corpus.name}", list(prepared_records(corpus, *SPLITS)), is_prepared=True)
    return _whole(data, f"all of {data.name}") if part == "all" else _as_prepare_divides(data, part)


def _has_splits(data: Input) -> bool:
    """Whether the input names two or more splits. One file is a whole corpus, even if it is called test.csv."""
    if data.source == "-" or (os.path.exists(data.source) and Path(data.source).is_fifo()):  # it can be read only once
        return False
    splits = set()
    for part in locate(data.source, reading=data.reading).parts:
        named: Iterable[Split | None] = [part.split]
        if part.split_field or data.reading.split_field:
            named = (record.split for record in read_part(part, data.reading) if isinstance(record, Record))
        for split in named:
            splits.add(split or "train")
            if len(splits) > 1:
                return True
    return False


def _whole(data: Input, description: str) -> Choice:
    skipped = Counter[str]()
    read = records(data.source, without_splits(data.reading), skipped)
    return Choice("all", description, list(_in_sentences(read, data.reading, skipped)), skipped)


def _marked(data: Input, split: Split) -> Choice | None:
    """Return the records that their file's name or their split column puts in `split`, or None if there are none."""
    skipped = Counter[str]()
    documents, hashes = [], set()
    for document in _in_sentences(_records_of_split(data, split, skipped), data.reading, skipped):
        # As in `prepare`: a benchmark is scored on all of its documents, and any other corpus on each text once.
        keeps_repeats = data.reading.keep_splits or document.permutations is not None
        if (text := text_hash(list(document.text))) in hashes and not keeps_repeats:
            skipped["duplicate"] += 1
        else:
            hashes.add(text)
            documents.append(document)
    return Choice(split, f"the {split} split of {data.name}", documents, skipped) if documents else None


def _records_of_split(data: Input, split: Split, skipped: Counter[str]) -> Iterator[Record]:
    source = locate(data.source, reading=data.reading)
    for warning in source.warnings:
        logging.getLogger("cohlab").warning(warning)
    for part in source.parts:
        split_of_file = part.split or "train"
        if split_of_file == split or part.split_field or data.reading.split_field:
            for record in read_part(part, data.reading):
                if isinstance(record, Skipped):
                    skipped[record.reason] += 1
                elif (record.split or split_of_file) == split:
                    yield record


def _as_prepare_divides(data: Input, split: Split) -> Choice:
    documents = list(split_records(data.source, data.reading, split, RayCluster()))
    return Choice(split, f"the {split} split that `prepare` makes of {data.name}", documents, is_prepared=True)


def _in_sentences(read: Iterable[Record], reading: SplitConfig, skipped: Counter[str]) -> Iterator[Record]:
    for record in read:
        sentences = usable_sentences(record, reading)
        if isinstance(sentences, Skipped):
            skipped[TOO_SHORT if sentences.reason in ("empty", "one sentence") else sentences.reason] += 1
        else:
            yield replace(record, text=sentences)
