"""From per-document results to the rows of an ablation's table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.ablation.design import Contrast, Factor
from cohlab.platform.ablation.rounds import Family, ScoreTables
from cohlab.platform.evaluation.metrics import SCALES, Results
from cohlab.platform.reports.ablation_table import AblationRow, AblationTable, Curve, LengthGroup, Point
from cohlab.platform.stats.power import is_limited_by_documents, minimum_detectable_effect, sample_size_needed
from cohlab.platform.stats.verdicts import Finding, judge

LENGTH_EDGES = (2, 4, 6, 8, 11, 16, 10_000)
FEWEST_IN_A_GROUP = 5  # documents


@dataclass(frozen=True)
class VariantResults:
    """Of one variant: each seed's results, or why that seed has none."""

    name: str
    seeds: Sequence[Results | str]

    @property
    def errors(self) -> list[str]:
        return [each for each in self.seeds if isinstance(each, str)]

    @property
    def results(self) -> list[Results]:
        return [each for each in self.seeds if isinstance(each, Results)]


def score_tables(variants: Sequence[VariantResults], metric: str) -> ScoreTables:
    """Gather the metric's parts. A variant with a failed run is left out: its other seeds' mean would flatter it."""
    complete = {index: variant.results for index, variant in enumerate(variants) if not variant.errors}
    if not complete:
        return ScoreTables({}, np.zeros(0), SCALES[metric], np.zeros(0, np.int64))
    numerators = {index: np.array([run.ratio(metric)[0] for run in runs]) for index, runs in complete.items()}
    any_run = next(iter(complete.values()))[0]
    return ScoreTables(numerators, any_run.ratio(metric)[1], SCALES[metric], any_run.groups())


def analyse(
    variants: Sequence[VariantResults], rows: Family, effects: Family, metric: str, split: str, corpus: str
) -> AblationTable:
    """Make the table. `rows` compares each variant with the first."""
    scores = score_tables(variants, metric)
    sizes = next((variant.results[0].column("sentences") for variant in variants if not variant.errors), np.zeros(0))
    baseline = AblationRow(variants[0].name, "baseline", delta=0.0, ci=[0.0, 0.0], p=1.0)
    counts = [len(variants[0].seeds), *rows.seeds]
    variant_rows = []
    for index, row in enumerate([baseline, *_rows(rows, rows.judged(scores))]):
        if errors := variants[index].errors:
            verdict = f"failed ({len(errors)} of {len(variants[index].seeds)} runs)"
            variant_rows.append(AblationRow(row.variant, verdict, error=errors[0]))
        else:
            variant_rows.append(_with_scores(row, scores, index, counts[index]))
    effect_rows, by_length = _rows(effects, effects.judged(scores)), _by_length(rows, scores, sizes)
    return AblationTable(
        metric, split, corpus, counts[0], len(sizes), variant_rows, effect_rows, by_length, rows.within
    )


def _with_scores(row: AblationRow, scores: ScoreTables, variant: int, seeds: int) -> AblationRow:
    table = scores.numerators[variant][:seeds]
    by_seed = table.sum(axis=1) / scores.denominators.sum()
    return replace(
        row,
        mean=float(by_seed.mean()),
        std=float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None,
        seeds=by_seed.tolist(),
        seeds_used=seeds,
        identical=variant > 0 and 0 in scores.numerators and np.array_equal(table, scores.numerators[0][:seeds]),
    )


def _by_length(family: Family, scores: ScoreTables, sizes: NDArray[np.int64]) -> list[LengthGroup]:
    """Compare the variants within each range of lengths. All these comparisons are corrected together."""
    ranges = {}
    for low, high in pairwise(LENGTH_EDGES):
        if (chosen := (sizes >= low) & (sizes < high)).sum() >= FEWEST_IN_A_GROUP:
            ranges[f"{low}+" if high == LENGTH_EDGES[-1] else f"{low}-{high - 1}"] = chosen
    differences = [difference for chosen in ranges.values() for difference in family.differences(scores.where(chosen))]
    findings, count = judge(differences, family.within), len(family.contrasts)
    return [
        LengthGroup(label, int(chosen.sum()), _rows(family, findings[place * count : (place + 1) * count]))
        for place, (label, chosen) in enumerate(ranges.items())
    ]


def _rows(family: Family, findings: Sequence[Finding | None]) -> list[AblationRow]:
    return [_row(contrast.name, finding) for contrast, finding in zip(family.contrasts, findings, strict=True)]


def _row(name: str, finding: Finding | None) -> AblationRow:
    if finding is None:
        return AblationRow(name, "not compared: a run failed")
    return AblationRow(
        name,
        finding.verdict,
        delta=finding.difference.value,
        ci=finding.interval,
        p=finding.p,
        detectable=minimum_detectable_effect(finding.difference, finding.alpha),
        needs=sample_size_needed(finding),
        seeds_used=finding.difference.seeds,
        limited_by_documents=is_limited_by_documents(finding),
    )


def curves(factors: Sequence[Factor], scores: ScoreTables, sequential: bool) -> list[Curve]:
    """Return the score at each level of each numeric factor, with its own interval over seeds and documents."""
    factor_curves = []
    for factor in factors:
        points = []
        for variant, level in sorted(factor.levels.items(), key=lambda item: item[1]):
            seeds = len(scores.numerators.get(variant, ()))
            if score := scores.estimate(Contrast("", {variant: 1}), seeds, sequential):
                points.append(Point(level, score.value, score.interval(), baseline=variant == 0))
        if len(points) > 1:
            factor_curves.append(Curve(factor.name, points))
    return factor_curves
