"""`baseline=STUDY`: start from a study's winner, and judge it only on documents and seeds that the study never saw."""

import shlex
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohlab.models.errors import UserError
from cohlab.platform.config.ablation_settings import AblationSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.corpus.document_hashes import seen_before, selection_hashes
from cohlab.platform.corpus.leaks.removal import Removal
from cohlab.platform.corpus.pieces import pieces_of
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.records import Split
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stored_corpus import find_corpus, prepared_records
from cohlab.platform.execution.preparing import prepare
from cohlab.platform.search.stored_study import Winner

FEWEST_DOCUMENTS = 2  # for an interval


def with_keys_of_study(request: Request[AblationSettings], winner: Winner) -> Request[AblationSettings]:
    """Return the request with the study's model, metric and `init=`, except where the user typed others."""
    study_keys: dict[str, Any] = {"model": winner.model, "metric": winner.metric, "init": winner.init}
    not_typed = {key: value for key, value in study_keys.items() if key not in request.given}
    return replace(request, settings=replace(request.settings, **not_typed))


def first_fresh_seed(settings: AblationSettings, winner: Winner | None) -> int:
    """Return the first seed that no choice was made on. A seed that is lucky on dev is lucky on test too."""
    seed = settings.seed + 1 if settings.trials else settings.seed
    return max(seed, winner.fresh_seed) if winner else seed


def unseen_documents(corpus: Corpus, settings: AblationSettings, winner: Winner) -> NDArray[np.bool_]:
    """Return, for each row of the split that is judged, whether the study neither trained nor chose on it."""
    split: Split = settings.judged_split
    if split == "dev" and settings.folds:
        split = "train"
    if corpus.fingerprint == winner.corpus:
        unseen = np.full(corpus.manifest["documents"][split], split == "test")
    else:
        unseen = ~_were_seen(corpus, split, _corpus_of(settings.baseline, winner))
    if unseen.sum() < FEWEST_DOCUMENTS:
        remedy = "Give data= with other documents" if split == "test" else "Leave split= out, to judge on test"
        raise UserError(
            f"The study '{settings.baseline}' trained on, or chose its winner by, {(~unseen).sum():,} of the "
            f"{len(unseen):,} {split} documents of {corpus.name}, so they would favour the baseline. {remedy}."
        )
    return unseen


def _were_seen(corpus: Corpus, split: Split, studied: Corpus) -> NDArray[np.bool_]:
    """Return which documents of the split are in the train or dev of `studied`, as they are or as near copies.

    The two corpora may have lost different leaks, so each side first loses those that the other has lost.
    """
    removed_here, removed_there = Removal.stored(corpus.featurizer), Removal.stored(studied.featurizer)
    seen = selection_hashes(studied)
    if set(removed_here.rules) - set(removed_there.rules):
        cleaned = [removed_here.apply(record.text) for record in prepared_records(studied, "train", "dev")]
        seen = np.union1d(seen, pieces_of(cleaned).hashes)
    return seen_before([removed_there.apply(record.text) for record in prepared_records(corpus, split)], seen)


def _corpus_of(study: str | None, winner: Winner) -> Corpus:
    """Return the study's corpus, prepared again if it has been removed and its input still gives it."""
    if winner.data and not find_corpus(winner.corpus):
        with suppress(UserError):
            prepare(DataConfig.within(winner.data))
    corpus = find_corpus(winner.corpus)
    if corpus:
        return corpus
    raise UserError(
        f"The corpus of the study '{study}' is gone, so the documents that it saw cannot be left out. "
        f"Search again under another name, with {shlex.quote(f'start_from={study}')}, and give that as baseline=."
    )
