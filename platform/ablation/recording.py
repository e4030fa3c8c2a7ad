"""Put a finished table on its MLflow run."""

from collections.abc import Sequence
from dataclasses import asdict

import pyarrow as pa

from cohlab.platform.ablation.analysis import VariantResults
from cohlab.platform.reports.ablation_plots import ablation_figures
from cohlab.platform.reports.ablation_table import AblationTable
from cohlab.platform.tracking.table_report import log_table
from cohlab.platform.tracking.tracker import Run


def record(run: Run, table: AblationTable, variants: Sequence[VariantResults], first_seeds: Sequence[int]) -> None:
    log_table(run, table, ablation_figures(table), asdict(table))
    run.log_parquet(_documents(variants, first_seeds), "documents.parquet")
    run.set_tags({"metric": table.metric, "split": table.split, "result": table.summary})


def _documents(variants: Sequence[VariantResults], first_seeds: Sequence[int]) -> pa.Table:
    """A row for each variant, seed and document."""
    tables = [
        each.table.add_column(0, "seed", pa.repeat(seed, len(each))).add_column(
            0, "variant", pa.repeat(variant.name, len(each))
        )
        for variant, first in zip(variants, first_seeds, strict=True)
        for seed, each in enumerate(variant.seeds, first)
        if not isinstance(each, str)
    ]
    return pa.concat_tables(tables) if tables else pa.table({})
