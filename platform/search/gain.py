"""What a search was worth: its winner against the model's default, on test, once the choice has been made."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from cohlab.platform.evaluation.metrics import SCALES, Results
from cohlab.platform.stats.intervals import Estimate
from cohlab.platform.stats.power import sample_size_needed
from cohlab.platform.stats.verdicts import NEGLIGIBLE, judge_one


@dataclass(frozen=True)
class Gain:
    delta: float  # the winner minus the default
    ci: list[float]
    p: float
    verdict: str
    documents: int
    within: float  # the margin of `negligible`
    seeds: int = 0  # none if the winner is the default
    winner: float | None = None  # the means over those seeds
    default: float | None = None
    needs: dict[str, int] | None = None  # the `seeds` and `documents` that would settle an open verdict


def gain(winner: Sequence[Results], default: Sequence[Results], metric: str, within: float) -> Gain:
    """Compare the two on the same seeds. If the winner is the default, pass one list twice: the gain is exactly 0."""
    documents = len(winner[0])
    if winner is default:
        return Gain(0.0, [0.0, 0.0], 1.0, NEGLIGIBLE, documents, within)
    differences = np.subtract(*([results.ratio(metric)[0] for results in side] for side in (winner, default)))
    _, denominators = winner[0].ratio(metric)
    difference = Estimate.of(differences, denominators, SCALES[metric].of_contrast([1, -1]), winner[0].groups())
    finding = judge_one(difference, within)
    return Gain(
        delta=difference.value,
        ci=finding.interval,
        p=finding.p,
        verdict=finding.verdict,
        documents=documents,
        within=within,
        seeds=difference.seeds,
        winner=fmean(results.value(metric) for results in winner),
        default=fmean(results.value(metric) for results in default),
        needs=sample_size_needed(finding),
    )
