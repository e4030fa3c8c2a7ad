"""The `reproduce` command."""

from dataclasses import dataclass
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.config.reproduction_settings import ReproductionSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.config.training_settings import TrainSettings
from cohlab.platform.experiments.paper import Paper
from cohlab.platform.experiments.reproduction import Reproduction
from cohlab.platform.experiments.table import ReproductionTable
from cohlab.platform.reports.results import TableResult
from cohlab.platform.runtime.plan import DryRunResult
from cohlab.platform.runtime.runtime import Runtime


@dataclass(frozen=True, kw_only=True, repr=False)
class ReproduceResult(TableResult):
    """What `reproduce` returns. Its frame has a row for each row of the paper on each corpus."""

    run: str
    rows: list[dict[str, Any]]
    notes: list[str]
    trainings: int
    warnings: list[str]


def reproduce(request: Request[ReproductionSettings]) -> ReproduceResult | DryRunResult:
    """Train the rows of a paper's table, and show the published scores beside ours."""
    settings = request.settings
    paper = Paper.named(settings.paper)
    paper_rows = paper.chosen(settings.rows)
    if settings.stripped and not paper.giveaways:
        raise UserError(f"stripped=true is for paper=dcm; paper={settings.paper} lists no sentences to remove.")
    sources = [request.data["source"]] if request.data.get("source") else list(paper.corpora)

    resource_keys = TrainSettings(workers=settings.workers, cpus=settings.cpus, gpus=settings.gpus)
    with Runtime.open(Request(resource_keys, data=request.data, progress=request.progress)) as runtime:
        reproduction = Reproduction(runtime, paper, settings)
        for source in sources:
            reproduction.add_corpus(source, paper_rows)
        reproduction.check_rows()
        if settings.dry_run:
            return reproduction.dry_run()

        with runtime.progress("training") as update:
            reproduction.train(update)
        table = reproduction.table()
        reproduction.record(table)
    return _result(reproduction, table)


def _result(reproduction: Reproduction, table: ReproductionTable) -> ReproduceResult:
    run_id = reproduction.run.id
    rows = [row.as_json() for row in table.rows]
    return ReproduceResult(
        run=run_id,
        rows=rows,
        notes=table.notes,
        trainings=reproduction.trainings,
        warnings=reproduction.warnings,
        table=table,
        blocks=[*table.sections(), *table.notes, "", f"Open the report: cohlab ui run={run_id}"],
        records=rows,
    )
