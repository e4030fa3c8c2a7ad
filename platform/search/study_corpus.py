"""The corpus of a stored study that today's text rules would prepare differently."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.featurizer import TEXT_RULES
from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stored_corpus import prepared_corpus
from cohlab.platform.search.differences import data_differences
from cohlab.platform.search.stored_study import started_otherwise

EARLIER_RULES = (
    "This study goes on with the corpus that it started with, which an earlier cohlab prepared; the input is not "
    "read again. For today's splits and removal of leaks, start a study of another name."
)


def earlier_corpus(name: str, notes: Mapping[str, Any], data: Mapping[str, Any], init: str | None) -> Corpus | None:
    """Return the study's own corpus if it is of earlier text rules; otherwise `prepare` finds it, and this is None.

    `data` holds the command's `data.*` settings, and `init` the id of the run that it fine-tunes.
    Both must be the study's.
    """
    if not notes.get("data") or "identity" not in notes or notes.get("text_rules") == TEXT_RULES:
        return None
    was = DataConfig.within(notes["data"]).values()
    moved = {key: data[key] for key in ("source", "vectors") if _has_moved(was[key], data[key])}
    if differences := data_differences(was | moved, data):
        raise started_otherwise(name, differences)
    if (corpus := prepared_corpus(notes["identity"]["corpus"])) is None:
        raise UserError(
            f"The corpus of the study '{name}' is gone, and today's cohlab would prepare another. Choose another "
            f"name; {shlex.quote(f'start_from={name}')} carries its best trials over."
        )
    if (first_init := corpus.lineage and corpus.lineage["run"]) != init:
        raise started_otherwise(name, [f"init was {first_init or 'null'} and is now {init or 'null'}"])
    return corpus


def _has_moved(was: str | None, now: str | None) -> bool:
    """Whether a local file has left its place, and `now` has its name."""
    if not was or not now:
        return False
    return Path(was).is_absolute() and not Path(was).exists() and Path(was).name == Path(now).name
