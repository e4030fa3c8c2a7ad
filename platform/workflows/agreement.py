"""How well a model's scores agree with people's ratings: `evaluate rating=`."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cohlab.models.errors import UserError
from cohlab.platform.corpus.ratings import ratings_of
from cohlab.platform.corpus.records import Record
from cohlab.platform.stats.correlation import Rows, Values, overall, rows_by_group, varies, within_groups
from cohlab.platform.training.predictor import Predictor

LEAST_DOCUMENTS = 3
LEAST_FOR_AN_INTERVAL = 10  # documents, or groups


def agreement(
    model: Predictor, records: Sequence[Record], rating: str, group: str | None, skip: bool, unread: Counter[str]
) -> tuple[dict[str, Any], list[str]]:
    """The result's `correlation`, and warnings. `records` are in sentences; `unread` counts those that were faulty."""
    rated = ratings_of(records, rating, group, skip)
    left_out = unread + rated.skipped
    _check(np.array(rated.values), rating, left_out)
    every = np.array([each.score for each in model.each_score(records)], float)  # in the batches that `score` makes
    scored = np.isfinite(every[rated.rows])
    rows, ratings = np.array(rated.rows)[scored], np.array(rated.values)[scored]
    unscored = int((~scored).sum())
    _check(ratings, rating, left_out + Counter({"no score": unscored}))

    groups = rows_by_group([label for label, kept in zip(rated.groups, scored, strict=True) if kept])
    usable = [each for each in groups if varies(ratings[each])]
    if group and len(usable) < 2:
        raise UserError(
            f"group={group} needs at least 2 groups in which the ratings differ, and gives {len(usable)}. "
            f"Of its {len(groups):,}, {_unusable(groups, usable)}."
        )
    correlate = partial(within_groups, groups=usable) if group else overall
    scores, used = every[rows], [records[row] for row in rows[np.concatenate(usable)]]
    lengths = np.array([len(" ".join(records[row].text).split()) for row in rows], float)
    found = correlate(scores, ratings) | {
        "length": correlate(lengths, ratings),
        "rating": rating,
        "group": group,
        "documents": len(used),
        "groups": len(usable) if group else None,
        "unscored": unscored,
        "skipped": dict(left_out),
    }
    warnings = [f"Records left out of the correlation: {_listed(left_out)}."] if left_out else []
    if unscored:
        warnings.append(f"Rated documents that have no score, as blank ones do, are left out: {unscored:,}.")
    if alike := rated.alike_groups():
        warnings.append("{!r:.60} and {!r:.60} count as two groups. If they are one, write them alike.".format(*alike))
    if len(usable) < len(groups):
        warnings.append(f"Groups are left out: of {len(groups):,}, {_unusable(groups, usable)}.")
    return found, warnings + _cautions(scores, usable, used, bool(group))


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} ({reason})" for reason, count in counts.items())


def _check(ratings: Values, column: str, left_out: Counter[str]) -> None:
    if len(ratings) < LEAST_DOCUMENTS:
        raise UserError(
            f"A correlation needs at least {LEAST_DOCUMENTS} texts with a number in {column!r}; got {len(ratings)}."
            + f" Left out: {_listed(left_out)}." * bool(left_out)
        )
    if not varies(ratings):
        raise UserError(f"Every rating in {column!r} is {ratings[0]:g}, so nothing can correlate with it.")


def _unusable(groups: Sequence[Rows], usable: Sequence[Rows]) -> str:
    single = sum(len(each) == 1 for each in groups)
    return f"{single:,} have one document and {len(groups) - len(usable) - single:,} have one rating throughout"


def _cautions(scores: Values, groups: Sequence[Rows], used: Sequence[Record], grouped: bool) -> list[str]:
    found = []
    if tied := sum(not varies(scores[each]) for each in groups):
        where = f" of a group in {tied:,} of {len(groups):,} groups" * grouped
        found.append(f"The model gives one score to all documents{where}, which counts as a correlation of 0.")
    if short := sum(len(each.text) == 1 for each in used):
        found.append(
            f"Rated documents of one sentence: {short:,}. They count with the score that `score` prints, "
            "though they have no order to judge."
        )
    if (units := len(groups if grouped else used)) < LEAST_FOR_AN_INTERVAL:
        found.append(f"{units} {'groups' if grouped else 'documents'} are too few for the intervals to be trusted.")
    return found
