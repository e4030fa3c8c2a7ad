"""The expected best dev score as a function of the number of trials (Dodge et al. 2019, "Show Your Work")."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cohlab.platform.reports.labels import in_unicode

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LONGEST_NAME = 40  # characters, in a legend
MOST_MARKERS = 20
LINE_STYLES = ("-", "--", ":", "-.")  # for more systems than there are colours


class ExpectedBest(NamedTuple):
    """The mean and standard deviation of the best score among 1, 2, ... trials, and the range of all the scores."""

    means: list[float]
    stds: list[float]
    lowest: float
    highest: float


def expected_best(scores: Sequence[float]) -> ExpectedBest:
    """Return the curve for trials that are drawn from `scores` with replacement, up to as many as there are scores.

    The best of n draws is at most the i-th lowest of N scores with probability (i / N) ** n.
    """
    ranked = np.sort(np.asarray(scores, dtype=float))
    at_most = np.arange(len(ranked) + 1) / len(ranked)
    means, stds = [], []
    for budget in range(1, len(ranked) + 1):
        chances = np.diff(at_most**budget)
        mean = float(chances @ ranked)
        means.append(mean)
        stds.append(float(np.sqrt(chances @ (ranked - mean) ** 2)))
    return ExpectedBest(means, stds, float(ranked[0]), float(ranked[-1]))


def expected_best_figure(panels: Mapping[tuple[str, str], Mapping[str, ExpectedBest]]) -> "Figure":
    """Draw a panel for each corpus and label of the score's axis, with a line for each system."""
    from matplotlib.figure import Figure  # slow to import
    from matplotlib.ticker import MaxNLocator

    systems = list(dict.fromkeys(system for curves in panels.values() for system in curves))
    columns = min(2, len(panels))
    rows = (len(panels) + 1) // 2
    figure = Figure((8, 3.3 * rows + 0.25 * (len(systems) // 3 + 1)), layout="constrained")
    lines = {}
    for place, ((corpus, score_label), curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        for system, curve in curves.items():
            number = systems.index(system)
            colour, style = f"C{number % 10}", LINE_STYLES[number // 10 % len(LINE_STYLES)]
            budgets, means = range(1, len(curve.means) + 1), np.array(curve.means)
            marker = "o" if len(means) <= MOST_MARKERS else ""
            (lines[system],) = axes.plot(budgets, means, color=colour, linestyle=style, marker=marker, markersize=3)
            low, high = np.clip([means - curve.stds, means + curve.stds], curve.lowest, curve.highest)
            axes.fill_between(budgets, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.set_title(corpus[:LONGEST_NAME], parse_math=False, size=11)
        axes.set(xlabel="budget (number of trials)", ylabel=f"expected best\n{score_label}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
    legend = figure.legend(lines.values(), ["system"] * len(lines), loc="outside lower center", ncols=3, frameon=False)
    for text, system in zip(legend.get_texts(), lines, strict=True):  # a legend would drop a name that starts with _
        text.set(text=in_unicode(system)[:LONGEST_NAME], parse_math=False)
    return figure
