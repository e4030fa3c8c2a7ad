"""Turn the systems' results on one corpus into columns of the main table, each tested against the baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev

from cohlab.platform.evaluation.metrics import OF_LENGTH_ALONE, Results
from cohlab.platform.evaluation.report import estimate, paired_difference
from cohlab.platform.reports import main_table
from cohlab.platform.reports.main_table import LENGTH_ALONE
from cohlab.platform.stats.verdicts import judge_one

NOT_COMPARED = "not compared: the baseline has no score"


@dataclass(frozen=True)
class SystemResults:
    """One system's results on a corpus's test documents, which are the same for all the systems."""

    name: str
    seeds: Sequence[Results]  # none if it failed
    error: str | None = None
    is_one_model: bool = False  # another tool's predictions, whose spread over seeds is unknown
    run: str | None = None
    published: Mapping[str, float] = field(default_factory=dict)

    def has(self, metric: str) -> bool:
        """Return whether the system has a place in this metric's column. One that failed keeps its place."""
        return not self.seeds or metric in self.seeds[0].available


def column(
    systems: Sequence[SystemResults], baseline_name: str, corpus: str, metric: str, within: float
) -> list[main_table.Cell]:
    """Return a cell for each system that has this metric. The column's comparisons are corrected together."""
    systems = [system for system in systems if system.has(metric)]
    baseline = next((system for system in systems if system.name == baseline_name and system.seeds), None)
    comparisons = sum(system.name != baseline_name for system in systems)
    cells = []
    for system in systems:
        cell = _scores(system, corpus, metric)
        if not system.seeds:
            cell = replace(cell, verdict="failed", error=system.error)
        elif system is baseline:
            cell = replace(cell, delta=0.0, ci=[0.0, 0.0], p=1.0, verdict="baseline")
        elif baseline is None:
            cell = replace(cell, verdict=NOT_COMPARED)
        else:
            of_methods = not (system.is_one_model or baseline.is_one_model)
            difference = paired_difference(system.seeds, baseline.seeds, metric)
            finding = judge_one(difference, within, comparisons, of_methods)
            cell = replace(cell, delta=difference.value, ci=finding.interval, p=finding.p, verdict=finding.verdict)
        cells.append(cell)
    return cells


def length_alone(systems: Sequence[SystemResults], corpus: str, metric: str) -> list[main_table.Cell]:
    """Return the cell of the number of words as a score, if the metric is one of agreement with people."""
    results = [system.seeds[0] for system in systems if system.seeds]
    if metric not in OF_LENGTH_ALONE or not results:
        return []
    of_length = estimate(results[:1], OF_LENGTH_ALONE[metric])
    return [main_table.Cell(LENGTH_ALONE, corpus, metric, mean=of_length.value, mean_ci=of_length.interval())]


def _scores(system: SystemResults, corpus: str, metric: str) -> main_table.Cell:
    by_seed = [results.value(metric) for results in system.seeds]
    return main_table.Cell(
        system.name,
        corpus,
        metric,
        mean=fmean(by_seed) if by_seed else None,
        std=stdev(by_seed) if len(by_seed) > 1 else None,
        seeds=by_seed,
        run=system.run,
        mean_ci=estimate(system.seeds, metric).interval() if by_seed else None,
        published=system.published.get(metric),
    )
