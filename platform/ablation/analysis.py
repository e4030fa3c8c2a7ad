"""From per-document results to the rows of an ablation's table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from cohlab.platform.ablation.design import Contrast, Factor
from cohlab.platform.ablation.rounds import Family, ScoreTables
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.reports.ablation_table import AblationRow, AblationTable, Curve, LengthGroup, Point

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
    """A variant with a failed run is left out: a mean over its other seeds would flatter it."""
    whole = {at: each.results for at, each in enumerate(variants) if not each.errors}
    numerators = {at: np.array([each.ratio(metric)[0] for each in own]) for at, own in whole.items()}
    return ScoreTables(numerators, next((own[0].ratio(metric)[1] for own in whole.values()), np.zeros(0)))


def analyse(
    variants: Sequence[VariantResults], rows: Family, effects: Family, metric: str, split: str, corpus: str
) -> AblationTable:
    """`rows` compares each variant with the first."""
    scores = score_tables(variants, metric)
    sizes = next((own.results[0].column("sentences") for own in variants if not own.errors), np.zeros(0))
    baseline = AblationRow(variants[0].name, "baseline", delta=0.0, ci=[0.0, 0.0], p=1.0)
    counts = [len(variants[0].seeds), *rows.seeds]
    found = []
    for at, row in enumerate([baseline, *_tested(rows, scores)]):
        if errors := variants[at].errors:
            verdict = f"failed ({len(errors)} of {len(variants[at].seeds)} runs)"
            found.append(AblationRow(row.variant, verdict, error=errors[0]))
            continue
        by_seed = scores.numerators[at][: counts[at]].sum(axis=1) / scores.denominators.sum()
        std = float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None
        found.append(replace(row, mean=float(by_seed.mean()), std=std, seeds=by_seed.tolist(), seeds_used=counts[at]))

    groups = []
    for low, high in pairwise(LENGTH_EDGES):
        if (chosen := (sizes >= low) & (sizes < high)).sum() >= FEWEST_IN_A_GROUP:
            label = f"{low}+" if high == LENGTH_EDGES[-1] else f"{low}-{high - 1}"
            groups.append(LengthGroup(label, int(chosen.sum()), _tested(rows, scores.where(chosen))))
    return AblationTable(
        metric, split, corpus, counts[0], len(sizes), found, _tested(effects, scores), groups, rows.within
    )


def _tested(family: Family, scores: ScoreTables) -> list[AblationRow]:
    return [
        AblationRow(
            contrast.name,
            each.verdict,
            delta=each.difference.delta,
            ci=each.difference.interval,
            p=each.p,
            detectable=each.difference.detectable(len(family.contrasts)),
            needs=each.needs,
            seeds_used=each.difference.seeds,
            limited_by_documents=each.limited_by_documents,
        )
        if each
        else AblationRow(contrast.name, "not compared: a run failed")
        for contrast, each in zip(family.contrasts, family.judged(scores), strict=True)
    ]


def curves(factors: Sequence[Factor], scores: ScoreTables, sequential: bool) -> list[Curve]:
    """The score at each level of each numeric factor, with its own interval over seeds and documents."""
    found = []
    for factor in factors:
        points = [
            Point(level, score.delta, score.interval, baseline=at == 0)
            for at, level in sorted(factor.levels.items(), key=lambda each: each[1])
            if (score := scores.difference(Contrast("", {at: 1}), len(scores.numerators.get(at, ())), sequential))
        ]
        if len(points) > 1:
            found.append(Curve(factor.name, points))
    return found
