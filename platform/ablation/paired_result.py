"""What `ablate` and `compare` share: their result, and their warnings."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from cohlab.platform.reports.ablation_table import AblationTable
from cohlab.platform.reports.results import TableResult
from cohlab.platform.reports.tables import Block


@dataclass(frozen=True, kw_only=True, repr=False)
class PairedResult(TableResult):
    """A table of paired differences from a baseline."""

    run: str
    metric: str
    split: str
    corpus: str
    seeds: int
    documents: int
    rows: list[dict[str, Any]]  # the baseline first
    by_length: list[dict[str, Any]]
    length: dict[str, Any] | None  # for spearman and preference: what the number of words gets, with its `ci`
    within: float
    over_seeds: str | None  # for single runs: how to compare their methods
    warnings: list[str]

    @classmethod
    def of(cls, table: AblationTable, run: str, **more: Any) -> Self:
        """Return the result that shows `table`. `more` holds the JSON keys that a subclass adds."""
        keys = {key: value for key, value in asdict(table).items() if key in cls.__dataclass_fields__}
        blocks: list[Block] = [*table.sections(), *table.notes, "", f"Open the report: cohlab ui run={run}"]
        return cls(**keys, **more, run=run, table=table, blocks=blocks, records=keys["rows"])


def unchanged(table: AblationTable) -> list[str]:
    """Return a warning for each variant whose results are the baseline's on every document."""
    return [
        f"{row.variant} gave the baseline's results exactly; it may have no bearing on {table.metric} here, "
        f"or {table.documents:,} documents may be too few to show it."
        for row in table.rows
        if row.identical
    ]
