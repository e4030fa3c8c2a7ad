"""Refuse a document that is too long for a model, before any work on it begins."""

from typing import Any

from cohlab.models.base import Model
from cohlab.models.errors import UserError
from cohlab.models.loading.registry import short_name
from cohlab.models.parts.ensemble import members_of
from cohlab.platform.corpus.documents import Documents


def check_lengths(model: Model[Any], name: str, documents: Documents, *, ordering: bool) -> None:
    """Raise a `UserError` if the model called `name` cannot score each of the documents, or if `ordering` order it."""
    limit = _most_sentences(model, ordering)
    if limit is None:
        return
    too_long = documents[documents.sizes > limit]
    if len(too_long):
        others = f", and {len(too_long) - 1:,} more are too long" if len(too_long) > 1 else ""
        raise UserError(
            f"{short_name(name)} can {'order' if ordering else 'score'} at most {limit:,} sentences. The document "
            f"'{too_long.column('id')[0]}' has {too_long.sizes[0]:,}{others}. Divide it, or use another model."
        )


def _most_sentences(model: Model[Any], ordering: bool) -> int | None:
    """Return the lowest limit of the model and of the one that it builds on, or None if neither has one."""
    model = members_of(model)[0]
    limits = [model.most_sentences]
    if ordering:
        limits.append(model.most_sentences_to_order)
    if model.base:
        limits.append(_most_sentences(model.base, ordering))
    return min(filter(None, limits), default=None)
