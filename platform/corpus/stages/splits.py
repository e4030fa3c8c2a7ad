"""Decide which documents go to train, dev and test. That depends on their text and groups, not on their order.

A cluster is a set of documents that are near copies or share a group. No cluster is in two splits.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohlab.models.errors import UserError
from cohlab.platform.corpus.near_copies import cluster_keys, group_names, joined_by_groups
from cohlab.platform.corpus.pieces import NO_GROUP, Hashes
from cohlab.platform.corpus.records import SPLITS, Record, Split
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages.blocks import NO_SPLIT
from cohlab.platform.corpus.stages.tokenized_input import Mask, TokenizedInput
from cohlab.platform.corpus.stored_corpus import stored_record

log = logging.getLogger("cohlab")

SplitNumbers = NDArray[np.int8]  # for each document, an index into SPLITS

_TRAIN, _DEV, _TEST = range(len(SPLITS))
_LAST_DIGIT: dict[Split, int] = {"dev": 8, "test": 9}  # of the keys of the clusters that are drawn for a split
_SMALL_CLUSTER = 10  # documents; a larger cluster is not drawn by its key if it would fill dev or test twice over
_MAX_CATEGORIES_LISTED = 50


@dataclass(frozen=True)
class Splits:
    """The documents of each split, and the clusters that they form."""

    masks: dict[Split, Mask]
    keys: Hashes  # of each document's cluster

    def groups(self, chosen: Mask) -> pa.Array:
        """Return the `group` column of these documents."""
        return group_names(self.keys[chosen])

    def records(self, tokenized: TokenizedInput, chosen: Mask) -> Iterator[Record]:
        """Yield these documents as records in sentences."""
        for batch, _ in tokenized.texts(chosen, self.groups(chosen), "where"):
            for row in batch.to_pylist():
                yield stored_record(row, row["where"])

    def group_counts(self) -> dict[str, int]:
        """Count the clusters of several documents, the documents in those, and the documents in the largest."""
        keys = np.concatenate([self.keys[mask] for mask in self.masks.values()])
        _, sizes = np.unique(keys, return_counts=True)
        sizes = sizes[sizes > 1]
        return {"count": len(sizes), "documents": int(sizes.sum()), "largest": int(sizes.max(initial=0))}


def assign_splits(tokenized: TokenizedInput, name: str, keep_splits: bool = False) -> Splits:
    """Remove duplicates, and draw a missing dev or test from train. Adds its skips and warnings to `tokenized`."""
    given = np.where(tokenized.splits == NO_SPLIT, _TRAIN, tokenized.splits)
    if len(np.unique(given)) == 1:  # an input that is all in one split has none
        given[:] = _TRAIN
    if keep_splits and (given == _TRAIN).all():
        tokenized.warnings.append(
            f"data.keep_splits=true does nothing: {name} has no published splits, so they are drawn."
        )
        keep_splits = False

    kept = _without_train_overlap(tokenized, given, name) if keep_splits else _without_duplicates(tokenized, given)
    kept = _without_relatives(tokenized, given, kept, name, keep_splits)
    masks = {split: kept & (given == number) for number, split in enumerate(SPLITS)}

    clusters = joined_by_groups(tokenized.copies[kept], tokenized.groups[kept])
    keys = tokenized.hashes.copy()
    keys[kept] = cluster_keys(clusters, tokenized.hashes[kept])
    missing = [split for split in _LAST_DIGIT if not masks[split].any()]
    _check_enough_clusters(tokenized, keys, masks["train"], len(missing) + 1, name)
    if missing:
        _draw(masks, missing, keys)
        log.info("The input has no %s: drawn from it by a hash of the text", " or ".join(missing))
    return Splits(masks, keys)


def select_train(tokenized: TokenizedInput, train: Mask, config: DataConfig) -> tuple[Mask, dict[str, int]]:
    """Return the part of train that `data.categories` and `data.limit` ask for, and how many each left out."""
    left_out = {}
    if config.category_names:
        chosen = _in_categories(tokenized, train, config.category_names)
        left_out["data.categories"] = int((train & ~chosen).sum())
        train = chosen
    if config.limit is not None:
        rows = np.flatnonzero(train)
        dropped = rows[np.argsort(tokenized.hashes[rows])[config.limit :]]
        train = train.copy()
        train[dropped] = False
        left_out["data.limit"] = len(dropped)
    return train, left_out


def _without_duplicates(tokenized: TokenizedInput, splits: SplitNumbers) -> Mask:
    """Keep one of each set of equal texts: the first in test, else the first in dev, else the first in train."""
    order = np.lexsort((-splits, tokenized.hashes))  # stable, so reading order breaks ties
    _, firsts, text_of = np.unique(tokenized.hashes[order], return_index=True, return_inverse=True)
    kept_copy = np.empty_like(order)  # for each document, the row of its text that is kept
    kept_copy[order] = order[firsts][text_of]
    # A benchmark that brings its own permutations is scored on all of its test documents.
    in_benchmark_test = tokenized.has_permutations & (splits == _TEST)
    kept = (kept_copy == np.arange(len(order))) | in_benchmark_test
    same_split = splits[kept_copy] == splits
    tokenized.skip("duplicate", ~kept & same_split)
    tokenized.skip("duplicate of a dev or test document", ~kept & ~same_split)
    return kept


def _without_train_overlap(tokenized: TokenizedInput, splits: SplitNumbers, name: str) -> Mask:
    """Drop only the training documents that dev or test has too. Keep every other repeat, and warn of it."""
    hashes = tokenized.hashes
    train, dev, test = splits == _TRAIN, splits == _DEV, splits == _TEST
    overlap = train & np.isin(hashes, hashes[~train])
    tokenized.skip("duplicate of a dev or test document", overlap)

    repeats = {
        "in train and also in dev or test, removed from train": overlap,
        "in both dev and test, kept": dev & np.isin(hashes, hashes[test]),
    }
    for split, mask in zip(SPLITS, (train, dev, test), strict=True):
        _, firsts = np.unique(hashes[mask], return_index=True)
        is_repeat = mask & ~overlap
        is_repeat[np.flatnonzero(mask)[firsts]] = False
        repeats[f"repeated within {split}, kept"] = is_repeat
    findings = [f"{mask.sum():,} {kind} ({tokenized.places(mask)[0]})" for kind, mask in repeats.items() if mask.any()]
    if findings:
        tokenized.warnings.append(f"The published splits of {name} repeat documents: {'; '.join(findings)}.")
    return ~overlap


def _without_relatives(
    tokenized: TokenizedInput, splits: SplitNumbers, kept: Mask, name: str, keep_splits: bool
) -> Mask:
    """Drop the documents whose near copy or group is in a later split. With `keep_splits`, only train loses any."""
    kept = kept.copy()
    has_group = tokenized.groups != NO_GROUP
    for split in (_DEV, _TRAIN):
        in_split = kept & (splits == split)
        later = kept & (splits > split)
        copies = in_split & np.isin(tokenized.copies, tokenized.copies[later])
        group_mates = in_split & has_group & np.isin(tokenized.groups, tokenized.groups[later]) & ~copies
        relatives = copies | group_mates
        if split == _DEV and keep_splits:
            inexact = relatives & ~np.isin(tokenized.hashes, tokenized.hashes[later])  # exact ones have their warning
            if inexact.any():
                tokenized.warnings.append(
                    f"In the published splits of {name}, {inexact.sum():,} dev documents have a near copy or "
                    f"their group in test ({tokenized.places(inexact)[0]}). data.keep_splits=true keeps them."
                )
            continue
        if group_mates.any() and relatives.sum() == in_split.sum():
            raise UserError(
                f"Every {SPLITS[split]} document of {name} is in a group that a held-out split has too, so none "
                "would be left. Leave out group= to use the given splits, or give the data without splits."
            )
        tokenized.skip("near copy of a dev or test document", copies)
        tokenized.skip("in the group of a dev or test document", group_mates)
        kept &= ~relatives
    return kept


def _check_enough_clusters(tokenized: TokenizedInput, keys: Hashes, train: Mask, needed: int, name: str) -> None:
    texts = len(np.unique(tokenized.hashes[train]))
    if texts < needed:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in tokenized.skips.counts.items())
        skipped = f" (skipped: {counts})" if counts else ""
        raise UserError(
            f"{name} has {texts} distinct training documents of two or more sentences{skipped}; at least {needed} are "
            "needed. Give more documents, one a record; `evaluate split=all` takes any number."
        )
    clusters = len(np.unique(keys[train]))
    if clusters < needed:
        has_groups = (tokenized.groups != NO_GROUP).any()
        kind = "groups" if has_groups else "sets of near copies"
        remedy = "a finer column as group=" if has_groups else "more documents that differ"
        raise UserError(
            f"The {texts:,} training documents of {name} form only {clusters} {kind}. Each stays in one split, so at "
            f"least {needed} are needed. Give {remedy}."
        )


def _draw(masks: dict[Split, Mask], missing: list[Split], keys: Hashes) -> None:
    """Move about a tenth of train to each missing split, in whole clusters."""
    pool = masks["train"].copy()
    tenth = pool.sum() / 10
    clusters, sizes = np.unique(keys[pool], return_counts=True)
    too_large = clusters[sizes > max(2 * tenth, _SMALL_CLUSTER)]
    drawable = pool & ~np.isin(keys, too_large)
    for split in missing:
        masks[split] = drawable & (keys % 10 == _LAST_DIGIT[split])
        masks["train"] &= ~masks[split]

    # With few clusters a split can come out empty. Then the drawn split that has the most gives it one.
    drawn = [masks["train"], *(masks[split] for split in missing)]
    for mask in masks.values():
        if not mask.any():
            donor = max(drawn, key=lambda candidate: len(np.unique(keys[candidate])))
            rows = donor & (keys == _cluster_nearest_in_size(keys[donor], tenth))
            donor[rows] = False
            mask[rows] = True


def _cluster_nearest_in_size(keys: Hashes, size: float) -> np.uint64:
    clusters, sizes = np.unique(keys, return_counts=True)
    distances = np.abs(sizes - size)
    return clusters[distances == distances.min()].max()


def _in_categories(tokenized: TokenizedInput, train: Mask, wanted: list[str]) -> Mask:
    """Return the training documents that have a wanted category. `cs` also stands for `cs.CL`, `cs.LG` and so on."""
    hits = []
    known: set[str] = set()
    for batch, _ in tokenized.blocks(train, "categories"):
        categories = pc.utf8_lower(batch["categories"].flatten()).dictionary_encode()
        spellings = [{category, _archive(category)} for category in categories.dictionary.to_pylist()]
        known.update(*spellings)
        is_wanted = np.array([not names.isdisjoint(wanted) for names in spellings], bool)
        document_of = pc.list_parent_indices(batch["categories"]).to_numpy()
        hits.append(np.bincount(document_of[is_wanted[categories.indices.to_numpy()]], minlength=len(batch)) > 0)
    if absent := [category for category in wanted if category not in known]:
        archives = ", ".join(sorted(set(map(_archive, known)))[:_MAX_CATEGORIES_LISTED])
        hint = f"Choose from: {archives}." if known else "The input has no categories."
        raise UserError(f"data.categories: no training document is in {', '.join(absent)}. {hint}")
    chosen = train.copy()
    chosen[train] = np.concatenate(hits)
    return chosen


def _archive(category: str) -> str:
    return category.partition(".")[0]
