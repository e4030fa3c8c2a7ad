"""The plots of a study.

Optuna's own leave out pruned trials, which are most of a search, and every trial that lacks a conditional field. Here
a pruned trial counts with the best score that it reached.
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
COST_RATIO_FOR_LOG_SCALE = 30
COST_LABELS = {
    "order_ms": "Time to order one document (milliseconds)",
    "parameters": "Model size (number of parameters)",
    "train_seconds": "Training time (seconds)",
}
WINNER_COLOUR = "C3"


class Point(NamedTuple):
    """A trial that has a score."""

    number: int
    score: float
    complete: bool
    params: Mapping[str, Any]
    cost: float | None
    is_winner: bool = False


def _new_figure(width: float = 7, height: float = 3.6, **labels: str) -> tuple[Figure, Axes]:
    """Return a figure with fixed margins, since a constrained layout draws every figure twice."""
    figure = Figure((width, height))
    figure.subplots_adjust(1 / width, 0.6 / height, 1 - 0.2 / width, 1 - 0.4 / height)
    axes = figure.subplots()
    axes.set(**labels)
    return figure, axes


def _mark_winner(axes: Axes, winner: Point, x: float) -> None:
    label = f"the winner, trial {winner.number}"
    axes.plot(x, winner.score, "*", color=WINNER_COLOUR, markersize=15, zorder=3, label=label)


def learning_curves(curves: Mapping[str, Sequence[float]], objective: str) -> Figure:
    """Plot each named job's score by epoch."""
    figure, axes = _new_figure(title="Learning curves", xlabel="Epoch (passes over the training set)", ylabel=objective)
    for name, scores in curves.items():
        axes.plot(range(1, len(scores) + 1), scores, ".-", label=name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(frameon=False)
    return figure


def history(points: Sequence[Point], objective: str) -> Figure:
    """Plot each trial's score, and the best score of a complete trial so far."""
    figure, axes = _new_figure(title="Search history", xlabel="Trial number", ylabel=objective)
    pruned = [point for point in points if not point.complete]
    complete = [point for point in points if point.complete]
    for group, marker, label in ((pruned, "x", "pruned"), (complete, "o", "complete")):
        if group:
            axes.plot([point.number for point in group], [point.score for point in group], marker, label=label)
    best_so_far = np.maximum.accumulate([point.score for point in complete])
    axes.step([point.number for point in complete], best_so_far, where="post", color="0.4", label="best so far")
    for point in points:
        if point.is_winner:
            _mark_winner(axes, point, point.number)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(frameon=False)
    return figure


def importance(
    shares: Mapping[str, float], intervals: Mapping[str, list[float]], trials: int, rare_fields: Sequence[str]
) -> Figure:
    """Plot each field's share of the scores' variance. The `rare_fields` get a note in place of a bar."""
    label = "Share of the scores' variance (0 to 1)"
    error_bars = None
    if intervals:
        label += ", with 95% interval"
        error_bars = np.abs([np.subtract(intervals[field], share) for field, share in shares.items()]).T
    rows = len(shares) + len(rare_fields)
    figure, axes = _new_figure(7, 1.3 + 0.3 * rows, title=f"What each field explains, in {trials} trials", xlabel=label)
    figure.subplots_adjust(left=0.25)
    axes.barh(list(shares), list(shares.values()), xerr=error_bars, capsize=3)
    empty_bars = axes.barh(list(rare_fields), 0)
    axes.bar_label(empty_bars, ["too few trials have it"] * len(rare_fields), padding=4, color="gray")
    axes.set(xlim=(0, 1), ylim=(rows - 0.5, -0.5))
    return figure


def front(
    points: Sequence[Point], front_numbers: Sequence[int], objective: str, cost: str, max_cost: float | None
) -> Figure:
    """Plot score against cost. `front_numbers` are those of the trials on the Pareto front, cheapest first."""
    figure, axes = _new_figure(title="Score against cost", xlabel=COST_LABELS[cost], ylabel=objective)
    costs = {point.number: point.cost for point in points if point.cost is not None}
    scores = {point.number: point.score for point in points if point.cost is not None}
    axes.plot(list(costs.values()), list(scores.values()), "o", color="0.7", label="trials")
    front_costs = [costs[number] for number in front_numbers]
    front_scores = [scores[number] for number in front_numbers]
    axes.step(front_costs, front_scores, "o-", where="post", label="Pareto front")
    for point in points:
        if point.is_winner and point.cost is not None:
            _mark_winner(axes, point, point.cost)
    if max_cost is not None:
        axes.axvline(max_cost, color="black", linestyle=":", label="max_cost")
    if 0 < COST_RATIO_FOR_LOG_SCALE * min(costs.values()) < max(costs.values()):
        axes.set_xscale("log")
    _name_points(axes, {f"trial {number}": (costs[number], scores[number]) for number in front_numbers})
    axes.legend(frameon=False)
    return figure


def _name_points(axes: Axes, places: Mapping[str, tuple[float, float]]) -> None:
    """Write each name beside its point, in turn below and above, so that neighbours on a rising front stay apart."""
    axes.margins(0.12)  # room for the outermost names
    for index, (name, place) in enumerate(places.items()):
        offset, alignment = ((-6, 6), "right") if index % 2 else ((6, -13), "left")
        axes.annotate(name, place, offset, textcoords="offset points", ha=alignment, size=8)


def parallel_coordinates(points: Sequence[Point], is_logarithmic: Mapping[str, bool], objective: str) -> Figure:
    """Plot each trial as a line through its values, coloured by its score. `is_logarithmic` names every field."""
    figure, axes = _new_figure(max(7, 1.2 * len(is_logarithmic) + 2), 4.2)
    axes.set_title("Each trial's settings", loc="left")
    figure.subplots_adjust(left=0.08, bottom=0.18)
    scores = [point.score for point in points]
    colours = ScalarMappable(Normalize(min(scores), max(scores)), colormaps["viridis"])
    heights = {}  # by field and value
    for field, logarithmic in is_logarithmic.items():
        heights[field] = _heights({point.params[field] for point in points if field in point.params}, logarithmic)

    for point in sorted(points, key=lambda point: point.score):  # so that the best lie on top
        line = [heights[field][point.params[field]] if field in point.params else np.nan for field in heights]
        axes.plot(line, ".-", color=colours.to_rgba(np.array(point.score)), alpha=0.8)
        if point.is_winner:
            label = f"the winner, trial {point.number}"
            axes.plot(line, "*--", color=WINNER_COLOUR, markersize=11, zorder=3, label=label)
            axes.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 0.98), fontsize=8)
    for position, height_of in enumerate(heights.values()):
        axes.axvline(position, color="0.3", linewidth=0.8)
        ticks = list(height_of)
        if len(ticks) > MOST_TICKS:
            ticks = [ticks[0], ticks[-1]]
        for value in ticks:
            axes.text(position, height_of[value], f" {short(value)}", size=8, va="bottom", parse_math=False)
    axes.set_xticks(range(len(heights)), list(heights), rotation=20)
    axes.set(ylabel="Value, from lowest to highest tried", yticks=[], ylim=(-0.05, 1.08))
    figure.colorbar(colours, ax=axes, label=objective)
    return figure


def _heights(values: set[Any], logarithmic: bool) -> dict[Any, float]:
    """Return a height from 0 to 1 for each value, in rising order: numbers by their size, and anything else evenly."""
    if all(type(value) in (int, float) for value in values):
        ordered = sorted(values)
        positions = np.log(ordered) if logarithmic else np.array(ordered, float)
    else:
        ordered = sorted(values, key=str)
        positions = np.arange(len(ordered), dtype=float)
    heights = (positions - positions[0]) / (np.ptp(positions) or 1)
    return dict(zip(ordered, heights, strict=True))
