"""Decide which documents go to train, dev and test. It depends on their text and groups, not on their order.

A cluster is a set of documents that are near copies or share a group. No cluster is in two splits.
"""

import logging
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohlab.models.errors import UserError
from cohlab.platform.corpus.near_copies import cluster_keys, group_names, joined_by_groups
from cohlab.platform.corpus.pieces import NO_GROUP, Hashes
from cohlab.platform.corpus.records import SPLITS, Split
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages.blocks import NO_SPLIT
from cohlab.platform.corpus.stages.tokenized import Mask, Tokenized

log = logging.getLogger("cohlab")

_TENTH_OF: dict[Split, int] = {"dev": 8, "test": 9}
_TRAIN, _DEV, _TEST = range(len(SPLITS))
_SMALL_CLUSTER = 10  # documents; a larger cluster is not drawn by its hash if it would fill dev or test twice over


@dataclass(frozen=True)
class Splits:
    masks: dict[Split, Mask]
    keys: Hashes  # of each document's cluster

    def groups(self, chosen: Mask) -> pa.Array:
        """The `group` column of these documents."""
        return group_names(self.keys[chosen])

    def group_counts(self) -> dict[str, int]:
        """How many clusters have several documents, how many documents those hold, and the most that one holds."""
        sizes = np.unique(np.concatenate([self.keys[mask] for mask in self.masks.values()]), return_counts=True)[1]
        several = sizes[sizes > 1]
        return {"count": len(several), "documents": int(several.sum()), "largest": int(several.max(initial=0))}


def assign_splits(corpus: Tokenized, name: str, keep_splits: bool = False) -> Splits:
    """Remove duplicates, and take a missing dev or test out of train. `corpus` gets the counts and the warnings."""
    given = corpus.splits
    if len(np.unique(given)) == 1:  # one file is a corpus, whatever its name
        given = np.full_like(given, NO_SPLIT)
    given = np.where(given == NO_SPLIT, _TRAIN, given)
    if keep_splits and (given == _TRAIN).all():
        corpus.warnings.append(
            f"data.keep_splits=true does nothing: {name} has no published splits, so they are drawn."
        )
        keep_splits = False
    kept = _without_overlaps(corpus, given, name) if keep_splits else _without_duplicates(corpus, given)
    kept = _without_relatives(corpus, given, kept, name, keep_splits)
    masks = {split: kept & (given == index) for index, split in enumerate(SPLITS)}

    keys = corpus.hashes.copy()
    keys[kept] = cluster_keys(joined_by_groups(corpus.copies[kept], corpus.groups[kept]), corpus.hashes[kept])
    missing = [split for split in _TENTH_OF if not masks[split].any()]
    _check_enough(corpus, keys, masks["train"], len(missing) + 1, name)
    if missing:
        _draw(masks, missing, keys)
        log.info("The input has no %s: drawn from it by a hash of the text", " or ".join(missing))
    return Splits(masks, keys)


def _check_enough(corpus: Tokenized, keys: Hashes, train: Mask, needed: int, name: str) -> None:
    texts, clusters = len(np.unique(corpus.hashes[train])), len(np.unique(keys[train]))
    if texts < needed:
        skipped = ", ".join(f"{count:,} {reason}" for reason, count in corpus.skips.counts.items())
        raise UserError(
            f"{name} has {texts} distinct training documents of two or more sentences"
            f"{f' (skipped: {skipped})' if skipped else ''}; at least {needed} are needed. "
            "Give more documents, one a record; `evaluate split=all` takes any number."
        )
    if clusters < needed:
        has_groups = (corpus.groups != NO_GROUP).any()
        raise UserError(
            f"The {texts:,} training documents of {name} form only {clusters} "
            f"{'groups' if has_groups else 'sets of near copies'}. Each stays in one split, so at least {needed} are "
            f"needed. Give {'a finer column as group=' if has_groups else 'more documents that differ'}."
        )


def _draw(masks: dict[Split, Mask], missing: list[Split], keys: Hashes) -> None:
    """Move about a tenth of train to each missing split, in whole clusters."""
    pool = masks["train"].copy()
    tenth = pool.sum() / 10
    clusters, sizes = np.unique(keys[pool], return_counts=True)
    drawable = pool & ~np.isin(keys, clusters[sizes > max(2 * tenth, _SMALL_CLUSTER)])
    for split in missing:
        masks[split] = drawable & (keys % 10 == _TENTH_OF[split])
        masks["train"] &= ~masks[split]
    for empty in SPLITS:  # with few clusters, the drawn split that has most gives up the one nearest to a tenth
        if not masks[empty].any():
            drawn = (masks[split] for split in ("train", *missing))
            donor = max(drawn, key=lambda mask: len(np.unique(keys[mask])))
            clusters, sizes = np.unique(keys[donor], return_counts=True)
            distances = np.abs(sizes - tenth)
            rows = donor & (keys == clusters[distances == distances.min()].max())
            donor[rows], masks[empty][rows] = False, True


def _without_relatives(corpus: Tokenized, splits: NDArray[np.int8], kept: Mask, name: str, keep_splits: bool) -> Mask:
    """Drop the near copies and group mates of a later split's documents. With `keep_splits`, only train loses any."""
    kept, has_group = kept.copy(), corpus.groups != NO_GROUP
    for split in (_DEV, _TRAIN):
        earlier, later = kept & (splits == split), kept & (splits > split)
        copies = earlier & np.isin(corpus.copies, corpus.copies[later])
        mates = earlier & has_group & np.isin(corpus.groups, corpus.groups[later]) & ~copies
        if split == _DEV and keep_splits:
            relatives = (copies | mates) & ~np.isin(corpus.hashes, corpus.hashes[later])
            if relatives.any():
                corpus.warnings.append(
                    f"In the published splits of {name}, {relatives.sum():,} dev documents have a near copy or "
                    f"their group in test ({corpus.places(relatives)[0]}). data.keep_splits=true keeps them."
                )
            continue
        if mates.any() and (copies | mates).sum() == earlier.sum():
            raise UserError(
                f"Every {SPLITS[split]} document of {name} is in a group that a held-out split has too, so none "
                "would be left. Leave out group= to use the given splits, or give the data without splits."
            )
        corpus.skip("near copy of a dev or test document", copies)
        corpus.skip("in the group of a dev or test document", mates)
        kept &= ~(copies | mates)
    return kept


def _without_duplicates(corpus: Tokenized, splits: NDArray[np.int8]) -> Mask:
    """Of equal texts the first in test is kept, else the first in dev, else the first in train."""
    order = np.lexsort((-splits, corpus.hashes))  # stable, so reading order breaks ties
    _, firsts, groups = np.unique(corpus.hashes[order], return_index=True, return_inverse=True)
    keeper = np.empty_like(order)
    keeper[order] = order[firsts][groups]
    same_split = splits[keeper] == splits
    # A benchmark that brings its own permutations is scored on all of its test documents.
    benchmark = corpus.own_permutations & (splits == _TEST)
    kept = (keeper == np.arange(len(order))) | benchmark
    corpus.skip("duplicate", ~kept & same_split)
    corpus.skip("duplicate of a dev or test document", ~kept & ~same_split)
    return kept


def _without_overlaps(corpus: Tokenized, splits: NDArray[np.int8], name: str) -> Mask:
    """Only train loses documents: those that dev or test has too. Every other repeat is kept, and reported."""
    train, dev, test = (splits == index for index in range(len(SPLITS)))
    overlap = train & np.isin(corpus.hashes, corpus.hashes[~train])
    corpus.skip("duplicate of a dev or test document", overlap)
    repeats = np.ones_like(train)
    for mask in (train, dev, test):
        repeats[np.flatnonzero(mask)[np.unique(corpus.hashes[mask], return_index=True)[1]]] = False
    findings = {
        "in train and also in dev or test, removed from train": overlap,
        "in both dev and test, kept": dev & np.isin(corpus.hashes, corpus.hashes[test]),
        **{
            f"repeated within {split}, kept": repeats & mask & ~overlap
            for split, mask in zip(SPLITS, (train, dev, test), strict=True)
        },
    }
    told = [f"{mask.sum():,} {what} ({corpus.places(mask)[0]})" for what, mask in findings.items() if mask.any()]
    if told:
        corpus.warnings.append(f"The published splits of {name} repeat documents: {'; '.join(told)}.")
    return ~overlap


def select_train(corpus: Tokenized, train: Mask, config: DataConfig) -> tuple[Mask, dict[str, int]]:
    """The part of train that is asked for, and how many documents each setting left out."""
    left_out = {}
    if wanted := config.category_names:
        chosen = _in_categories(corpus, train, wanted)
        left_out["data.categories"], train = int((train & ~chosen).sum()), chosen
    if config.limit is not None:
        rows = np.flatnonzero(train)
        dropped = rows[np.argsort(corpus.hashes[rows])[config.limit :]]
        train = train.copy()
        train[dropped] = False
        left_out["data.limit"] = len(dropped)
    return train, left_out


def _in_categories(corpus: Tokenized, train: Mask, wanted: list[str]) -> Mask:
    """Documents with one of the categories; `cs` stands for `cs.CL`, `cs.LG` and so on too."""
    hits = []
    known: set[str] = set()
    for batch, _ in corpus.blocks(train, "categories"):
        encoded = pc.utf8_lower(batch["categories"].flatten()).dictionary_encode()
        names = [{each, each.partition(".")[0]} for each in encoded.dictionary.to_pylist()]
        known.update(*names)
        matches = np.array([not each.isdisjoint(wanted) for each in names], bool)[encoded.indices.to_numpy()]
        owners = pc.list_parent_indices(batch["categories"]).to_numpy()
        hits.append(np.bincount(owners[matches], minlength=len(batch)) > 0)
    if absent := [each for each in wanted if each not in known]:
        archives = ", ".join(sorted({each.partition(".")[0] for each in known})[:50])
        hint = f"Choose from: {archives}." if known else "The input has no categories."
        raise UserError(f"data.categories: no training document is in {', '.join(absent)}. {hint}")
    chosen = train.copy()
    chosen[train] = np.concatenate(hits)
    return chosen
