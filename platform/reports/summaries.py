"""Tables that several commands show."""

from collections.abc import Iterator
from typing import Any

from cohlab.platform.reports.tables import Section, score_interval

LONGEST_SHOWN = 12
COEFFICIENTS = {"spearman": "ci", "kendall": "kendall_ci"}  # and the keys of their intervals


def scores(split: str, report: dict[str, Any], dev: dict[str, float] | None = None, dev_name: str = "dev") -> Section:
    """Return each metric with its interval, from an `evaluation.report.report`, and the `dev` scores beside it."""
    columns: dict[str, Any] = {dev_name: dev} if dev else {}
    columns[split] = report["metrics"]
    columns["95% interval"] = {name: score_interval(interval) for name, interval in report["intervals"].items()}
    if report["weighted"]:
        columns["at the paper's lengths"] = report["weighted"]
    rows = [[metric, *(column[metric] for column in columns.values())] for metric in report["metrics"]]
    caption = f"Scores on {report['documents']:,} documents ({split})"
    if "seeds" in report:
        caption += f": the mean of {report['seeds']} fresh seeds"
    return Section(caption, ["metric", *columns], rows)


def score_records(split: str, report: dict[str, Any], dev: dict[str, float] | None = None) -> list[dict[str, Any]]:
    """Return the same scores as rows for a DataFrame."""
    records = []
    for metric, (low, high) in report["intervals"].items():
        record: dict[str, Any] = {"metric": metric}
        if dev:
            record["dev"] = dev[metric]
        records.append(record | {split: report["metrics"][metric], "ci_low": low, "ci_high": high})
    return records


def agreement(correlation: dict[str, Any]) -> Section:
    """Return how well the model's score, and length alone, correlate with people's ratings."""

    def cells(measure: dict[str, Any]) -> Iterator[Any]:
        for name, interval in COEFFICIENTS.items():
            yield from (measure[name], score_interval(measure[interval]))

    caption = f"Correlation with {correlation['rating']} on {correlation['documents']:,} documents"
    if correlation["group"]:
        caption += f": the mean within {correlation['groups']:,} groups by {correlation['group']}"
    rows = [["the model's score", *cells(correlation)], ["length alone", *cells(correlation["length"])]]
    return Section(caption, ["measure", "Spearman", "95% interval", "Kendall", "95% interval"], rows)


def agreement_records(split: str, correlation: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the same correlations as rows for a DataFrame."""
    records = []
    for prefix, measure in (("", correlation), ("length_", correlation["length"])):
        for name, interval in COEFFICIENTS.items():
            low, high = measure[interval]
            records.append({"metric": prefix + name, split: measure[name], "ci_low": low, "ci_high": high})
    return records


def harder(rows: list[dict[str, Any]]) -> Section:
    """Return the accuracy on each of the harder tests of discrimination."""
    shown = [row | {"interval": row["interval"] and score_interval(row["interval"])} for row in rows]
    header = ["test", "accuracy", "95% interval", "documents", "pairs", "too short"]
    return Section("Harder tests of discrimination", header, [list(row.values()) for row in shown])


def breakdown(report: dict[str, Any]) -> Iterator[Section]:
    """Yield the scores by document length, and by category if the documents have any."""
    commonest = sorted(report["by_category"], key=lambda row: -row["documents"])
    for title, rows in (("length", report["by_length"]), ("category", commonest)):
        if rows:
            rest = f" (the first {LONGEST_SHOWN}; format=json has all)" if len(rows) > LONGEST_SHOWN else ""
            yield Section(f"By {title}{rest}", list(rows[0]), [list(row.values()) for row in rows[:LONGEST_SHOWN]])
