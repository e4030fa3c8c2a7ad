"""An ablation's findings, and how its cells read in every format."""

from dataclasses import dataclass
from typing import Any

from cohlab.platform.reports.tables import Section

HEADER = ("variant", "mean", "std", "delta", "95% interval", "p (Holm)", "verdict", "detectable")
EFFECT_COLUMNS = (0, 3, 4, 5, 6, 7)
LEGEND = (
    "The verdict says what the change does to the score. Intervals cover seeds and documents, and are for one "
    "comparison; p and the verdict are corrected for all of them. Detectable is the smallest effect that this "
    "many seeds and documents would show four times in five."
)


@dataclass(frozen=True)
class AblationRow:
    variant: str
    verdict: str
    mean: float | None = None
    std: float | None = None  # over seeds
    delta: float | None = None  # variant minus baseline
    ci: list[float] | None = None
    p: float | None = None
    detectable: float | None = None
    seeds: list[float] | None = None  # each seed's score
    error: str | None = None

    def cells(self) -> list[str]:
        def shown(value: float | None, spec: str) -> str:
            return "" if value is None else format(value, spec)

        difference = [
            shown(self.delta, "+z.3f"),
            f"[{self.ci[0]:+.3f}, {self.ci[1]:+.3f}]" if self.ci else "",
            "<0.001" if self.p is not None and self.p < 0.001 else shown(self.p, ".3f"),
        ]
        if self.verdict == "baseline":
            difference = ["", "", ""]
        return [
            self.variant,
            shown(self.mean, ".3f"),
            shown(self.std, ".3f"),
            *difference,
            self.verdict,
            shown(self.detectable, ".3f"),
        ]


@dataclass(frozen=True)
class LengthGroup:
    sentences: str
    documents: int
    rows: list[AblationRow]  # without the baseline's


@dataclass(frozen=True)
class AblationTable:
    metric: str
    split: str
    corpus: str
    seeds: int
    documents: int
    rows: list[AblationRow]  # the baseline first
    effects: list[AblationRow]  # of a factorial design
    by_length: list[LengthGroup]

    @property
    def caption(self) -> str:
        return f"{self.metric} on {self.corpus}, {self.split} ({self.documents:,} documents, {self.seeds} seeds)"

    def sections(self) -> list[Section]:
        found = [Section(self.caption, HEADER, [each.cells() for each in self.rows])]
        if self.effects:
            header = ["effect", *(HEADER[at] for at in EFFECT_COLUMNS[1:])]
            cells = [[each.cells()[at] for at in EFFECT_COLUMNS] for each in self.effects]
            found.append(Section(f"Main effects and interactions: {self.caption}", header, cells))
        return found

    @property
    def failures(self) -> list[str]:
        return [f"{each.variant} failed: {each.error}" for each in self.rows if each.error]

    @property
    def notes(self) -> list[str]:
        return [*self.failures, LEGEND]

    def records(self) -> list[list[Any]]:
        """Unrounded, under a header."""
        header = ["variant", "kind", "metric", "corpus", "split", "mean", "std", "delta", "ci_low", "ci_high", "p"]
        records: list[list[Any]] = [[*header, "verdict", "detectable"]]
        for kind, rows in (("variant", self.rows), ("effect", self.effects)):
            for row in rows:
                cells = [row.variant, kind, self.metric, self.corpus, self.split, row.mean, row.std, row.delta]
                records.append([*cells, *(row.ci or (None, None)), row.p, row.verdict, row.detectable])
        return records
