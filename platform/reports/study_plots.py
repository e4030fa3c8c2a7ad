"""The plots of a study.

Optuna's own leave out pruned trials, which are most of a search, and every trial that lacks a
conditional field. Here a pruned trial counts with the best score that it reached.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cohlab.platform.reports.tables import short

MOST_TICKS = 8


class Point(NamedTuple):
    """A trial that has a score."""

    number: int
    score: float
    complete: bool
    params: Mapping[str, Any]
    cost: float | None


def _axes(width: float = 7, height: float = 3.6, **labels: str) -> tuple[Figure, Axes]:
    """Fixed margins, since a constrained layout draws every figure twice."""
    figure = Figure((width, height))
    figure.subplots_adjust(0.85 / width, 0.6 / height, 1 - 0.2 / width, 1 - 0.4 / height)
    axes = figure.subplots()
    axes.set(**labels)
    return figure, axes


def learning_curves(curves: Mapping[str, Sequence[float]], objective: str) -> Figure:
    figure, axes = _axes(title="Learning curves", xlabel="epoch", ylabel=objective)
    for name, scores in curves.items():
        axes.plot(range(1, len(scores) + 1), scores, ".-", label=name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(frameon=False)
    return figure


def history(points: Sequence[Point], objective: str) -> Figure:
    figure, axes = _axes(title="Search history", xlabel="trial", ylabel=objective)
    for complete, marker, label in ((False, "x", "pruned"), (True, "o", "complete")):
        if own := [each for each in points if each.complete == complete]:
            axes.plot([each.number for each in own], [each.score for each in own], marker, label=label)
    best = np.maximum.accumulate([each.score for each in own])
    axes.step([each.number for each in own], best, where="post", color="0.4", label="best so far")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(frameon=False)
    return figure


def importance(
    shares: Mapping[str, float], intervals: Mapping[str, list[float]], trials: int, untold: Sequence[str]
) -> Figure:
    label = "share of the scores' variance" + ", with 95% interval" * bool(intervals)
    height = 1.3 + 0.3 * (len(shares) + len(untold))
    figure, axes = _axes(7, height, title=f"What each field explains, in {trials} trials", xlabel=label)
    figure.subplots_adjust(left=0.25)
    errors = np.abs([np.subtract(intervals[name], share) for name, share in shares.items()]).T if intervals else None
    axes.barh(list(shares), list(shares.values()), xerr=errors, capsize=3)
    axes.bar_label(axes.barh(list(untold), 0), ["too few trials have it"] * len(untold), padding=4, color="gray")
    axes.set(xlim=(0, 1), ylim=(len(shares) + len(untold) - 0.5, -0.5))
    return figure


def front(points: Sequence[Point], best: Sequence[int], objective: str, cost: str, limit: float | None) -> Figure:
    """`best` are the numbers of the trials on the front, cheapest first."""
    figure, axes = _axes(title="Score against cost", xlabel=cost, ylabel=objective)
    known = {each.number: (each.cost, each.score) for each in points if each.cost is not None}
    axes.plot(*zip(*known.values(), strict=True), "o", color="0.7", label="trials")
    axes.step(*zip(*(known[each] for each in best), strict=True), "o-", where="post", label="the front")
    for number in best:
        axes.annotate(str(number), known[number], (4, -11), textcoords="offset points", size=8)
    if limit is not None:
        axes.axvline(limit, color="black", linestyle=":", label="max_cost")
    if 0 < 30 * min(known.values())[0] < max(known.values())[0]:
        axes.set_xscale("log")
    axes.legend(frameon=False)
    return figure


def parallel(points: Sequence[Point], logarithmic: Mapping[str, bool], objective: str) -> Figure:
    """`logarithmic` has each field."""
    figure, axes = _axes(max(7, 1.2 * len(logarithmic) + 2), 4.2, title="Parallel coordinates")
    figure.subplots_adjust(left=0.08, bottom=0.18)
    scores = [each.score for each in points]
    colours = ScalarMappable(Normalize(min(scores), max(scores)), colormaps["viridis"])
    heights = {
        name: _heights({each.params[name] for each in points if name in each.params}, log)
        for name, log in logarithmic.items()
    }
    for point in sorted(points, key=lambda each: each.score):
        line = [own[point.params[name]] if name in point.params else np.nan for name, own in heights.items()]
        axes.plot(line, ".-", color=colours.to_rgba(np.array(point.score)), alpha=0.8)
    for place, own in enumerate(heights.values()):
        axes.axvline(place, color="0.3", linewidth=0.8)
        values = list(own)
        for value in values if len(values) <= MOST_TICKS else (values[0], values[-1]):
            axes.text(place, own[value], f" {short(value)}", size=8, va="bottom", parse_math=False)
    axes.set_xticks(range(len(heights)), list(heights), rotation=20)
    axes.set(yticks=[], ylim=(-0.05, 1.08))
    figure.colorbar(colours, ax=axes, label=objective)
    return figure


def _heights(values: set[Any], log: bool) -> dict[Any, float]:
    """From 0 to 1, rising: numbers by their size, and anything else evenly."""
    numeric = all(type(each) in (int, float) for each in values)
    ordered = sorted(values, key=None if numeric else str)
    places = (np.log(ordered) if log else np.array(ordered, float)) if numeric else np.arange(len(ordered))
    return dict(zip(ordered, (places - places[:1]) / (np.ptp(places) or 1) if ordered else (), strict=True))
