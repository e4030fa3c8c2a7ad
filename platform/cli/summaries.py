"""Tables that several commands print."""

from typing import TYPE_CHECKING, Any

from cohlab.platform.cli.output import Output

if TYPE_CHECKING:
    from cohlab.platform.search.search import Found
    from cohlab.platform.tracking.final import Final

LONGEST_SHOWN = 12
TRIALS_SHOWN = 5


def show_scores(
    output: Output,
    split: str,
    report: dict[str, Any],
    dev: dict[str, float] | None = None,
    dev_name: str = "dev",
) -> None:
    columns: dict[str, Any] = {dev_name: dev} if dev else {}
    columns[split] = report["metrics"]
    columns["95% interval"] = {name: f"[{low:.3f}, {high:.3f}]" for name, (low, high) in report["intervals"].items()}
    if report["weighted"]:
        columns["at the paper's lengths"] = report["weighted"]
    rows = [[metric, *(column[metric] for column in columns.values())] for metric in report["metrics"]]
    output.table(f"Scores on {report['documents']:,} documents ({split})", ["metric", *columns], rows)


def show_breakdown(output: Output, report: dict[str, Any]) -> None:
    commonest = sorted(report["by_category"], key=lambda row: -row["documents"])
    for title, rows in (("length", report["by_length"]), ("category", commonest)):
        if rows:
            rest = f" (the first {LONGEST_SHOWN}; format=json has all)" if len(rows) > LONGEST_SHOWN else ""
            output.table(f"By {title}{rest}", list(rows[0]), [list(row.values()) for row in rows[:LONGEST_SHOWN]])


def show_final(output: Output, final: "Final", folds: int | None, opens: str, **more: Any) -> None:
    """The end of `train` and `tune`. `opens` is the run that the UI should show."""
    show_scores(output, "test", final.test, final.dev, f"{folds} folds" if folds else "dev")
    output.text(f"Run: {final.run.id}")
    output.text(f"Open the results: cohlab ui run={opens}")
    scores = {"dev": final.dev, "test": final.test["metrics"], "test_report": final.test}
    output.json({"run": final.run.id, **more, "params": final.job.config.values(), **scores})


def show_trials(output: Output, found: "Found", final: "Final") -> None:
    """The best trials side by side, a column each, so that any number of fields fits a terminal."""
    best = found.ranked[:TRIALS_SHOWN]
    rows: list[list[Any]] = [
        [f"{'folds' if found.job.folds else 'dev'} {found.job.metric}", *(each.value for each in best)]
    ]
    if found.seed_means:
        rows.append(["mean over seeds", *(found.seed_means.get(each.number) for each in best)])
    for name in dict.fromkeys(name for each in best for name in each.params):
        values = (each.params.get(name) for each in best)
        rows.append([name, *(f"{value:.3g}" if isinstance(value, float) else value for value in values)])
    counts = ", ".join(f"{count} {state}" for state, count in found.counts.items())
    output.table(f"Best trials of {found.study} ({counts})", ["trial", *(str(each.number) for each in best)], rows)
    defaults = final.job.config.options()
    changed = {name: value for name, value in final.job.config.values().items() if value != defaults[name].default}
    settings = [f"model.{name}={str(value).lower()}" for name, value in changed.items()]
    output.text(" ".join([f"Winner: model={final.job.model}", *settings]) + "\n")
