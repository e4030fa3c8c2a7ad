"""Tables that several commands show."""

from collections.abc import Iterator
from typing import Any

from cohlab.platform.reports.tables import Section

LONGEST_SHOWN = 12
COEFFICIENTS = {"spearman": "ci", "kendall": "kendall_ci"}  # and the keys of their intervals


def scores(split: str, report: dict[str, Any], dev: dict[str, float] | None = None, dev_name: str = "dev") -> Section:
    columns: dict[str, Any] = {dev_name: dev} if dev else {}
    columns[split] = report["metrics"]
    columns["95% interval"] = {name: f"[{low:.3f}, {high:.3f}]" for name, (low, high) in report["intervals"].items()}
    if report["weighted"]:
        columns["at the paper's lengths"] = report["weighted"]
    rows = [[metric, *(column[metric] for column in columns.values())] for metric in report["metrics"]]
    caption = f"Scores on {report['documents']:,} documents ({split})"
    if "seeds" in report:
        caption += f": the mean of {report['seeds']} fresh seeds"
    return Section(caption, ["metric", *columns], rows)


def score_records(split: str, report: dict[str, Any], dev: dict[str, float] | None = None) -> list[dict[str, Any]]:
    return [
        {"metric": metric, **({"dev": dev[metric]} if dev else {}), split: report["metrics"][metric]}
        | {"ci_low": low, "ci_high": high}
        for metric, (low, high) in report["intervals"].items()
    ]


def agreement(correlation: dict[str, Any]) -> Section:
    def cells(found: dict[str, Any]) -> Iterator[Any]:
        for name, interval in COEFFICIENTS.items():
            yield from (found[name], "[{:.3f}, {:.3f}]".format(*found[interval]))

    caption = f"Correlation with {correlation['rating']} on {correlation['documents']:,} documents"
    if correlation["group"]:
        caption += f": the mean within {correlation['groups']:,} groups by {correlation['group']}"
    rows = [["the model's score", *cells(correlation)], ["length alone", *cells(correlation["length"])]]
    return Section(caption, ["measure", "Spearman", "95% interval", "Kendall", "95% interval"], rows)


def agreement_records(split: str, correlation: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"metric": prefix + name, split: found[name], "ci_low": found[interval][0], "ci_high": found[interval][1]}
        for prefix, found in (("", correlation), ("length_", correlation["length"]))
        for name, interval in COEFFICIENTS.items()
    ]


def harder(rows: list[dict[str, Any]]) -> Section:
    shown = [row | {"interval": row["interval"] and "[{:.3f}, {:.3f}]".format(*row["interval"])} for row in rows]
    header = ["test", "accuracy", "95% interval", "documents", "pairs", "too short"]
    return Section("Harder tests of discrimination", header, [list(row.values()) for row in shown])


def breakdown(report: dict[str, Any]) -> Iterator[Section]:
    commonest = sorted(report["by_category"], key=lambda row: -row["documents"])
    for title, rows in (("length", report["by_length"]), ("category", commonest)):
        if rows:
            rest = f" (the first {LONGEST_SHOWN}; format=json has all)" if len(rows) > LONGEST_SHOWN else ""
            yield Section(f"By {title}{rest}", list(rows[0]), [list(row.values()) for row in rows[:LONGEST_SHOWN]])
