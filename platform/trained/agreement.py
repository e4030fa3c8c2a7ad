"""How well a model's scores agree with people's ratings: `evaluate rating=`."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cohlab.models.errors import UserError
from cohlab.platform.corpus.ratings import Rating, alike_groups
from cohlab.platform.corpus.records import Record
from cohlab.platform.stats.correlation import Rows, Values, overall, rows_by_group, varies, within_groups
from cohlab.platform.trained.trained_model import TrainedModel

FEWEST_DOCUMENTS = 3


class Agreement(NamedTuple):
    """The correlations of scores with ratings, and what to keep in mind when reading them."""

    correlation: dict[str, Any]  # the JSON key of that name
    warnings: list[str]


def measure_agreement(
    model: TrainedModel, records: Sequence[Record], rating: str, group: str | None, skipped: Counter[str]
) -> Agreement:
    """Correlate the model's scores with the ratings: over all documents, or within each `group` and then averaged.

    `records` are those of `read_rated`, in sentences; `skipped` counts the faulty ones that it passed over.
    """
    ratings = np.array([Rating(*record.cells).mean for record in records], float)
    _check_ratings(ratings, rating, skipped)
    scores = np.array([scored.score for scored in model.score(records)], float)
    has_score = np.isfinite(scores)
    unscored = int((~has_score).sum())
    scored_records = [record for record, kept in zip(records, has_score, strict=True) if kept]
    scores = scores[has_score]
    ratings = ratings[has_score]
    _check_ratings(ratings, rating, skipped + Counter({"no score": unscored}))

    groups = rows_by_group([record.group for record in scored_records])
    usable = [rows for rows in groups if varies(ratings[rows])]
    if group and len(usable) < 2:
        raise UserError(
            f"group={group} needs at least 2 groups in which the ratings differ, and gives {len(usable)}. "
            f"Of its {len(groups):,}, {_describe_unusable(groups, usable)}."
        )
    correlate = partial(within_groups, groups=usable) if group else overall
    lengths = np.array([len(" ".join(record.text).split()) for record in scored_records], float)
    correlation = correlate(scores, ratings) | {
        "length": correlate(lengths, ratings),  # the baseline of counting words
        "rating": rating,
        "group": group,
        "documents": sum(map(len, usable)),
        "groups": len(usable) if group else None,
        "unscored": unscored,
        "skipped": dict(skipped),
    }
    warnings = _input_warnings(records, skipped, unscored) + _group_warnings(scores, groups, usable, group)
    return Agreement(correlation, warnings)


def _list_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} ({reason})" for reason, count in counts.items())


def _check_ratings(ratings: Values, column: str, left_out: Counter[str]) -> None:
    if len(ratings) < FEWEST_DOCUMENTS:
        message = (
            f"A correlation needs at least {FEWEST_DOCUMENTS} different texts with a number in {column!r}; "
            f"got {len(ratings)}."
        )
        if left_out:
            message += f" Left out: {_list_counts(left_out)}."
        raise UserError(message)
    if not varies(ratings):
        raise UserError(f"Every rating in {column!r} is {ratings[0]:g}, so nothing can correlate with it.")


def _describe_unusable(groups: Sequence[Rows], usable: Sequence[Rows]) -> str:
    single = sum(len(rows) == 1 for rows in groups)
    return f"{single:,} have one document and {len(groups) - len(usable) - single:,} have one rating throughout"


def _input_warnings(records: Sequence[Record], skipped: Counter[str], unscored: int) -> list[str]:
    warnings = []
    if skipped:
        warnings.append(f"Records left out of the correlation: {_list_counts(skipped)}.")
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
        warnings.append(f"Groups are left out: of {len(groups):,}, {_describe_unusable(groups, usable)}.")
    if tied := sum(not varies(scores[rows]) for rows in usable):
        where = f" of a group in {tied:,} of {len(usable):,} groups" if group else ""
        warnings.append(f"The model gives one score to all documents{where}, which counts as a correlation of 0.")
    return warnings
