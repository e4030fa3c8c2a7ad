"""The `reproduce` command."""

from dataclasses import dataclass
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.commands.experiment import ExperimentResult
from cohlab.platform.config.reproduction_settings import ReproductionSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.config.training_settings import TrainSettings
from cohlab.platform.experiments.experiment import Experiment
from cohlab.platform.experiments.experiment_file import ExperimentFile
from cohlab.platform.experiments.publication import checked_folder, paper_of, publish
from cohlab.platform.experiments.published_comparison import compared_with_published, with_published
from cohlab.platform.experiments.published_paper import PublishedPaper
from cohlab.platform.runtime.plan import DryRunResult
from cohlab.platform.runtime.runtime import Runtime


@dataclass(frozen=True, kw_only=True, repr=False)
class ReproduceResult(ExperimentResult):
    """What `reproduce` returns. Its frame has a row for each row of the paper on each corpus."""

    rows: list[dict[str, Any]]
    notes: list[str]


def reproduce(request: Request[ReproductionSettings]) -> ReproduceResult | DryRunResult:
    """Run a paper's bundled experiment, and show the published scores beside ours."""
    settings = request.settings
    published = PublishedPaper.named(settings.paper)
    published.chosen(settings.rows)  # a mistake shows before a corpus is prepared
    if settings.stripped and not published.giveaways:
        raise UserError(f"stripped=true is for paper=dcm; paper={settings.paper} lists no sentences to remove.")
    sources = [request.data["source"]] if request.data.get("source") else list(published.test_documents)
    folder = checked_folder(settings.out) if settings.out else None

    resource_keys = TrainSettings(workers=settings.workers, cpus=settings.cpus, gpus=settings.gpus)
    with Runtime.open(Request(resource_keys, data=request.data, progress=request.progress)) as runtime:
        corpora = [published.prepare(runtime, source, settings) for source in sources]
        file = ExperimentFile.of(published.as_experiment(settings, corpora))
        experiment = Experiment(file, runtime, is_reproduction=True)
        if settings.dry_run:
            return experiment.dry_run()

        experiment.test()  # the papers' files have `trials: 0`
        table = compared_with_published(experiment, published, corpora, published.size(settings))
        paper = with_published(paper_of(experiment), table, published)
        warnings = publish(experiment, paper, folder)
    rows = [row.as_json() for row in table.rows]
    return ReproduceResult.of(
        experiment, paper, folder, warnings, table=table, records=rows, rows=rows, notes=table.notes
    )
