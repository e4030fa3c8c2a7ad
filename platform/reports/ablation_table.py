"""The findings of an ablation or a comparison of runs, and how they read in every format."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from cohlab.platform.reports.labels import Label, first_names, joined
from cohlab.platform.reports.tables import Section, number_or_blank, score_interval
from cohlab.platform.stats.verdicts import OF_METHODS, OF_SCORES, OPEN, shown_interval

Stopped = Literal["settled", "documents", "max_seeds", "time"]


@dataclass(frozen=True)
class AblationRow:
    """One variant, or one effect of a factorial design, compared with the baseline."""

    variant: str
    verdict: str
    mean: float | None = None
    std: float | None = None  # over seeds
    delta: float | None = None  # variant minus baseline, on the same seeds
    ci: list[float] | None = None  # like `p`, corrected for the table's comparisons
    p: float | None = None
    detectable: float | None = None  # the minimum detectable effect
    seeds: list[float] | None = None  # each seed's score
    error: str | None = None
    needs: dict[str, int] | None = None  # the seeds and documents in all that an open row would take
    seeds_used: int | None = None
    limited_by_documents: bool = False  # it is open, and more seeds are unlikely to settle it
    identical: bool = False  # to the baseline, on every seed and document

    def cells(self, within: float, comparisons: int) -> dict[str, str]:
        """Return the row as text, by column. With several `comparisons` the headers name the correction."""
        correction = " (Bonferroni)" if comparisons > 1 else ""
        difference = {
            "delta": number_or_blank(self.delta, "+z.3f"),
            f"95% interval{correction}": shown_interval(self.ci, within) if self.ci else "",
            f"p{correction}": "<0.001" if self.p is not None and self.p < 0.001 else number_or_blank(self.p),
        }
        return {
            "mean": number_or_blank(self.mean),
            "std": number_or_blank(self.std),
            "seeds": number_or_blank(self.seeds_used, "d"),
            **(dict.fromkeys(difference, "") if self.verdict == "baseline" else difference),
            "verdict": self.verdict,
            "MDE": number_or_blank(self.detectable),
        }


@dataclass(frozen=True)
class LengthGroup:
    """The comparisons on the documents of one range of lengths."""

    sentences: str
    documents: int
    rows: list[AblationRow]  # without the baseline's


@dataclass(frozen=True)
class Point:
    """The score at one level of a numeric factor."""

    level: float
    mean: float
    ci: list[float]
    baseline: bool


@dataclass(frozen=True)
class Curve:
    """The score as a function of one numeric factor."""

    factor: str
    points: list[Point]  # by rising level


@dataclass(frozen=True)
class AblationTable:
    """The result of `ablate` or `compare`. Its fields are the keys of table.json."""

    metric: str
    split: str
    corpus: str
    seeds: int  # of the baseline; no variant has more. One, in a comparison of runs
    documents: int
    rows: list[AblationRow]  # the baseline first
    effects: list[AblationRow]  # of a factorial design
    by_length: list[LengthGroup]
    within: float
    length: dict[str, Any] | None = None  # for spearman and preference: what the number of words gets, with its `ci`
    curves: list[Curve] = field(default_factory=list)
    stopped: Stopped | None = None  # why seeds=auto ended
    warnings: list[str] = field(default_factory=list)
    over_seeds: str | None = None  # for single runs: how to compare their methods
    model: str = ""  # what was ablated, or the models that were compared; it may be a `Label`
    has_several_models: bool = False
    labels: list[str] = field(default_factory=list)  # the rows' names that the author wrote, in which $...$ is math

    @property
    def caption(self) -> str:
        """What was measured, of which model, on which documents, and on how many seeds."""
        if self.seeds == 1:
            seeds = "one run each; intervals cover documents only"
        elif self.stopped:
            seeds = f"up to {self.seeds} seeds"
        else:
            seeds = f"{self.seeds} seeds"
        measured = f"{self.metric} on {self.corpus}, {self.split} ({self.documents:,} documents, {seeds})"
        if self.length:
            measured += f". Length alone: {self.length[self.metric]:z.3f} {score_interval(self.length['ci'])}"
        if not self.model:
            return measured
        kind = "Comparison" if self.seeds == 1 or self.has_several_models else "Ablation"
        return joined(f"{kind} of ", self.model, ": ", measured)

    def name_of(self, row: AblationRow) -> str:
        """Return a row's name, as a `Label` if the author wrote it."""
        return Label(row.variant) if row.variant in self.labels else row.variant

    def sections(self) -> list[Section]:
        """Return the table of variants, then that of a factorial design's effects."""
        hidden = set() if self.stopped else {"seeds"}
        comparisons = len(self.rows) - 1
        if self.seeds == 1:
            return [self._section(self.caption, "run", self.rows, comparisons, hidden | {"std"})]
        sections = [self._section(self.caption, "variant", self.rows, comparisons, hidden)]
        if self.effects:
            caption = joined("Main effects and interactions. ", self.caption)
            sections.append(self._section(caption, "effect", self.effects, len(self.effects), hidden | {"mean", "std"}))
        return sections

    def _section(
        self, caption: str, kind: str, rows: Sequence[AblationRow], comparisons: int, hidden: set[str]
    ) -> Section:
        cells = [{kind: self.name_of(row)} | row.cells(self.within, comparisons) for row in rows]
        header = [column for column in cells[0] if column not in hidden]
        return Section(caption, header, [[row[column] for column in header] for row in cells])

    @property
    def failures(self) -> list[str]:
        """A line for each variant that failed, with the reason."""
        return [f"{row.variant} failed: {row.error}" for row in self.rows if row.error]

    @property
    def notes(self) -> list[str]:
        """The lines under the table."""
        warnings = [f"Warning: {warning}" for warning in self.warnings]
        return [*self.failures, *warnings, *self._advice(), self._legend()]

    def _advice(self) -> list[str]:
        """Return what it would take to settle the open rows."""
        named_rows = [(row.variant, row) for row in self.rows]
        named_rows += [(f"The effect {row.variant}", row) for row in self.effects]
        lines = [f"{name} would take about {self._sample_size(row.needs)}." for name, row in named_rows if row.needs]
        limited = [name for name, row in named_rows if row.limited_by_documents]
        if self.seeds > 1 and limited:
            lines.append(
                f"The documents are the limit for {first_names(limited)}: more seeds will not help. "
                f"Try {self._more_documents()}."
            )
        if self.stopped in ("max_seeds", "time"):
            lines.append(f"Seeds were added until {self.stopped}= was reached. Raise it to go on from here.")
        if self.over_seeds:
            lines.append(self.over_seeds)
        return lines

    def _more_documents(self) -> str:
        if self.split == "test":
            return "a larger test set"
        if self.split == "dev":
            return "folds=3, which scores all of train, or a larger dev set"
        return "a larger corpus"

    def _sample_size(self, needs: dict[str, int]) -> str:
        documents = "these documents" if needs["documents"] == self.documents else f"{needs['documents']:,} documents"
        return documents if self.seeds == 1 else f"{needs['seeds']:,} seeds on {documents}"

    def _legend(self) -> str:
        if self.seeds == 1:
            parts = [
                "Higher and lower describe these trained models, not their methods: intervals cover documents only, "
                "and another seed may reverse the difference."
            ]
        else:
            parts = ["The verdict says what the change does to the score. Intervals cover seeds and documents."]
        if self.within:
            parts.append(f"Negligible means that the interval lies within {self.within:g} of zero.")
        if len(self.rows) > 2:
            parts.append("Intervals and p are corrected for all the comparisons of their table.")
        if self.stopped:
            parts.append("They are corrected for sequential testing, and each delta is paired on its own row's seeds.")
        return " ".join([*parts, "MDE: minimum detectable effect at 80% power."])

    @property
    def summary(self) -> str:
        """The verdicts in one line: the rows that differ from the baseline by name, and the others by their number."""
        counts = Counter(row.verdict.partition(" (")[0] for row in self.rows[1:])
        parts = []
        for verdict in (*OF_METHODS, *OF_SCORES):
            if counts.pop(verdict, 0):
                names = [f"{row.variant} ({row.delta:+.3f})" for row in self.rows if row.verdict == verdict]
                parts.append(f"{verdict}: {first_names(names)}")
        parts += [f"{count} {'open' if verdict == OPEN else verdict}" for verdict, count in counts.items()]
        line = f"{self.metric}: {'; '.join(parts)}"
        return " ".join(line.split())  # a variant's name may hold a line break

    def records(self) -> list[list[Any]]:
        """Return a header and the unrounded rows, for CSV."""
        header = ["variant", "kind", "metric", "corpus", "split", "mean", "std", "delta", "ci_low", "ci_high", "p"]
        header += ["verdict", "detectable", "within", "seeds_used", "needs_seeds", "needs_documents"]
        records: list[list[Any]] = [header]
        for kind, rows in (("variant", self.rows), ("effect", self.effects)):
            for row in rows:
                cells = [row.variant, kind, self.metric, self.corpus, self.split, row.mean, row.std, row.delta]
                cells += [*(row.ci or (None, None)), row.p, row.verdict, row.detectable, self.within, row.seeds_used]
                records.append([*cells, *(row.needs.values() if row.needs else (None, None))])
        return records
