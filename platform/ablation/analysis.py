"""From per-document results to the rows of an ablation's table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.ablation.design import Contrast, Design
from cohlab.platform.evaluation.comparison import ALPHA, Difference, holm
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.reports.ablation_table import AblationRow, AblationTable, LengthGroup

LENGTH_EDGES = (2, 4, 6, 8, 11, 16, 10_000)
FEWEST_IN_A_GROUP = 5  # documents


@dataclass(frozen=True)
class VariantResults:
    """Of one variant: each seed's results, or why that seed has none."""

    seeds: Sequence[Results | str]

    @property
    def errors(self) -> list[str]:
        return [each for each in self.seeds if isinstance(each, str)]

    @property
    def results(self) -> list[Results]:
        return [each for each in self.seeds if isinstance(each, Results)]


def analyse(design: Design, scores: Sequence[VariantResults], metric: str, split: str, corpus: str) -> AblationTable:
    """A variant with a failed run gets no figure: a mean over its other seeds would flatter it."""
    tables = {
        at: np.array([each.ratio(metric)[0] for each in own.results]) for at, own in enumerate(scores) if not own.errors
    }
    example = next((each for own in scores for each in own.results), None)
    denominators = example.ratio(metric)[1] if example else np.zeros(0)
    sizes = example.column("sentences") if example else np.zeros(0)

    against_baseline = [Contrast(each.name, {at: 1, 0: -1}) for at, each in enumerate(design.variants) if at]
    own = AblationRow(design.variants[0].name, "baseline", delta=0.0, ci=[0.0, 0.0], p=1.0)
    rows = []
    for at, row in enumerate([own, *_tested(against_baseline, tables, denominators)]):
        if errors := scores[at].errors:
            rows.append(
                AblationRow(row.variant, f"failed ({len(errors)} of {len(scores[at].seeds)} runs)", error=errors[0])
            )
        else:
            by_seed = tables[at].sum(axis=1) / denominators.sum()
            rows.append(
                replace(row, mean=float(by_seed.mean()), std=float(by_seed.std(ddof=1)), seeds=by_seed.tolist())
            )

    groups = []
    for low, high in pairwise(LENGTH_EDGES):
        if (chosen := (sizes >= low) & (sizes < high)).sum() >= FEWEST_IN_A_GROUP:
            part = {at: table[:, chosen] for at, table in tables.items()}
            label = f"{low}+" if high == LENGTH_EDGES[-1] else f"{low}-{high - 1}"
            groups.append(LengthGroup(label, int(chosen.sum()), _tested(against_baseline, part, denominators[chosen])))
    effects = _tested(design.effects, tables, denominators)
    return AblationTable(metric, split, corpus, len(scores[0].seeds), len(sizes), rows, effects, groups)


def _tested(
    contrasts: Sequence[Contrast], tables: dict[int, NDArray[np.float64]], denominators: NDArray[np.float64]
) -> list[AblationRow]:
    """One family for Holm's correction. Those that need a failed variant still count in it."""
    differences = [
        Difference.of(np.sum([weight * tables[at] for at, weight in each.weights.items()], axis=0), denominators)
        if each.weights.keys() <= tables.keys()
        else None
        for each in contrasts
    ]
    rows = []
    for contrast, found, p in zip(
        contrasts, differences, holm([each.p if each else 1.0 for each in differences]), strict=True
    ):
        if found is None:
            rows.append(AblationRow(contrast.name, "not compared: a run failed"))
            continue
        verdict = "cannot tell" if p >= ALPHA else "helps" if found.delta > 0 else "hurts"
        detectable = found.detectable(len(contrasts))
        rows.append(
            AblationRow(contrast.name, verdict, delta=found.delta, ci=found.interval, p=p, detectable=detectable)
        )
    return rows
