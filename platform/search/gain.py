"""The gain of a search: its winner's test score minus that of the model's default, over fresh seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.report import paired_difference
from cohlab.platform.stats.power import sample_size_needed
from cohlab.platform.stats.verdicts import NEGLIGIBLE, judge_one


@dataclass(frozen=True)
class Gain:
    """The winner minus the default, with its 95% confidence interval and verdict. The fields are JSON keys."""

    delta: float
    ci: list[float]
    p: float
    verdict: str
    documents: int
    within: float  # a gain that is surely smaller than this is negligible
    seeds: int = 0  # 0 if the winner is the default
    winner: float | None = None  # the mean score over those seeds
    default: float | None = None
    needs: dict[str, int] | None = None  # the `seeds` and `documents` that would settle a verdict of "cannot tell"


@dataclass(frozen=True)
class Comparison:
    """What the fresh seeds showed. If a training failed, there is a `warning` in place of what it was needed for."""

    test_mean: dict[str, Any] | None  # the winner's test scores, as `evaluation.report.over_seeds` returns them
    gain: Gain | None = None
    warning: str | None = None


def measure_gain(winner: Sequence[Results], default: Sequence[Results] | None, metric: str, within: float) -> Gain:
    """Compare the two sides' results on the same seeds. `default` is None if it won, and the gain is then exactly 0."""
    documents = len(winner[0])
    if default is None:
        return Gain(delta=0.0, ci=[0.0, 0.0], p=1.0, verdict=NEGLIGIBLE, documents=documents, within=within)
    difference = paired_difference(winner, default, metric)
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
