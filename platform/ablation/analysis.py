"""Turn per-document results into the rows of an ablation's table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.ablation.design import Contrast, NumericFactor
from cohlab.platform.ablation.rounds import Family, ScoreTables
from cohlab.platform.evaluation.agreement import agreement_warnings
from cohlab.platform.evaluation.metrics import OF_LENGTH_ALONE, SCALES, Results
from cohlab.platform.evaluation.report import estimate
from cohlab.platform.reports.ablation_table import AblationRow, AblationTable, Curve, LengthGroup, Point
from cohlab.platform.stats.power import is_limited_by_documents, minimum_detectable_effect, sample_size_needed
from cohlab.platform.stats.verdicts import Finding, judge

LENGTH_EDGES = (2, 4, 6, 8, 11, 16, 10_000)
FEWEST_IN_A_GROUP = 5  # documents


@dataclass(frozen=True)
class VariantResults:
    """One variant's results on each seed, or the reason why that seed has none."""

    name: str
    seeds: Sequence[Results | str]

    @property
    def errors(self) -> list[str]:
        """The reasons of the seeds that failed."""
        return [seed for seed in self.seeds if isinstance(seed, str)]

    @property
    def results(self) -> list[Results]:
        """The results of the seeds that finished."""
        return [seed for seed in self.seeds if isinstance(seed, Results)]


def score_tables(variants: Sequence[VariantResults], metric: str) -> ScoreTables:
    """Gather one metric's scores. A variant with a failed seed is left out: the others' mean would flatter it."""
    complete = {index: variant.results for index, variant in enumerate(variants) if not variant.errors}
    if not complete:
        return ScoreTables({}, np.zeros(0), SCALES[metric], np.zeros(0, np.int64))
    numerators = {index: np.array([seed.ratio(metric)[0] for seed in seeds]) for index, seeds in complete.items()}
    any_seed = next(iter(complete.values()))[0]
    return ScoreTables(numerators, any_seed.ratio(metric)[1], SCALES[metric], any_seed.groups())


def analyse(
    variants: Sequence[VariantResults], rows: Family, effects: Family, metric: str, split: str, corpus: str
) -> AblationTable:
    """Return the table. `rows` compares each variant with the first, and `effects` are those of a factorial design."""
    scores = score_tables(variants, metric)
    complete = [variant for variant in variants if not variant.errors]
    sizes = complete[0].results[0].column("sentences") if complete else np.zeros(0, np.int64)
    baseline = AblationRow(variants[0].name, "baseline", delta=0.0, ci=[0.0, 0.0], p=1.0)
    seed_counts = [len(variants[0].seeds), *rows.seeds]
    variant_rows = []
    for index, row in enumerate([baseline, *_rows(rows, rows.judged(scores))]):
        variant = variants[index]
        if variant.errors:
            verdict = f"failed ({len(variant.errors)} of {len(variant.seeds)} seeds)"
            variant_rows.append(AblationRow(row.variant, verdict, error=variant.errors[0]))
        else:
            variant_rows.append(_with_scores(row, scores, index, seed_counts[index]))
    return AblationTable(
        metric=metric,
        split=split,
        corpus=corpus,
        seeds=seed_counts[0],
        documents=len(sizes),
        rows=variant_rows,
        effects=_rows(effects, effects.judged(scores)),
        by_length=[] if metric in OF_LENGTH_ALONE else _by_length(rows, scores, sizes),
        length=_length_alone(complete[0].results[0], metric) if complete else None,
        within=rows.within,
    )


def score_warnings(variants: Sequence[VariantResults]) -> list[str]:
    """Return what to keep in mind about each variant's scores of judged texts, by its first seed."""
    first_seeds = [(variant.name, results) for variant in variants for results in variant.results[:1]]
    return list(dict.fromkeys(note for name, results in first_seeds for note in agreement_warnings(results, name)))


def _length_alone(results: Results, metric: str) -> dict[str, Any] | None:
    """Return what the number of words gets as a score, if the metric is one of agreement with people."""
    if metric not in OF_LENGTH_ALONE:
        return None
    of_length = estimate([results], OF_LENGTH_ALONE[metric])
    return {metric: of_length.value, "ci": of_length.interval()}


def _with_scores(row: AblationRow, scores: ScoreTables, variant: int, seeds: int) -> AblationRow:
    """Add the variant's own mean and standard deviation, over its first `seeds`, to its row."""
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
        chosen = (sizes >= low) & (sizes < high)
        if chosen.sum() >= FEWEST_IN_A_GROUP:
            ranges[f"{low}+" if high == LENGTH_EDGES[-1] else f"{low}-{high - 1}"] = chosen
    differences = [difference for chosen in ranges.values() for difference in family.differences(scores.where(chosen))]
    findings = judge(differences, family.within)
    count = len(family.contrasts)
    return [
        LengthGroup(label, int(chosen.sum()), _rows(family, findings[place * count : (place + 1) * count]))
        for place, (label, chosen) in enumerate(ranges.items())
    ]


def _rows(family: Family, findings: Sequence[Finding | None]) -> list[AblationRow]:
    return [_row(contrast.name, finding) for contrast, finding in zip(family.contrasts, findings, strict=True)]


def _row(name: str, finding: Finding | None) -> AblationRow:
    if finding is None:
        return AblationRow(name, "not compared: a training failed")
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


def curves(factors: Sequence[NumericFactor], scores: ScoreTables, sequential: bool) -> list[Curve]:
    """Return the score at each level of each numeric factor, with its own interval over seeds and documents."""
    factor_curves = []
    for factor in factors:
        points = []
        for variant, level in sorted(factor.levels.items(), key=lambda item: item[1]):
            seeds = len(scores.numerators.get(variant, ()))
            score = scores.estimate(Contrast("", {variant: 1}), seeds, sequential)
            if score:
                points.append(Point(level, score.value, score.interval(), baseline=variant == 0))
        if len(points) > 1:
            factor_curves.append(Curve(factor.name, points))
    return factor_curves
