"""An ablation's differences with their intervals: overall, by document length, and along numeric factors."""

from math import ceil
from textwrap import fill

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cohlab.platform.reports.ablation_table import AblationRow, AblationTable
from cohlab.platform.reports.labels import in_unicode
from cohlab.platform.reports.metric_words import axis_label, in_words

COLOURS = {"helps": "#0072b2", "hurts": "#d55e00", "negligible": "#007a5a"}
COLOURS |= {"higher": COLOURS["helps"], "lower": COLOURS["hurts"]}
UNDECIDED = "0.45"
PANELS = 24  # variants that are drawn by length; table.json has them all
LOGARITHMIC = 10  # a factor whose levels span this ratio gets such an axis
LEVELS_LABELLED = 8
TITLE_WIDTH = 80  # characters
FACTOR_LABELS = {"data.limit": "size of train (documents)"}


def ablation_figures(table: AblationTable) -> dict[str, Figure | None]:
    """Return each plot by its file name, or None for one that this table has no data for."""
    return {
        "forest.png": forest_plot(table),
        "curves.png": _curves(table) if table.curves else None,
        "by_length.png": _by_length(table) if table.by_length else None,
    }


def _errors(row: AblationRow) -> list[list[float]]:
    """Return the lengths of the error bar below and above the difference."""
    assert row.ci is not None
    assert row.delta is not None
    return [[row.delta - row.ci[0]], [row.ci[1] - row.delta]]


def _short(name: str, most: int = 50) -> str:
    name = in_unicode(name)
    return name if len(name) <= most else name[: most - 3] + "..."


def _title(table: AblationTable) -> str:
    return fill(in_unicode(table.caption), TITLE_WIDTH, max_lines=2)


def forest_plot(table: AblationTable) -> Figure:
    """Draw a forest plot: each variant's and effect's difference from the baseline, with its interval."""
    rows = table.rows[1:]
    labels = [_short(table.name_of(row)) for row in rows]
    labels += [f"effect: {_short(row.variant)}" for row in table.effects]
    figure = Figure((8.5, min(120, 1.6 + 0.33 * len(labels))), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(rows + table.effects):
        colour = COLOURS.get(row.verdict, UNDECIDED)
        if row.delta is not None:
            axes.errorbar(row.delta, place, xerr=_errors(row), fmt="o", color=colour, capsize=3)
        axes.text(1.01, place, row.verdict, color=colour, va="center", transform=axes.get_yaxis_transform())
    axes.axvline(0, color="black", linewidth=0.8)
    label = f"difference from the baseline in {axis_label(table.metric)}\n95% interval"
    if len(rows) > 1:
        label += " (Bonferroni)"
    if table.within:
        axes.axvspan(-table.within, table.within, color=COLOURS["negligible"], alpha=0.12, linewidth=0)
        label += f"; shaded: within {table.within:g}"
    axes.locator_params(axis="x", nbins=6)
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set(ylim=(len(labels) - 0.5, -0.5), xlabel=label)
    figure.suptitle(_title(table), parse_math=False, size=11)
    return figure


def _panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` panels of this height in inches, three to a row."""
    count = min(PANELS, count)
    columns = min(3, count)
    figure = Figure((max(7, 3.2 * columns), 0.8 + height * ceil(count / columns)), layout="constrained")
    panels = list(figure.subplots(ceil(count / columns), columns, sharey=True, squeeze=False).flatten())
    for axes in panels[count:]:
        axes.set_visible(False)
    return figure, panels[:count]


def _curves(table: AblationTable) -> Figure:
    """Draw the score against each numeric factor."""
    figure, panels = _panels(len(table.curves), 3)
    for axes, curve in zip(panels, table.curves, strict=False):
        levels = [point.level for point in curve.points]
        colour = COLOURS["helps"]
        if 0 < LOGARITHMIC * levels[0] <= levels[-1]:
            axes.set_xscale("log")
            axes.minorticks_off()
        low, high = zip(*(point.ci for point in curve.points), strict=True)
        axes.fill_between(levels, low, high, color=colour, alpha=0.2, linewidth=0)
        axes.plot(levels, [point.mean for point in curve.points], "o-", color=colour)
        for point in curve.points:
            if point.baseline:
                axes.plot(point.level, point.mean, "o", markersize=12, fillstyle="none", color="black")
        if len(levels) <= LEVELS_LABELLED:
            axes.set_xticks(levels, [f"{level:,}" if isinstance(level, int) else f"{level:g}" for level in levels])
        axes.set_xlabel(FACTOR_LABELS.get(curve.factor, curve.factor), parse_math=False)
    figure.supylabel(f"{axis_label(table.metric)}\nwith 95% interval", size=10)
    figure.suptitle(f"{_title(table)}\nThe baseline is circled", parse_math=False, size=11)
    return figure


def _by_length(table: AblationTable) -> Figure:
    """Draw each variant's difference from the baseline against the length of the documents."""
    figure, panels = _panels(len(table.rows) - 1, 2.2)
    for index, axes in enumerate(panels):
        for place, group in enumerate(table.by_length):
            row = group.rows[index]
            if row.delta is not None:
                axes.errorbar(place, row.delta, yerr=_errors(row), fmt="o", color=UNDECIDED, capsize=3)
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set_xticks(range(len(table.by_length)), [group.sentences for group in table.by_length])
        axes.set_title(_short(table.name_of(table.rows[index + 1]), 40), size=9, parse_math=False)
    figure.supxlabel("document length (sentences)", size=10)
    figure.supylabel(f"difference in {in_words(table.metric)}\n95% interval (Bonferroni)", size=10)
    figure.suptitle(f"{_title(table)}\nBy length", parse_math=False, size=11)
    return figure
