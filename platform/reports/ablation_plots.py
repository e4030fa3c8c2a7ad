"""An ablation's differences with their intervals: overall, and by paragraph length."""

from math import ceil

from matplotlib.figure import Figure

from cohlab.platform.reports.ablation_table import AblationRow, AblationTable

COLOURS = {"helps": "#0072b2", "hurts": "#d55e00"}
UNDECIDED = "0.45"
PANELS = 24  # variants that are drawn by length; table.json has them all


def ablation_figures(table: AblationTable) -> dict[str, Figure]:
    return {"forest.png": _forest(table)} | ({"by_length.png": _by_length(table)} if table.by_length else {})


def _errors(row: AblationRow) -> list[list[float]]:
    assert row.ci is not None
    return [[(row.ci[1] - row.ci[0]) / 2]] * 2


def _short(name: str, most: int = 50) -> str:
    return name if len(name) <= most else name[: most - 3] + "..."


def _forest(table: AblationTable) -> Figure:
    rows = table.rows[1:]
    labels = [_short(each.variant) for each in rows] + [f"effect: {_short(each.variant)}" for each in table.effects]
    figure = Figure((8.5, min(120, 1.3 + 0.33 * len(labels))), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(rows + table.effects):
        colour = COLOURS.get(row.verdict, UNDECIDED)
        if row.delta is not None:
            axes.errorbar(row.delta, place, xerr=_errors(row), fmt="o", color=colour, capsize=3)
        axes.text(1.01, place, row.verdict, color=colour, va="center", transform=axes.get_yaxis_transform())
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set(ylim=(len(labels) - 0.5, -0.5), xlabel="difference from the baseline, with 95% interval")
    figure.suptitle(table.caption, parse_math=False, size=11)
    return figure


def _by_length(table: AblationTable) -> Figure:
    count = min(PANELS, len(table.rows) - 1)
    columns = min(3, count)
    figure = Figure((max(7, 3.2 * columns), 0.8 + 2.2 * ceil(count / columns)), layout="constrained")
    panels = figure.subplots(ceil(count / columns), columns, sharey=True, squeeze=False).flatten()
    for at, axes in enumerate(panels[:count]):
        for place, group in enumerate(table.by_length):
            if (row := group.rows[at]).delta is not None:
                axes.errorbar(place, row.delta, yerr=_errors(row), fmt="o", color=UNDECIDED, capsize=3)
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set_xticks(range(len(table.by_length)), [each.sentences for each in table.by_length])
        axes.set_title(_short(table.rows[at + 1].variant, 40), size=9, parse_math=False)
    for axes in panels[count:]:
        axes.set_visible(False)
    figure.supxlabel("sentences", size=10)
    figure.supylabel("difference from the baseline", size=10)
    figure.suptitle(f"By length: {table.caption}", parse_math=False, size=11)
    return figure
