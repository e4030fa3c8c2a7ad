"""The artifacts and tags that a finished table leaves on its MLflow run."""

from collections.abc import Sequence
from dataclasses import asdict

import pyarrow as pa

from cohlab.platform.ablation.analysis import VariantResults
from cohlab.platform.reports.ablation_plots import ablation_figures
from cohlab.platform.reports.ablation_table import AblationTable
from cohlab.platform.reports.labels import first_names, in_unicode
from cohlab.platform.tracking.table_report import log_table
from cohlab.platform.tracking.tracker import Run


def record(run: Run, table: AblationTable, variants: Sequence[VariantResults], first_seeds: Sequence[int]) -> None:
    """Log the table, its plots and every document's scores. Each variant's seeds count up from its first seed."""
    log_table(run, table, ablation_figures(table), asdict(table), conclusion(table))
    run.log_parquet(_document_scores(variants, first_seeds), "documents.parquet")
    run.set_tags({"metric": table.metric, "split": table.split, "result": table.summary})


def conclusion(table: AblationTable) -> str:
    """Return the sentences that open the report: the baseline's score, then the other rows by their verdicts."""
    baseline, *others = table.rows
    subject = "The baseline" if table.seeds > 1 else f"The first run, {in_unicode(table.name_of(baseline))},"
    if table.model and table.seeds > 1:
        subject += f", {in_unicode(table.model)},"
    if baseline.mean is None:
        return f"{subject} failed, so there is nothing to compare with."
    names_by_verdict: dict[str, list[str]] = {}
    for row in sorted(others, key=lambda row: -abs(row.delta or 0)):
        difference = "" if row.delta is None else f" ({row.delta:+z.3f})"
        names_by_verdict.setdefault(row.verdict, []).append(in_unicode(table.name_of(row)) + difference)
    sentences = [f"{subject} has {table.metric} {baseline.mean:.3f} on {table.corpus}, {table.split}."]
    sentences += [f"{verdict.capitalize()}: {first_names(names)}." for verdict, names in names_by_verdict.items()]
    return " ".join(sentences)


def _document_scores(variants: Sequence[VariantResults], first_seeds: Sequence[int]) -> pa.Table:
    """Return a row for each variant, seed and document."""
    tables = []
    for variant, first_seed in zip(variants, first_seeds, strict=True):
        for seed, results in enumerate(variant.seeds, start=first_seed):
            if isinstance(results, str):  # this seed failed
                continue
            table = results.table.add_column(0, "seed", pa.repeat(seed, len(results)))
            tables.append(table.add_column(0, "variant", pa.repeat(variant.name, len(results))))
    return pa.concat_tables(tables, promote_options="default") if tables else pa.table({})
