"""The table of a reproduction: the published scores beside ours."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.report import estimate, stratum_weights
from cohlab.platform.reports.tables import Section, number_or_blank, score_interval
from cohlab.platform.stats.intervals import ALPHA
from cohlab.platform.stats.scales import DEFAULT_WITHIN
from cohlab.platform.stats.verdicts import judge_one, shown_interval


@dataclass(frozen=True)
class ComparedScore:
    """One of our scores beside the published one. All its intervals are corrected for the table's comparisons."""

    published: float | None
    ours: float | None = None
    ci: list[float] | None = None
    weighted: float | None = None  # to the lengths of the paper's test documents
    weighted_ci: list[float] | None = None
    difference: float | None = None  # ours, weighted if that is given, minus published
    difference_ci: list[float] | None = None
    verdict: str | None = None

    @classmethod
    def of(
        cls,
        seeds: Sequence[Results],
        metric: str,
        published: float | None,
        weigh: bool,
        within: float = DEFAULT_WITHIN,
        comparisons: int = 1,
    ) -> "ComparedScore":
        """Compare the mean over `seeds` with the `published` score; with `weigh`, at the paper's document lengths."""
        alpha = ALPHA / comparisons
        mean = estimate(seeds, metric)
        score = cls(published, mean.value, mean.interval(alpha))
        weights = stratum_weights(seeds[0]) if weigh else None
        if weights is not None:
            mean = estimate(seeds, metric, weights)
            score = replace(score, weighted=mean.value, weighted_ci=mean.interval(alpha))
        if published is None:
            return score
        finding = judge_one(mean.minus(published), within, comparisons, of_methods=False)
        return replace(
            score, difference=finding.difference.value, difference_ci=finding.interval, verdict=finding.verdict
        )


@dataclass(frozen=True)
class ReproducedRow:
    """One row of the paper, or one of our own, on one corpus."""

    model: str  # the row's name
    label: str | None  # in the paper; None for a row of our own
    data: str
    keys: str  # with which `cohlab train` trains one of its seeds
    seeds: int
    metrics: dict[str, ComparedScore]  # the objective first
    note: str = ""
    error: str | None = None
    by_length: list[dict[str, Any]] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        """Return the row's JSON keys. Those of the objective's score are repeated at the top level."""
        return asdict(self) | asdict(next(iter(self.metrics.values())))


@dataclass(frozen=True)
class ReproductionTable:
    """The rows and notes that `reproduce` shows, in every format."""

    caption: str
    rows: list[ReproducedRow]
    mismatches: dict[str, str | None]  # for each corpus, how it differs from the paper's
    remarks: list[str]
    within: float

    def sections(self) -> list[Section]:
        """Return a table for each corpus and metric."""
        sections = []
        for corpus, mismatch in self.mismatches.items():
            rows = [row for row in self.rows if row.data == corpus]
            for metric in rows[0].metrics:
                caption = f"{self.caption}: test {metric} on {corpus}"
                if mismatch:
                    caption += " (NOT the paper's corpus)"
                sections.append(self._section(caption, rows, metric))
        return sections

    def _section(self, caption: str, rows: Sequence[ReproducedRow], metric: str) -> Section:
        scores = [row.metrics[metric] for row in rows]
        weighted = any(score.weighted is not None for score in scores)
        if sum(score.published is not None for score in scores) > 1:
            caption += ", with Bonferroni intervals"
        header = ["row", "in the paper", "seeds", "published", "ours", "95% interval"]
        if weighted:
            header += ["weighted", "95% interval"]
        header += ["difference", "95% interval", "verdict"]
        return Section(caption, header, [_cells(row, metric, weighted, self.within) for row in rows])

    @property
    def notes(self) -> list[str]:
        """The lines under the table."""
        corpora = [f"{name} is not the paper's corpus: {how}." for name, how in self.mismatches.items() if how]
        footnotes = dict.fromkeys(f"* {row.model}: {row.note}" for row in self.rows if row.note)
        errors = dict.fromkeys(f"{row.model} has no result: {row.error}" for row in self.rows if row.error)
        return [*corpora, *self.remarks, *footnotes, *errors]

    def records(self) -> list[list[Any]]:
        """Return a header and the unrounded rows, for CSV."""
        header = ["row", "in_the_paper", "corpus", "is_the_papers_corpus", "metric", "seeds", "published", "ours"]
        header += ["ci_low", "ci_high", "weighted", "difference", "note", "error"]
        header += ["difference_ci_low", "difference_ci_high", "verdict"]
        records: list[list[Any]] = [header]
        for row in self.rows:
            for metric, score in row.metrics.items():
                names = [row.model, row.label, row.data, not self.mismatches[row.data], metric, row.seeds]
                figures = [score.published, score.ours, *(score.ci or (None, None)), score.weighted, score.difference]
                judged = [*(score.difference_ci or (None, None)), score.verdict]
                records.append([*names, *figures, row.note, row.error, *judged])
        return records


def _cells(row: ReproducedRow, metric: str, weighted: bool, within: float) -> list[str]:
    score = row.metrics[metric]
    cells = [f"{row.model} *" if row.note else row.model, row.label or "", str(row.seeds)]
    cells += [number_or_blank(score.published), "no result" if row.error else number_or_blank(score.ours)]
    cells.append(score_interval(score.ci) if score.ci else "")
    if weighted:
        cells += [number_or_blank(score.weighted), score_interval(score.weighted_ci) if score.weighted_ci else ""]
    difference_ci = shown_interval(score.difference_ci, within) if score.difference_ci else ""
    return [*cells, number_or_blank(score.difference, "+z.3f"), difference_ci, score.verdict or ""]
