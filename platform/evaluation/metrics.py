"""The metrics, and the per-document results that they are computed from.

Every metric is a sum over documents divided by another, which gives it an interval and a paired test. To add one:

1. Compute each document's part of it as a column, in `ordering_columns` or `discrimination_columns`.
2. Add it to `DEFINITIONS`, and its name to `Metric` in config/metric_names.py.
3. Raise `LOOP_VERSION` in training/code_keys.py, since the results that are stored lack its column.

It is then an objective for `metric=`, and part of every report.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from cohlab.models.errors import UserError
from cohlab.platform.config.metric_names import Metric
from cohlab.platform.corpus.documents import group_numbers, text_batch
from cohlab.platform.corpus.records import Record
from cohlab.platform.evaluation.agreement_metrics import Ratio, judgement_columns, preference_ratio, spearman_ratio
from cohlab.platform.stats.scales import CORRELATION, RATE, Scale
from cohlab.platform.stats.spearman import centred_ranks
from cohlab.platform.store.migrations.corpora import upgraded_results

Task = Literal["ordering", "discrimination", "scoring"]


@dataclass(frozen=True)
class Definition:
    """How a metric is computed from the columns of `Results`. Higher is better."""

    task: Task  # that the model must do for it
    column: str  # results that have this column have the metric
    ratio: Callable[[pa.Table], Ratio]  # each document's part of the numerator, and of the denominator
    scale: Scale


def _summed(task: Task, numerator: str, denominator: str | None, scale: Scale) -> Definition:
    """Define a metric as the sum of one column over that of another, or with None over the number of documents."""

    def ratio(table: pa.Table) -> Ratio:
        denominators = table[denominator].to_numpy().astype(float) if denominator else np.ones(len(table))
        return table[numerator].to_numpy().astype(float), denominators

    return Definition(task, numerator, ratio, scale)


DEFINITIONS = {
    # Kendall's tau between the predicted and the true order, averaged over documents.
    "tau": _summed("ordering", "tau", None, CORRELATION),
    # Perfect match ratio: the share of documents that are ordered without a mistake.
    "pmr": _summed("ordering", "exact", None, RATE),
    # The share of sentences that are put in their true position.
    "position_accuracy": _summed("ordering", "placed", "sentences", RATE),
    # The share of (original, shuffle) pairs in which the original scores higher.
    "discrimination": _summed("discrimination", "wins", "pairs", RATE),
    # Spearman's rho between the scores and people's ratings.
    "spearman": Definition("scoring", "rating", partial(spearman_ratio, measure="score"), CORRELATION),
    # The share of (better, worse) pairs in which the better text scores higher.
    "preference": Definition("scoring", "preferred", partial(preference_ratio, measure="score"), RATE),
    # The last two with the number of words as the score. They are shown beside them, and are no objectives.
    "length_spearman": Definition("scoring", "rating", partial(spearman_ratio, measure="words"), CORRELATION),
    "length_preference": Definition("scoring", "preferred", partial(preference_ratio, measure="words"), RATE),
}
METRICS: tuple[Metric, ...] = get_args(Metric)
SCALES = {metric: definition.scale for metric, definition in DEFINITIONS.items()}
OF_LENGTH_ALONE = {"spearman": "length_spearman", "preference": "length_preference"}


def metrics_for(judgements: str | None) -> tuple[Metric, ...]:
    """Return the metrics of texts that have "ratings", of "pairs", or with None of texts in their true order."""
    if judgements:
        return ("spearman",) if judgements == "ratings" else ("preference",)
    return tuple(metric for metric in METRICS if DEFINITIONS[metric].task != "scoring")


def default_objective(papers_metric: str, judgements: str | None) -> str:
    """Return the metric of the texts' judgements, or if they have none, that of the model's paper."""
    return metrics_for(judgements)[0] if judgements else papers_metric


def check_metric(metric: str, judgements: str | None, corpus_name: str) -> None:
    """Raise a `UserError` if the metric cannot be measured on texts with these `judgements`."""
    if metric in metrics_for(judgements):
        return
    needs = {
        "spearman": "ratings: name their column with rating=",
        "preference": "records of `better` and `worse` texts",
    }
    has = f"has {judgements}" if judgements else "is read as texts in their true order"
    raise UserError(
        f"metric={metric} needs {needs.get(metric, 'texts in their true order')}. "
        f"{corpus_name} {has}, which give {', '.join(metrics_for(judgements))}."
    )


def ordering_columns(predicted: NDArray[Any], gold: NDArray[Any], sizes: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Compare orders [D, N] that are padded with the identity. The documents' `sizes` [D] are at least 2."""
    true_position = np.take_along_axis(np.argsort(gold, axis=1), predicted, axis=1)
    discordant = np.triu(true_position[:, :, None] > true_position[:, None, :]).sum(axis=(1, 2))
    misplaced = (predicted != gold).sum(axis=1)
    return {
        "tau": 1 - 4 * discordant / (sizes * (sizes - 1)),
        "exact": misplaced == 0,
        "placed": sizes - misplaced,
    }


def discrimination_columns(beats_rival: NDArray[np.bool_], exists: NDArray[np.bool_]) -> dict[str, NDArray[Any]]:
    """Count the rival orders [D, P] that exist, and those that the original outscores. A tie is a loss."""
    return {"wins": (beats_rival & exists).sum(axis=1), "pairs": exists.sum(axis=1)}


def document_columns(text: pa.Table, rows: ArrayLike, halves: ArrayLike) -> dict[str, Any]:
    """Return the columns of `Results` that describe documents, which are given in the columns of `TEXT_SCHEMA`."""
    sentences, judgements = text["sentences"].combine_chunks(), text["judgement"].combine_chunks()
    columns = {
        "row": rows,
        "id": text["id"],
        "category": [main_category(names) for names in text["categories"].to_pylist()],
        "sentences": pc.list_value_length(sentences).cast(pa.int64()),
        "group": text["group"],
        "half": halves,
    }
    return columns if judgements.null_count else columns | judgement_columns(judgements, sentences)


def columns_of_records(records: Sequence[Record], rows: ArrayLike) -> dict[str, Any]:
    """Return what `document_columns` does, for records that are in sentences."""
    text = pa.table(text_batch(records, [list(record.text) for record in records]))
    return document_columns(text, rows, group_numbers(text) % 2)


def main_category(categories: Sequence[str]) -> str:
    """Return the category that a document is reported under, such as cs for cs.CL."""
    return categories[0].partition(".")[0] if categories else ""


@dataclass(frozen=True)
class Results:
    """A model's results, with a row for each document.

    The columns are `row` (in its split), `id`, `category`, `sentences`, `group`, `half`, and those of the metrics.
    """

    table: pa.Table

    @classmethod
    def join(cls, parts: Iterable["Results"]) -> "Results":
        """Return the results of several batches, in the order of their split."""
        tables = [part.table for part in parts if len(part)]
        return cls(pa.concat_tables(tables).sort_by("row") if tables else pa.table({}))

    @classmethod
    def of_scores(cls, judged: Sequence[Record], scores: Iterable[float | None]) -> "Results":
        """Return the results for judged records that are in sentences, given each one's score or None."""
        columns = columns_of_records(judged, np.arange(len(judged)))
        return cls(pa.table(columns | {"score": np.array(list(scores), float)}))

    @classmethod
    def of_several_models(cls, parts: Sequence["Results"]) -> "Results":
        """Join the results of models that each scored other documents, as those of a cross-validation do.

        Their scores need not be on one scale, so each model's are replaced by their ranks.
        """
        return cls.join(part._with_ranks_as_scores() if len(parts) > 1 else part for part in parts)

    def _with_ranks_as_scores(self) -> "Results":
        if not self.are_judged:
            return self
        scores = self.column("score").copy()
        has_score = ~np.isnan(scores)
        if has_score.any():
            scores[has_score] = centred_ranks(scores[has_score])
        return Results(self.table.set_column(self.table.column_names.index("score"), "score", [scores]))

    def __len__(self) -> int:
        return len(self.table)

    @property
    def are_judged(self) -> bool:
        """Whether they are scores of texts that people have rated or compared."""
        return "score" in self.table.column_names

    @property
    def available(self) -> tuple[str, ...]:
        """The metrics that it has columns for. A file of predictions may give fewer than a model does."""
        return tuple(name for name, definition in DEFINITIONS.items() if definition.column in self.table.column_names)

    def column(self, name: str) -> NDArray[Any]:
        """Return a column's value for each document."""
        return self.table[name].to_numpy()

    def where(self, mask: NDArray[np.bool_]) -> "Results":
        """Return the results of some documents."""
        return Results(self.table.filter(mask))

    def groups(self) -> NDArray[np.int64]:
        """Return a number for each document. Near copies share one, as do the documents of one `group=`."""
        if "rated_within" in self.table.column_names and not self.table["rated_within"].null_count:
            return group_numbers(pa.table({"group": self.table["rated_within"]}))  # each gives one correlation
        return group_numbers(upgraded_results(self.table))

    def ratio(self, metric: str) -> Ratio:
        """Return each document's part of the metric's numerator, and of its denominator."""
        return DEFINITIONS[metric].ratio(self.table)

    def value(self, metric: str) -> float:
        """Return a metric over all the documents, or 0 if none of them counts for it."""
        numerators, denominators = self.ratio(metric)
        return float(numerators.sum() / denominators.sum()) if denominators.any() else 0.0

    def metrics(self) -> dict[str, float]:
        """Return every available metric over all the documents."""
        return {metric: self.value(metric) for metric in self.available}
