"""The `experiment` command."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from cohlab.platform.config.experiment_settings import ExperimentSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.config.training_settings import WatchedSettings
from cohlab.platform.experiments.experiment import Experiment
from cohlab.platform.experiments.experiment_file import ExperimentFile
from cohlab.platform.experiments.output_folder import OutputFolder
from cohlab.platform.experiments.publication import checked_folder, paper_of, publish
from cohlab.platform.reports.paper import Paper
from cohlab.platform.reports.results import TableResult
from cohlab.platform.reports.tables import Block
from cohlab.platform.runtime.plan import DryRunResult
from cohlab.platform.runtime.runtime import Runtime


@dataclass(frozen=True, kw_only=True, repr=False)
class ExperimentResult(TableResult):
    """What `experiment` returns. Its frame has a row for each system, corpus and metric."""

    run: str
    path: str | None  # the folder that was written
    trainings: int
    cells: list[dict[str, Any]]  # each one's `run` holds the model of its first seed
    ablations: list[dict[str, Any]]  # one for each corpus, with `rows` as in `ablate`
    warnings: list[str]

    @classmethod
    def of(
        cls, experiment: Experiment, paper: Paper, folder: OutputFolder | None, warnings: list[str], **more: Any
    ) -> Self:
        """Return the result that shows the paper's tables. `more` holds the fields that a subclass adds or replaces."""
        cells = [asdict(cell) for cell in paper.main.cells]
        fields: dict[str, Any] = {"table": paper.main, "records": cells} | more
        blocks: list[Block] = []
        for table in (fields["table"], *paper.ablations):
            blocks += [*table.sections(), *table.notes, ""]
        if folder:
            blocks.append(f"Written to {folder.path}")
        blocks.append(f"Open the report: cohlab ui run={experiment.run.id}")
        return cls(
            run=experiment.run.id,
            path=str(folder.path) if folder else None,
            trainings=experiment.trainings,
            cells=cells,
            ablations=[asdict(table) for table in paper.ablations],
            warnings=[*experiment.warnings, *warnings],
            blocks=blocks,
            **fields,
        )


def experiment(request: Request[ExperimentSettings]) -> ExperimentResult | DryRunResult:
    """Tune every system on every corpus with the same budget, test the winners, and write the paper's tables."""
    settings = request.settings
    file = ExperimentFile.read(str(settings.file))
    folder = checked_folder(settings.out or f"{file.name}-results")

    resource_keys = WatchedSettings(
        workers=file.protocol.workers, cpus=settings.cpus, gpus=settings.gpus, trial_timeout=settings.trial_timeout
    )
    with Runtime.open(Request(resource_keys, progress=request.progress)) as runtime:
        experiment = Experiment(file, runtime)  # the corpora, and a cell for each system on each
        if settings.dry_run:
            return experiment.dry_run()

        experiment.tune()
        experiment.test()
        paper = paper_of(experiment)
        warnings = publish(experiment, paper, folder)
    return ExperimentResult.of(experiment, paper, folder, warnings)
