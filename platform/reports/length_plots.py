"""Scores by document length: Figures 1 to 3 of "Context is Key"."""

from collections.abc import Iterator, Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cohlab.platform.reports.metric_words import axis_label

TITLES = {"pmr": "Perfect match ratio", "tau": "Kendall's tau", "position_accuracy": "Position accuracy"}
FEW = 10  # lengths with fewer documents are drawn hollow


def length_figures(by_length: list[dict[str, Any]], split: str) -> Iterator[tuple[str, Figure]]:
    """Yield a file name and a plot for each metric of one model. Judged texts have no scores by length."""
    if not by_length:
        return
    for metric, title in TITLES.items():
        figure = Figure((6, 3.8))
        axes = figure.add_axes((0.135, 0.125, 0.84, 0.79))  # fitting the margins would draw it twice
        many = [row for row in by_length if row["documents"] >= FEW]
        few = [row for row in by_length if row["documents"] < FEW]
        axes.plot([row["sentences"] for row in many], [row[metric] for row in many], "o-", color="C0")
        if few:
            lengths, scores = [row["sentences"] for row in few], [row[metric] for row in few]
            axes.plot(lengths, scores, "o", color="C0", fillstyle="none", label=f"under {FEW} documents")
            axes.legend(frameon=False)
        axes.set_title(f"{title} by length ({split})", y=1)
        axes.set(xlabel="document length (sentences)", ylabel=axis_label(metric))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
        yield f"{metric}_by_length.png", figure


def comparison_figures(
    curves: Mapping[str, list[dict[str, Any]]], published: Mapping[str, Any], corpus: str
) -> Iterator[tuple[str, Figure]]:
    """Yield a file name and a plot for each metric, with a line for each model.

    `published` has a `name`, and for some metrics the score at each length.
    """
    for number, (metric, title) in enumerate(TITLES.items(), 1):
        figure = Figure((7.5, 4.2), layout="constrained")
        axes = figure.subplots()
        for name, rows in curves.items():
            shown = [row for row in rows if row["documents"] >= FEW] or rows
            axes.plot([row["sentences"] for row in shown], [row[metric] for row in shown], ".-", label=name)
        if metric in published:
            axes.plot(list(published[metric]), list(published[metric].values()), "k--", label=published["name"])
        axes.set_title(f"Figure {number}. {title} on {corpus}", parse_math=False, size=11)
        axes.set(xlabel="document length (sentences)", ylabel=axis_label(metric))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
        figure.legend(loc="outside right center", frameon=False)
        yield f"figure_{number}_{metric}.png", figure
