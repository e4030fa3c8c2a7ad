"""From per-document results to a table of published scores and ours."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.report import PAPER_LENGTHS
from cohlab.platform.reports.tables import Section
from cohlab.platform.stats.intervals import Difference


@dataclass(frozen=True)
class ComparedScore:
    published: float | None
    ours: float | None = None
    ci: list[float] | None = None
    weighted: float | None = None  # to the lengths of the paper's test documents
    weighted_ci: list[float] | None = None
    difference: float | None = None  # ours, weighted if that is given, minus published

    @classmethod
    def of(cls, seeds: Sequence[Results], metric: str, published: float | None, weigh: bool) -> "ComparedScore":
        ours, ci = estimate(seeds, metric, np.ones(len(seeds[0])))
        weights = length_weights(seeds[0].column("sentences")) if weigh else None
        weighted, weighted_ci = (None, None) if weights is None else estimate(seeds, metric, weights)
        difference = None if published is None else (ours if weighted is None else weighted) - published
        return cls(published, ours, ci, weighted, weighted_ci, difference)


def estimate(seeds: Sequence[Results], metric: str, weights: NDArray[np.float64]) -> tuple[float, list[float]]:
    """The mean over seeds, and its 95% interval over seeds and documents."""
    numerators = np.array([each.ratio(metric)[0] for each in seeds]) * weights
    found = Difference.of(numerators, seeds[0].ratio(metric)[1] * weights)
    return found.delta, np.clip(found.interval, -1 if metric == "tau" else 0, 1).tolist()


def length_weights(sizes: NDArray[np.int64]) -> NDArray[np.float64] | None:
    """For each document; None unless all the paper's lengths occur."""
    if not set(PAPER_LENGTHS) <= set(sizes.tolist()):
        return None
    return np.array([PAPER_LENGTHS.get(size, 0) for size in sizes.tolist()]) / np.bincount(sizes)[sizes]


@dataclass(frozen=True)
class ReproducedRow:
    model: str  # the row's name
    label: str | None  # in the paper; None for a row of our own
    data: str
    keys: str  # with which `cohlab train` makes one of its runs
    seeds: int
    metrics: dict[str, ComparedScore]  # the objective first
    note: str = ""
    error: str | None = None
    by_length: list[dict[str, Any]] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | asdict(next(iter(self.metrics.values())))


@dataclass(frozen=True)
class Reproduction:
    caption: str
    rows: list[ReproducedRow]
    mismatches: dict[str, str | None]  # for each corpus, how it differs from the paper's
    remarks: list[str]

    def sections(self) -> list[Section]:
        """One for each corpus and metric."""
        found = []
        for corpus, mismatch in self.mismatches.items():
            rows = [each for each in self.rows if each.data == corpus]
            for metric in rows[0].metrics:
                weighted = any(each.metrics[metric].weighted is not None for each in rows)
                header = ["row", "in the paper", "seeds", "published", "ours", "95% interval"]
                header += ["weighted", "95% interval"] * weighted + ["difference"]
                caption = f"{self.caption}: test {metric} on {corpus}" + " (NOT the paper's corpus)" * bool(mismatch)
                found.append(Section(caption, header, [_cells(each, metric, weighted) for each in rows]))
        return found

    @property
    def notes(self) -> list[str]:
        corpora = [f"{name} is not the paper's corpus: {how}." for name, how in self.mismatches.items() if how]
        about = dict.fromkeys(f"* {each.model}: {each.note}" for each in self.rows if each.note)
        errors = dict.fromkeys(f"{each.model} has no result: {each.error}" for each in self.rows if each.error)
        return [*corpora, *self.remarks, *about, *errors]

    def records(self) -> list[list[Any]]:
        """Unrounded, under a header."""
        header = ["row", "in_the_paper", "corpus", "is_the_papers_corpus", "metric", "seeds", "published", "ours"]
        header += ["ci_low", "ci_high", "weighted", "difference", "note", "error"]
        records: list[list[Any]] = [header]
        for row in self.rows:
            for metric, score in row.metrics.items():
                names = [row.model, row.label, row.data, not self.mismatches[row.data], metric, row.seeds]
                figures = [score.published, score.ours, *(score.ci or (None, None)), score.weighted, score.difference]
                records.append([*names, *figures, row.note, row.error])
        return records


def _cells(row: ReproducedRow, metric: str, weighted: bool) -> list[str]:
    def shown(value: float | None, spec: str = ".3f") -> str:
        return "" if value is None else format(value, spec)

    def interval(ci: list[float] | None) -> str:
        return f"[{ci[0]:.3f}, {ci[1]:.3f}]" if ci else ""

    score = row.metrics[metric]
    cells = [row.model + " *" * bool(row.note), row.label or "", str(row.seeds), shown(score.published)]
    cells += ["no result" if row.error else shown(score.ours), interval(score.ci)]
    cells += [shown(score.weighted), interval(score.weighted_ci)] * weighted
    return [*cells, shown(score.difference, "+z.3f")]
