"""Gather a finished experiment into a paper's tables, and write those to its folder and its MLflow run."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cohlab.platform.corpus.records import SPLITS
from cohlab.platform.execution.hardware import hardware
from cohlab.platform.experiments import locked_file
from cohlab.platform.experiments.cells import TrainedCell
from cohlab.platform.experiments.experiment import Experiment
from cohlab.platform.experiments.output_folder import OutputFolder
from cohlab.platform.reports.appendix import Appendix, CorpusSize, Tuning
from cohlab.platform.reports.main_table import MainTable
from cohlab.platform.reports.notices import warn
from cohlab.platform.reports.paper import Paper
from cohlab.platform.search.appendix_facts import (
    corpus_size,
    search_jobs,
    training_hours,
    tuning_of_study,
    tuning_without_search,
    versions_of,
)
from cohlab.platform.tracking.table_report import log_report
from cohlab.platform.training.job import Job

FILE_PATTERNS = (
    "report.html",
    "paper.tex",
    "table.tex",
    "table.md",
    "table.csv",
    "appendix.tex",
    "appendix.md",
    locked_file.NAME,
    *Paper.OPTIONAL_FILES,
)


def checked_folder(out: str) -> OutputFolder:
    """Return the folder of `out=`. Raise a `UserError` if the experiment's files could not be written to it."""
    folder = OutputFolder(out)
    folder.check(FILE_PATTERNS)
    return folder


def paper_of(experiment: Experiment) -> Paper:
    """Return the main table, the ablations and the appendix."""
    cells = [cell for cell in experiment.trained_cells if not cell.error]
    appendix = Appendix(
        corpora=[_corpus_size(experiment, name) for name in experiment.corpora],
        tunings=[_tuning(cell) for cell in cells],
        hardware=hardware(),
        versions=versions_of([job for cell in cells for job in cell.series.tested_jobs]),
        total_hours=training_hours(_all_jobs(experiment)),
    )
    return Paper(experiment.file.title, experiment.main_table(), appendix, experiment.ablation_tables())


def _corpus_size(experiment: Experiment, name: str) -> CorpusSize:
    corpus = experiment.corpora[name]
    if experiment.file.corpora[name].models_of:  # its other splits are those of that corpus
        return CorpusSize(name, dict.fromkeys(SPLITS, 0) | {"test": corpus.manifest["documents"]["test"]})
    return corpus_size(corpus, name)


def _all_jobs(experiment: Experiment) -> list[Job]:
    """Return the jobs of every search, cell and ablation."""
    all_series = [cell.series for cell in experiment.trained_cells]
    all_series += [series for ablation in experiment.ablations for series in ablation.series]
    jobs = [job for series in all_series for job in (*series.fold_jobs, *series.tested_jobs)]
    for cell in experiment.trained_cells:
        if cell.study:
            jobs += search_jobs(cell.study)
    return jobs


def _tuning(cell: TrainedCell) -> Tuning:
    series = cell.series
    jobs = [*series.tested_jobs, *series.fold_jobs]
    if cell.study:
        tuning = tuning_of_study(cell.study, jobs, series.seeds)
    else:
        tuning = tuning_without_search(series.tested_jobs[0], jobs, series.seeds)
    return replace(tuning, system=cell.system.name, corpus=cell.corpus_name)


def publish(experiment: Experiment, paper: Paper, folder: OutputFolder | None) -> list[str]:
    """Write the paper's files and the locked file to the folder and to MLflow, end the run, and return any warnings."""
    jobs: dict[str, list[Job]] = defaultdict(list)
    for cell in experiment.trained_cells:
        jobs[cell.system.name] += [cell.series.job, *([cell.search.template] if cell.search else [])]
    place = folder.path if folder else Path.cwd()
    files = paper.files() | locked_file.locked_files(experiment.file, experiment.corpora, jobs, place)
    warnings = list(paper.warnings)
    if folder:
        warnings += folder.write(files)

    run = experiment.run
    conclusion = paper.main.conclusion
    log_report(run, files, paper.main, lead=conclusion)
    run.log_metrics(_mlflow_metrics(paper.main))
    run.set_tags({"result": " ".join(conclusion.split())})
    run.end("complete")
    return warn(warnings)


def _mlflow_metrics(table: MainTable) -> dict[str, float]:
    """Return each cell's mean, under a key that MLflow accepts."""
    corpus_keys = _plain_keys([cell.corpus for cell in table.cells])
    system_keys = _plain_keys([cell.system for cell in table.cells])
    return {
        f"{corpus_keys[cell.corpus]}/{system_keys[cell.system]}/test_{cell.metric}": cell.mean
        for cell in table.cells
        if cell.mean is not None
    }


def _plain_keys(names: list[str]) -> Mapping[str, str]:
    keys: dict[str, str] = {}
    for name in dict.fromkeys(names):
        key = "_".join(re.findall(r"[A-Za-z0-9]+", name))[:80]
        keys[name] = f"{key}_{len(keys) + 1}" if not key or key in keys.values() else key
    return keys
