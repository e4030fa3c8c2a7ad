"""The ablation of one cell's winner. Its variants share the cell's seeds, so its first row is that cell's."""

from dataclasses import replace

from cohlab.models.errors import UserError
from cohlab.platform.ablation.analysis import VariantResults, analyse
from cohlab.platform.ablation.design import Design, against_baseline
from cohlab.platform.ablation.factors import plan_design
from cohlab.platform.ablation.paired_result import unchanged
from cohlab.platform.ablation.rounds import Family
from cohlab.platform.config.ablation_settings import AblationSettings
from cohlab.platform.config.requests import Keys
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.experiments.cells import TrainedCell, TransferredCell
from cohlab.platform.experiments.entries import AblationEntry
from cohlab.platform.experiments.seed_trainings import SeedSeries
from cohlab.platform.experiments.shared_documents import SharedDocuments
from cohlab.platform.reports.ablation_table import AblationTable
from cohlab.platform.reports.labels import Label, check_label
from cohlab.platform.runtime.runtime import make_job
from cohlab.platform.search.stored_study import Winner

ABLATE_KEYS = Keys(AblationSettings, model="all")


class WinnerAblation:
    """The variants of the configuration that a cell has now, each as a series of seeds."""

    def __init__(self, cell: TrainedCell | TransferredCell, entry: AblationEntry, metric: str) -> None:
        """Raise a `UserError` if there is no variant, or one could not be trained. `metric` is that of the table."""
        trained = cell.source if isinstance(cell, TransferredCell) else cell
        self.cell = cell
        self.entry = entry
        self.metric = metric
        self.design = _design(trained, entry)
        for label in self.design.labels:
            check_label(label)
        self.series = [cell.series]
        runtime = trained.runtime
        for variant in self.design.variants[1:]:
            if runtime.starting_model:
                runtime.starting_model.check(variant.config.values())
            job = make_job(variant.model, variant.config, runtime.prepare(variant.data.values()), runtime.settings)
            job = replace(job, folds=trained.series.job.folds)
            series = replace(trained.series, name=f"{trained.name}, {variant.name}", job=job, tested_jobs=[])
            self.series.append(cell.transfer.series(series) if isinstance(cell, TransferredCell) else series)
        self.design.check_trainings(cell.series.seeds)

    def table(self, documents: SharedDocuments, within: float) -> AblationTable:
        """Return the table, once every series has been tested."""
        names = [variant.name for variant in self.design.variants]
        seeds = self.cell.series.seeds
        variants = [
            VariantResults(name, _results(series, documents)) for name, series in zip(names, self.series, strict=True)
        ]
        rows, effects = (
            Family(contrasts, [seeds] * len(contrasts), within)
            for contrasts in (against_baseline(names), self.design.effects)
        )
        table = analyse(variants, rows, effects, self.metric, "test", self.cell.corpus_name)
        model = Label(self.cell.system.name)
        return replace(table, model=model, labels=list(self.design.labels), warnings=unchanged(table))


def _design(cell: TrainedCell, entry: AblationEntry) -> Design:
    runtime, job = cell.runtime, cell.series.job
    if "," in job.model:
        raise UserError("The path of a model that is ablated cannot hold a comma. Rename its file or folder.")
    request = ABLATE_KEYS.request(entry.keys | {"model": job.model, "split": "test"})
    data = runtime.data_config(runtime.request.data).values()
    winner = Winner(
        model=job.model,
        config=job.config.values(),
        metric=job.metric,
        init=runtime.settings.init,
        data=data,
        corpus=job.corpus.fingerprint,
        fresh_seed=cell.series.first_seed,
    )
    return plan_design(request.settings, request.model, data, winner, runtime.starting_model)


def _results(series: SeedSeries, documents: SharedDocuments) -> list[Results | str]:
    if series.error:
        return [series.error] * series.seeds
    return [documents.of(results) for results in series.results()]
