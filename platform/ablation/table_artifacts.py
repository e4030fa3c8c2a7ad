"""The artifacts and tags that a finished table leaves on its MLflow run."""

from collections.abc import Sequence
from dataclasses import asdict

import pyarrow as pa

from cohlab.platform.ablation.analysis import VariantResults
from cohlab.platform.reports.ablation_plots import ablation_figures
from cohlab.platform.reports.ablation_table import AblationTable
from cohlab.platform.tracking.table_report import log_table
from cohlab.platform.tracking.tracker import Run


def record(run: Run, table: AblationTable, variants: Sequence[VariantResults], first_seeds: Sequence[int]) -> None:
    """Log the table, its plots and every document's scores. Each variant's seeds count up from its first seed."""
    log_table(run, table, ablation_figures(table), asdict(table))
    run.log_parquet(_document_scores(variants, first_seeds), "documents.parquet")
    run.set_tags({"metric": table.metric, "split": table.split, "result": table.summary})


def _document_scores(variants: Sequence[VariantResults], first_seeds: Sequence[int]) -> pa.Table:
    """Return a row for each variant, seed and document."""
    tables = []
    for variant, first_seed in zip(variants, first_seeds, strict=True):
        for seed, results in enumerate(variant.seeds, start=first_seed):
            if isinstance(results, str):  # this seed failed
                continue
            table = results.table.add_column(0, "seed", pa.repeat(seed, len(results)))
            tables.append(table.add_column(0, "variant", pa.repeat(variant.name, len(results))))
    return pa.concat_tables(tables) if tables else pa.table({})
