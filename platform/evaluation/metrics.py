"""The metrics, and the per-document results that they are computed from.

Every metric is a sum over documents divided by another, which gives it an interval and a paired test. To add one:

1. Compute each document's part of it as a column, in `ordering_columns` or `discrimination_columns`.
2. Add it to `DEFINITIONS`, and its name to `Metric` in config/metric_names.py.
3. Raise `LOOP_VERSION` in training/code_keys.py, since the results that are stored lack its column.

It is then an objective for `metric=`, and part of every report.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.platform.config.metric_names import Metric
from cohlab.platform.corpus.documents import group_numbers
from cohlab.platform.stats.scales import CORRELATION, RATE, Scale
from cohlab.platform.store.migrations.corpora import upgraded_results


@dataclass(frozen=True)
class Definition:
    """How a metric is computed from the columns of `Results`. Higher is better."""

    task: Literal["ordering", "discrimination"]  # that the model must do for it
    numerator: str
    denominator: str | None  # None counts the documents
    scale: Scale


DEFINITIONS = {
    # Kendall's tau between the predicted and the true order, averaged over documents.
    "tau": Definition("ordering", "tau", None, CORRELATION),
    # Perfect match ratio: the share of documents that are ordered without a mistake.
    "pmr": Definition("ordering", "exact", None, RATE),
    # The share of sentences that are put in their true position.
    "position_accuracy": Definition("ordering", "placed", "sentences", RATE),
    # The share of (original, shuffle) pairs in which the original scores higher.
    "discrimination": Definition("discrimination", "wins", "pairs", RATE),
}
METRICS: tuple[Metric, ...] = get_args(Metric)
SCALES = {metric: definition.scale for metric, definition in DEFINITIONS.items()}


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

    def __len__(self) -> int:
        return len(self.table)

    @property
    def available(self) -> tuple[Metric, ...]:
        """The metrics that it has columns for. A model's results have all, and a file of predictions may give fewer."""
        return tuple(metric for metric in METRICS if DEFINITIONS[metric].numerator in self.table.column_names)

    def column(self, name: str) -> NDArray[Any]:
        """Return a column's value for each document."""
        return self.table[name].to_numpy()

    def where(self, mask: NDArray[np.bool_]) -> "Results":
        """Return the results of some documents."""
        return Results(self.table.filter(mask))

    def groups(self) -> NDArray[np.int64]:
        """Return a number for each document. Near copies share one, as do the documents of one `group=`."""
        return group_numbers(upgraded_results(self.table))

    def ratio(self, metric: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return each document's part of the metric's numerator, and of its denominator."""
        definition = DEFINITIONS[metric]
        numerators = self.column(definition.numerator).astype(float)
        if definition.denominator is None:
            return numerators, np.ones(len(self))
        return numerators, self.column(definition.denominator).astype(float)

    def value(self, metric: str) -> float:
        """Return a metric over all the documents."""
        numerators, denominators = self.ratio(metric)
        return float(numerators.sum() / denominators.sum())

    def metrics(self) -> dict[str, float]:
        """Return every available metric over all the documents."""
        return {metric: self.value(metric) for metric in self.available}
