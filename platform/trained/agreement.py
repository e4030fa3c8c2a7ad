"""How well a model's scores agree with people's ratings: `evaluate rating=`."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cohlab.models.errors import UserError
from cohlab.platform.corpus.ratings import Rating, alike_groups
from cohlab.platform.corpus.records import Record
from cohlab.platform.stats.correlation import Rows, Values, overall, rows_by_group, varies, within_groups
from cohlab.platform.training.predictor import Predictor

LEAST_DOCUMENTS = 3


def agreement(
    model: Predictor, records: Sequence[Record], rating: str, group: str | None, unread: Counter[str]
) -> tuple[dict[str, Any], list[str]]:
    """Correlate the model's scores with the ratings, and return the result's `correlation` and warnings.

    `records` are those of `read_rated`, in sentences; `unread` counts the faulty ones that it passed over.
    """
    ratings = np.array([Rating(*record.cells).mean for record in records], float)
    _check(ratings, rating, unread)
    scores = np.array([scored.score for scored in model.each_score(records)], float)  # in `score`'s own batches
    has_score = np.isfinite(scores)
    unscored = int((~has_score).sum())
    scored_records = [record for record, kept in zip(records, has_score, strict=True) if kept]
    scores, ratings = scores[has_score], ratings[has_score]
    _check(ratings, rating, unread + Counter({"no score": unscored}))

    groups = rows_by_group([record.group for record in scored_records])
    usable = [rows for rows in groups if varies(ratings[rows])]
    if group and len(usable) < 2:
        raise UserError(
            f"group={group} needs at least 2 groups in which the ratings differ, and gives {len(usable)}. "
            f"Of its {len(groups):,}, {_unusable(groups, usable)}."
        )
    correlate = partial(within_groups, groups=usable) if group else overall
    lengths = np.array([len(" ".join(record.text).split()) for record in scored_records], float)
    correlation = correlate(scores, ratings) | {
        "length": correlate(lengths, ratings),
        "rating": rating,
        "group": group,
        "documents": sum(map(len, usable)),
        "groups": len(usable) if group else None,
        "unscored": unscored,
        "skipped": dict(unread),
    }
    warnings = _input_warnings(records, unread, unscored) + _group_warnings(scores, groups, usable, group)
    return correlation, warnings


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} ({reason})" for reason, count in counts.items())


def _check(ratings: Values, column: str, left_out: Counter[str]) -> None:
    if len(ratings) < LEAST_DOCUMENTS:
        message = (
            f"A correlation needs at least {LEAST_DOCUMENTS} different texts with a number in {column!r}; "
            f"got {len(ratings)}."
        )
        if left_out:
            message += f" Left out: {_listed(left_out)}."
        raise UserError(message)
    if not varies(ratings):
        raise UserError(f"Every rating in {column!r} is {ratings[0]:g}, so nothing can correlate with it.")


def _unusable(groups: Sequence[Rows], usable: Sequence[Rows]) -> str:
    single = sum(len(rows) == 1 for rows in groups)
    return f"{single:,} have one document and {len(groups) - len(usable) - single:,} have one rating throughout"


def _input_warnings(records: Sequence[Record], unread: Counter[str], unscored: int) -> list[str]:
    warnings = []
    if unread:
        warnings.append(f"Records left out of the correlation: {_listed(unread)}.")
    rated_rows = sum(Rating(*record.cells).rows for record in records)
    if rated_rows > len(records):
        warnings.append(
            f"{rated_rows:,} rated rows hold {len(records):,} documents. Each counts once, with its mean rating."
        )
    if unscored:
        warnings.append(
            f"Rated documents that have no score, such as blank ones or those of one sentence, are left out: "
            f"{unscored:,}."
        )
    if alike := alike_groups(record.group for record in records):
        warnings.append("{!r:.60} and {!r:.60} count as two groups. If they are one, write them alike.".format(*alike))
    return warnings


def _group_warnings(scores: Values, groups: Sequence[Rows], usable: Sequence[Rows], group: str | None) -> list[str]:
    warnings = []
    if len(usable) < len(groups):
        warnings.append(f"Groups are left out: of {len(groups):,}, {_unusable(groups, usable)}.")
    if tied := sum(not varies(scores[rows]) for rows in usable):
        where = f" of a group in {tied:,} of {len(usable):,} groups" if group else ""
        warnings.append(f"The model gives one score to all documents{where}, which counts as a correlation of 0.")
    return warnings
