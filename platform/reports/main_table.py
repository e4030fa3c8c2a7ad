"""The main table of an experiment: systems by corpora and metrics."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from cohlab.platform.reports.labels import Label, first_names, joined
from cohlab.platform.reports.metric_words import heading, in_words
from cohlab.platform.reports.tables import Score, Section
from cohlab.platform.stats.scales import DEFAULT_WITHIN
from cohlab.platform.stats.verdicts import NEGLIGIBLE, OF_METHODS, OF_SCORES, shown_interval

LENGTH_ALONE = "Length alone"  # the row of the number of words as a score, which is no system


@dataclass(frozen=True)
class Cell:
    """One system's score on one corpus and metric, and its difference from the baseline."""

    system: str
    corpus: str
    metric: str
    mean: float | None = None
    std: float | None = None  # over seeds
    seeds: list[float] = field(default_factory=list)  # each seed's score
    delta: float | None = None
    ci: list[float] | None = None  # of `delta`; like `p`, corrected within the column
    p: float | None = None
    verdict: str | None = None
    run: str | None = None
    published: float | None = None
    error: str | None = None
    mean_ci: list[float] | None = None  # of `mean`, over seeds and documents

    @property
    def is_significant(self) -> bool:
        """Whether its verdict is that it differs, in either direction."""
        return self.verdict in (*OF_METHODS, *OF_SCORES)


@dataclass(frozen=True)
class MainTable:
    """Every cell of an experiment. Rows and columns come in the order in which `cells` first has them."""

    cells: list[Cell]
    baseline: str | None  # None if the differences are from the published scores
    split: str = "test"
    title: str = ""
    warnings: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    other_corpora: list[str] = field(default_factory=list)  # that are not those of the published scores
    within: float = DEFAULT_WITHIN

    @property
    def systems(self) -> list[str]:
        """The names of the systems."""
        return _distinct(cell.system for cell in self.cells if cell.system != LENGTH_ALONE)

    @property
    def corpora(self) -> list[str]:
        """The names of the groups of columns."""
        return _distinct(cell.corpus for cell in self.cells)

    @property
    def metrics(self) -> list[str]:
        """The metrics, the objective first."""
        return _distinct(cell.metric for cell in self.cells)

    @property
    def caption(self) -> str:
        """What was scored on what, and what the marks mean."""
        systems = Label(self.systems[0]) if len(self.systems) == 1 else f"{len(self.systems)} systems"
        corpora = [f"{name} (NOT the paper's corpus)" if name in self.other_corpora else name for name in self.corpora]
        pieces = [f"{self.title}: scores of " if self.title else "Scores of ", systems]
        pieces.append(f" on {first_names(corpora)} ({self.split})")
        counts = sorted({len(cell.seeds) for cell in self.cells if cell.std is not None})
        if counts:
            seeds = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
            pieces.append(f", mean ± sd over {seeds} seeds")
            if any(len(cell.seeds) == 1 for cell in self.cells):
                pieces.append(" (one run where there is no sd)")
        pieces.append(". Bold: best." if len(self.systems) > 1 else ".")
        if any(cell.ci and cell.verdict != "baseline" for cell in self.cells):
            pieces += [" †: differs from ", self._reference, " (p < 0.05, Bonferroni-corrected)"]
            if any(cell.verdict == NEGLIGIBLE for cell in self.cells):
                pieces.append(f"; a difference that is surely below {self.within:g} is not marked")
            pieces.append(".")
        return joined(*pieces)

    @property
    def _reference(self) -> str:
        return "the published score" if self.baseline is None else Label(self.baseline)

    def sections(self) -> list[Section]:
        """Return the table. A published score stands to the right of ours."""
        groups, header = [""], ["System"]
        rows: dict[str, list[Any]] = {cell.system: [Label(cell.system)] for cell in self.cells}
        for corpus in self.corpora:
            for metric in self.metrics:
                column = self._column(corpus, metric)
                if not column:
                    continue
                groups.append(corpus)
                header.append(heading(metric))
                for system, row in rows.items():
                    row.append(_shown(column.get(system), column))
                if any(cell.published is not None for cell in column.values()):
                    groups.append(corpus)
                    header.append("published")
                    for system, row in rows.items():
                        row.append(column[system].published if system in column else None)
        return [Section(self.caption, header, list(rows.values()), groups)]

    def differences(self) -> list[Section]:
        """Return the differences behind the daggers with their intervals, as a table for each corpus that has any."""
        sections = []
        for corpus in self.corpora:
            rows = []
            for cell in self.cells:
                if cell.corpus == corpus and cell.ci and cell.verdict != "baseline":
                    p = "<0.001" if cell.p is not None and cell.p < 0.001 else cell.p
                    difference = [f"{cell.delta:+z.3f}", shown_interval(cell.ci, self.within), p, cell.verdict]
                    rows.append([Label(cell.system), heading(cell.metric), *difference])
            if rows:
                where = f" on {corpus} ({self.split}). Intervals and p are Bonferroni-corrected."
                header = ["System", "Metric", "Difference", "95% interval", "p", "Verdict"]
                sections.append(Section(joined("Differences from ", self._reference, where), header, rows, (), 2))
        return sections

    @property
    def conclusion(self) -> str:
        """The system with the best objective on each corpus, and whether it differs from the baseline."""
        pieces: list[str] = []
        for corpus in self.corpora:
            objective = next(cell.metric for cell in self.cells if cell.corpus == corpus)
            scored = [cell for cell in self._column(corpus, objective).values() if cell.mean is not None]
            if not scored:
                pieces.append(f"On {corpus}, no system has a result. ")
                continue
            best = max(scored, key=lambda cell: cell.mean or 0)
            pieces += [f"On {corpus}, ", Label(best.system)]
            pieces.append(f" has the highest {self.split} {in_words(best.metric)}, {best.mean:z.3f}")
            if best.ci and best.verdict != "baseline":
                pieces += [f": {best.delta:+z.3f} {shown_interval(best.ci, self.within)} against ", self._reference]
                pieces.append(", a significant difference" if best.is_significant else f" ({best.verdict})")
            pieces.append(". ")
        return joined(*pieces[:-1], pieces[-1].rstrip())

    @property
    def notes(self) -> list[str]:
        """The lines under the table, in every format but LaTeX."""
        failures = _distinct(
            joined(Label(cell.system), f" failed on {cell.corpus}: {cell.error}") for cell in self.cells if cell.error
        )
        notes = [*failures, *(f"Warning: {warning}" for warning in self.warnings), *self.remarks]
        if any(len(cell.seeds) == 1 for cell in self.cells):
            notes.append("A score without sd is of one model or file, so it says nothing of how seeds vary.")
        return notes

    def records(self) -> list[list[Any]]:
        """Return a header and the unrounded cells, for CSV. It has no run ids, so it is the same in every home."""
        header = ["system", "corpus", "split", "metric", "mean", "std", "seeds", "delta", "ci_low", "ci_high", "p"]
        has_published = any(cell.published is not None for cell in self.cells)
        records: list[list[Any]] = [[*header, "verdict", "published"] if has_published else [*header, "verdict"]]
        for cell in self.cells:
            record: list[Any] = [cell.system, cell.corpus, self.split, cell.metric, cell.mean, cell.std]
            record += [len(cell.seeds), cell.delta, *(cell.ci or (None, None)), cell.p, cell.verdict]
            records.append([*record, cell.published] if has_published else record)
        return records

    def _column(self, corpus: str, metric: str) -> dict[str, Cell]:
        return {cell.system: cell for cell in self.cells if (cell.corpus, cell.metric) == (corpus, metric)}


def _shown(cell: Cell | None, column: dict[str, Cell]) -> Score | str | None:
    """Return what a cell shows. Means that are equal as printed are all the best."""
    if cell is None or cell.mean is None:
        return "failed" if cell and cell.error else None
    means = [round(other.mean, 3) for other in column.values() if other.mean is not None]
    return Score(cell.mean, cell.std, len(means) > 1 and round(cell.mean, 3) == max(means), cell.is_significant)


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
