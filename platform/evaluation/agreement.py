"""What `evaluate` and `compare` say of judged texts: correlations with ratings, or the accuracy on pairs."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from cohlab.models.errors import UserError
from cohlab.platform.corpus.records import Record
from cohlab.platform.evaluation.agreement_metrics import Rows, rows_by_label, with_unscored_in_the_middle
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.report import estimate
from cohlab.platform.stats.spearman import varies

FEWEST_DOCUMENTS = 3


def check_judged(texts: Sequence[Record], rating: str | None, group: str | None, skipped: Counter[str]) -> None:
    """Raise a `UserError` if no scores of these texts could give a result. Without a `rating` they are pairs."""
    left_out = f" Left out: {_list_counts(skipped)}." if skipped else ""
    if not rating:
        if not texts:
            raise UserError(f"There is no pair of different texts to evaluate on.{left_out}")
        return
    if len(texts) < FEWEST_DOCUMENTS:
        raise UserError(
            f"A correlation needs at least {FEWEST_DOCUMENTS} different texts with a number in {rating!r}; "
            f"got {len(texts)}.{left_out}"
        )
    results = Results.of_scores(texts, np.zeros(len(texts)))
    ratings = results.column("rating")
    if not varies(ratings):
        raise UserError(f"Every rating in {rating!r} is {ratings[0]:g}, so nothing can correlate with it.")
    groups, usable = _groups(results)
    if group and len(usable) < 2:
        raise UserError(
            f"group={group} needs at least 2 groups in which the ratings differ, and gives {len(usable)}. "
            f"Of its {len(groups):,}, {_describe_unusable(groups, usable)}."
        )


def correlation(results: Results, rating: str, group: str | None, skipped: Counter[str]) -> dict[str, Any]:
    """Return the JSON key `correlation`: over all documents, or within each `group` and then averaged."""
    from cohlab.platform.stats.correlation import overall, within_groups  # SciPy's statistics are slow to import

    ratings = results.column("rating")
    _, usable = _groups(results)

    def correlate(column: str) -> dict[str, Any]:
        measure = results.column(column).astype(float)
        for rows in usable:
            measure[rows] = with_unscored_in_the_middle(measure[rows])
        return within_groups(measure, ratings, usable) if group else overall(measure, ratings, results.groups())

    return correlate("score") | {
        "length": correlate("words"),
        "rating": rating,
        "group": group,
        "documents": sum(map(len, usable)),
        "groups": len(usable) if group else None,
        "unscored": _unscored(results),
        "skipped": dict(skipped),
    }


def preference(results: Results) -> dict[str, Any]:
    """Return the JSON key `preference`: how often the better of two texts scores higher, and how often it is longer."""
    of_model, of_length = (estimate([results], metric) for metric in ("preference", "length_preference"))
    return {
        "accuracy": of_model.value,
        "ci": of_model.interval(),
        "pairs": int(results.ratio("preference")[1].sum()),
        "length": {"accuracy": of_length.value, "ci": of_length.interval()},
        "unscored": _unscored(results),
    }


def agreement_warnings(results: Results, subject: str = "The model") -> list[str]:
    """Return what to keep in mind when reading these results. There is nothing for texts in their true order."""
    if not results.are_judged:
        return []
    has_ratings = "spearman" in results.available
    warnings = []
    if unscored := _unscored(results):
        effect = "They are ranked in the middle" if has_ratings else "Their pairs count as lost"
        warnings.append(f"{subject} has no score for {unscored:,} texts, such as those of one sentence. {effect}.")
    if not has_ratings:
        return warnings
    groups, usable = _groups(results)
    if len(usable) < len(groups):
        warnings.append(f"Groups are left out: of {len(groups):,}, {_describe_unusable(groups, usable)}.")
    scores = results.column("score")
    if tied := sum(not varies(with_unscored_in_the_middle(scores[rows])) for rows in usable):
        where = f" of a group in {tied:,} of {len(usable):,} groups" if len(groups) > 1 else ""
        warnings.append(f"{subject} gives one score to all documents{where}, which counts as a correlation of 0.")
    return warnings


def _groups(results: Results) -> tuple[list[Rows], list[Rows]]:
    """Return the rows of each group, and of those in which the ratings differ. Without `group=`, all are one group."""
    groups = rows_by_label(results.table["rated_within"].fill_null(""))
    ratings = results.column("rating")
    return groups, [rows for rows in groups if varies(ratings[rows])]


def _unscored(results: Results) -> int:
    return int(np.isnan(results.column("score")).sum())


def _list_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} ({reason})" for reason, count in counts.items())


def _describe_unusable(groups: Sequence[Rows], usable: Sequence[Rows]) -> str:
    single = sum(len(rows) == 1 for rows in groups)
    return f"{single:,} have one document and {len(groups) - len(usable) - single:,} have one rating throughout"
