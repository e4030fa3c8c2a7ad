"""Set the results of a paper's experiment beside its published scores."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import mean
from typing import Any

from cohlab.models.loading.registry import model_type
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.report import breakdown
from cohlab.platform.experiments.cells import Cell, TrainedCell
from cohlab.platform.experiments.experiment import Experiment
from cohlab.platform.experiments.published_paper import PaperCorpus, PublishedPaper, Size
from cohlab.platform.experiments.published_table import ComparedScore, ReproducedRow, ReproductionTable
from cohlab.platform.reports.length_plots import comparison_figures
from cohlab.platform.reports.paper import Paper

INTERVALS_NOTE = (
    "Intervals cover seeds and test documents; with one seed, the documents alone. The verdict says whether our score "
    "is higher or lower than the published figure, which is taken as exact. Negligible means that the interval of the "
    "difference lies within {within:g} of zero."
)
WEIGHTED_NOTE = (
    "Weighted scores give documents of 2, 3, ..., 10, and 11 or more sentences their shares in the paper's test set, "
    "and the difference is taken from them. They do not adjust for field or era."
)
UNWEIGHTED_NOTE = (
    "Scores are not weighted to the paper's document lengths: that needs test documents of each length from 2 to 10 "
    "sentences, and of 11 or more. So the difference also reflects the lengths."
)


def compared_with_published(
    experiment: Experiment, published: PublishedPaper, corpora: Sequence[PaperCorpus], size: Size
) -> ReproductionTable:
    """Return our scores beside the published ones. The rows of one corpus that have those are corrected together."""
    mismatches = {corpus.name: corpus.mismatch for corpus in corpora}
    weigh = {corpus: bool(published.by_length and mismatch) for corpus, mismatch in mismatches.items()}
    comparisons = Counter(cell.corpus_name for cell in experiment.cells if cell.corpus_name in cell.system.published)
    rows = [
        _row(experiment, published, cell, weigh[cell.corpus_name], max(1, comparisons[cell.corpus_name]))
        for cell in experiment.cells
    ]

    within = experiment.file.protocol.within
    remarks = [f"Warning: {warning}" for warning in experiment.warnings]
    remarks += filter(None, [size.note, *(corpus.remark for corpus in corpora)])
    if any(score.weighted is not None for row in rows for score in row.metrics.values()):
        remarks.append(WEIGHTED_NOTE)
    elif any(weigh.values()):
        remarks.append(UNWEIGHTED_NOTE)
    remarks.append(INTERVALS_NOTE.format(within=within))
    return ReproductionTable(experiment.file.title, rows, mismatches, remarks, within)


def with_published(paper: Paper, table: ReproductionTable, published: PublishedPaper) -> Paper:
    """Return the experiment's paper with this table too, and with the published paper's figures if it has any."""
    other_corpora = [corpus for corpus, mismatch in table.mismatches.items() if mismatch]
    main = replace(paper.main, title=table.caption, other_corpora=other_corpora)
    figures = {}
    if curves := {row.model: row.by_length for row in table.rows if row.by_length}:
        corpus = table.rows[0].data
        label = f"{corpus}, not the paper's corpus" if corpus in other_corpora else corpus
        figures = dict(comparison_figures(curves, published.by_length, label))
    return replace(paper, main=main, more_tables=[table], figures=figures)


def _row(experiment: Experiment, paper: PublishedPaper, cell: Cell, weigh: bool, comparisons: int) -> ReproducedRow:
    system, metrics = cell.system, experiment.file.metrics
    seeds = experiment.results_of(cell)
    scores = {}
    for metric in metrics:
        published = system.published.get(cell.corpus_name, {}).get(metric)
        if cell.error:
            scores[metric] = ComparedScore(published)
        else:
            within = experiment.file.protocol.within
            scores[metric] = ComparedScore.of(seeds, metric, published, weigh, within, comparisons)

    note = paper.notes.get(system.name, "")
    if substitutes := getattr(model_type(system.keys["model"]), "substitutes", ""):
        note = f"Substitutes {substitutes}. {note}".strip()
    keys = {"model": system.keys["model"], "metric": metrics[0]} | system.keys
    return ReproducedRow(
        model=system.name,
        label=paper.labels.get(system.name),
        data=cell.corpus_name,
        keys=shlex.join(f"{key}={text}" for key, text in keys.items()),
        seeds=cell.series.seeds if isinstance(cell, TrainedCell) else 0,
        metrics=scores,
        note=note,
        error=cell.error,
        by_length=_by_length(seeds, metrics) if paper.by_length else [],
    )


def _by_length(seeds: Sequence[Results], metrics: Sequence[str]) -> list[dict[str, Any]]:
    """Return the metrics at each document length, averaged over the seeds."""
    curve = []
    for same_length in zip(*(breakdown(results, "sentences") for results in seeds), strict=True):
        curve.append({name: mean(seed[name] for seed in same_length) for name in ("sentences", "documents", *metrics)})
    return curve
