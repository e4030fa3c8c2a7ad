"""When dev is too small to choose by, folds of train take its place. `tune` and `ablate` share this rule."""

import logging
from collections.abc import Sequence

from cohlab.platform.training.job import Job

logger = logging.getLogger("cohlab")

FOLDS = 3
TINY_DEV = 20  # with fewer dev documents, every job is scored on folds
SMALL_DEV = 100  # with fewer, a search's finalists are


def dev_size(job: Job) -> int:
    """Return the number of dev documents. A group or pair of judged texts gives one result, so it counts as one."""
    corpus = job.corpus
    if not corpus.judgements:
        return corpus.manifest["documents"]["dev"]
    judgements = corpus.text("dev")["judgement"].to_pylist()
    return len({judgement["group"] or judgement["pair"] or row for row, judgement in enumerate(judgements)})


def needs_folds(job: Job, fewest_dev_documents: int) -> bool:
    """Return whether dev has fewer documents than this, and each fold of train would have as many as dev or more."""
    documents = job.corpus.manifest["documents"]
    is_too_small = dev_size(job) < fewest_dev_documents
    return is_too_small and documents["train"] >= FOLDS * documents["dev"] and job.can_fold


def choose_folds(typed_folds: int | None, jobs: Sequence[Job]) -> int | None:
    """Return the value of `folds=` if it was typed; otherwise `FOLDS` if dev is tiny, and None if it is not."""
    if typed_folds is not None:
        return typed_folds
    if not all(needs_folds(job, TINY_DEV) for job in jobs):
        return None
    logger.info(f"Dev is too small to judge or choose by, so {FOLDS} folds of train take its place; folds=0 uses dev.")
    return FOLDS


def warn_of_tiny_dev(job: Job) -> None:
    """Log a warning if the job is scored on a tiny dev all the same."""
    count = job.corpus.manifest["documents"]["dev"]
    if count < TINY_DEV and not job.folds:
        logger.warning(f"{count} dev documents are too few to choose by; folds={FOLDS} cross-validates on train.")
