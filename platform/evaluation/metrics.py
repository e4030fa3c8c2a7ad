"""Per-document results, and the metrics that are computed from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.platform.corpus.documents import group_numbers
from cohlab.platform.stats.scales import CORRELATION, RATE

Metric = Literal["tau", "pmr", "position_accuracy", "discrimination"]
METRICS: tuple[Metric, ...] = get_args(Metric)

# Each metric is a sum over documents divided by another: of these columns, or None for their number.
RATIOS: dict[str, tuple[str, str | None]] = {
    "tau": ("tau", None),
    "pmr": ("exact", None),
    "position_accuracy": ("placed", "sentences"),
    "discrimination": ("wins", "pairs"),
}
SCALES = {"tau": CORRELATION, "pmr": RATE, "position_accuracy": RATE, "discrimination": RATE}


def ordering_columns(predicted: NDArray[Any], gold: NDArray[Any], sizes: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Compare orders [D, N] that are padded with the identity; `sizes` [D] are at least 2."""
    true_place = np.take_along_axis(np.argsort(gold, axis=1), predicted, axis=1)
    discordant = np.triu(true_place[:, :, None] > true_place[:, None, :]).sum(axis=(1, 2))
    misplaced = (predicted != gold).sum(axis=1)
    return {
        "tau": 1 - 4 * discordant / (sizes * (sizes - 1)),
        "exact": misplaced == 0,
        "placed": sizes - misplaced,
    }


@dataclass(frozen=True)
class Results:
    """A row for each document: `row` (in its split), `id`, `category`, `sentences`, and the columns of RATIOS."""

    table: pa.Table

    @classmethod
    def join(cls, parts: Iterable["Results"]) -> "Results":
        tables = [part.table for part in parts if len(part)]
        return cls(pa.concat_tables(tables).sort_by("row") if tables else pa.table({}))

    def __len__(self) -> int:
        return len(self.table)

    def column(self, name: str) -> NDArray[Any]:
        return self.table[name].to_numpy()

    def where(self, mask: NDArray[np.bool_]) -> "Results":
        return Results(self.table.filter(mask))

    def groups(self) -> NDArray[np.int64]:
        """Return a number for each document. Near copies share one, as do the documents of one `group=`."""
        return group_numbers(self.table)

    def ratio(self, metric: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Each document's part of the metric's numerator, and of its denominator."""
        above, below = RATIOS[metric]
        return self.column(above).astype(float), self.column(below).astype(float) if below else np.ones(len(self))

    def value(self, metric: str) -> float:
        above, below = self.ratio(metric)
        return float(above.sum() / below.sum())

    def metrics(self) -> dict[str, float]:
        return {metric: self.value(metric) for metric in METRICS}
