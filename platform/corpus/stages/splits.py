"""Decide which documents go to train, dev and test. It depends on their text alone, not on their order."""

import logging

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohlab.models.errors import UserError
from cohlab.platform.corpus.records import SPLITS, Split
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages.tokenized import NO_SPLIT, Mask, Tokenized

log = logging.getLogger("cohlab")

_TENTH_OF: dict[Split, int] = {"dev": 8, "test": 9}


def assign_splits(corpus: Tokenized, name: str, keep_splits: bool = False) -> dict[Split, Mask]:
    """Remove duplicates, and take a missing dev or test out of train. `corpus` gets the counts and the warnings."""
    given = corpus.splits
    if len(np.unique(given)) == 1:  # one file is a corpus, whatever its name
        given = np.full_like(given, NO_SPLIT)
    given = np.where(given == NO_SPLIT, SPLITS.index("train"), given)
    if keep_splits and (given == SPLITS.index("train")).all():
        corpus.warnings.append(
            f"data.keep_splits=true does nothing: {name} has no published splits, so they are drawn."
        )
        keep_splits = False
    kept = _without_overlaps(corpus, given, name) if keep_splits else _without_duplicates(corpus, given)
    masks = {split: kept & (given == index) for index, split in enumerate(SPLITS)}

    missing = [split for split in _TENTH_OF if not masks[split].any()]
    if (found := len(np.unique(corpus.hashes[masks["train"]]))) <= len(missing):
        skipped = ", ".join(f"{count:,} {reason}" for reason, count in corpus.skips.counts.items())
        raise UserError(
            f"{name} has {found} distinct training documents of two or more sentences"
            f"{f' (skipped: {skipped})' if skipped else ''}; at least {len(missing) + 1} are needed. "
            "Give more documents, one a record; `evaluate split=all` takes any number."
        )
    pool = masks["train"].copy()
    for split in missing:
        masks[split] = pool & (corpus.hashes % 10 == _TENTH_OF[split])
        masks["train"] &= ~masks[split]
    for empty in SPLITS:  # in a tiny corpus, the largest of the drawn splits gives one document up
        if not masks[empty].any():
            drawn = (masks[split] for split in ("train", *missing))
            donor = max(drawn, key=lambda mask: len(np.unique(corpus.hashes[mask])))
            rows = donor & (corpus.hashes == corpus.hashes[donor].max())
            donor[rows], masks[empty][rows] = False, True
    if missing:
        log.info("The input has no %s: drawn from it by a hash of the text", " or ".join(missing))
    return masks


def _without_duplicates(corpus: Tokenized, splits: NDArray[np.int8]) -> Mask:
    """Of equal texts the first in test is kept, else the first in dev, else the first in train."""
    order = np.lexsort((-splits, corpus.hashes))  # stable, so reading order breaks ties
    _, firsts, groups = np.unique(corpus.hashes[order], return_index=True, return_inverse=True)
    keeper = np.empty_like(order)
    keeper[order] = order[firsts][groups]
    same_split = splits[keeper] == splits
    # A benchmark that brings its own permutations is scored on all of its test documents.
    benchmark = corpus.own_permutations & (splits == SPLITS.index("test"))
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
    if wanted := category_names(config):
        chosen = _in_categories(corpus, train, wanted)
        left_out["data.categories"], train = int((train & ~chosen).sum()), chosen
    if config.limit is not None:
        rows = np.flatnonzero(train)
        dropped = rows[np.argsort(corpus.hashes[rows])[config.limit :]]
        train = train.copy()
        train[dropped] = False
        left_out["data.limit"] = len(dropped)
    return train, left_out


def category_names(config: DataConfig) -> list[str]:
    return sorted(set((config.categories or "").lower().replace(",", " ").split()))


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
