"""The plots of a study.

Optuna's own leave out pruned trials, which are most of a search, and every trial that lacks a
conditional field. Here a pruned trial counts with the best score that it reached.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import optuna
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState


def study_figures(trials: list[FrozenTrial], metric: str) -> Iterator[tuple[str, Figure]]:
    scored = [each for each in trials if each.state in (TrialState.COMPLETE, TrialState.PRUNED) and each.values]
    fields = {name: kind for each in scored for name, kind in each.distributions.items()}
    yield "search_history.png", _history(scored, metric)
    if fields:
        yield "parameter_importance.png", _importance(scored, metric)
        yield "parallel_coordinates.png", _parallel(scored, fields, metric)


def _history(trials: list[FrozenTrial], metric: str) -> Figure:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for state, marker in ((TrialState.PRUNED, "x"), (TrialState.COMPLETE, "o")):
        numbers = [each.number for each in trials if each.state == state]
        scores = [each.values[0] for each in trials if each.state == state]
        axes.plot(numbers, scores, marker, label=state.name.lower())
    axes.step(numbers, np.maximum.accumulate(scores), where="post", color="0.4", label="best so far")
    axes.set(title="Search history", xlabel="trial", ylabel=f"dev {metric}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure


def _importance(trials: list[FrozenTrial], metric: str) -> Figure:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    axes.set(title=f"Parameter importance for dev {metric}, from {len(trials)} trials", xlabel="share")
    if len({each.values[0] for each in trials}) < 2:
        axes.text(0.5, 0.5, "Needs two trials with different scores", ha="center")
        return figure
    study = optuna.create_study(direction="maximize")
    study.add_trials(
        optuna.trial.create_trial(params=each.params, distributions=each.distributions, value=each.values[0])
        for each in trials
    )
    shares = optuna.importance.get_param_importances(study)
    axes.bar_label(axes.barh(list(shares)[::-1], list(shares.values())[::-1]), fmt="%.2f", padding=2)
    axes.margins(x=0.1)
    return figure


def _parallel(trials: list[FrozenTrial], fields: dict[str, BaseDistribution], metric: str) -> Figure:
    figure = Figure((max(7, 1.2 * len(fields) + 2), 4.5), layout="constrained")
    axes = figure.subplots()
    scores = [each.values[0] for each in trials]
    colours = ScalarMappable(Normalize(min(scores), max(scores)), colormaps["viridis"])
    for trial in sorted(trials, key=lambda each: each.values[0]):
        heights = [
            _height(kind, trial.params[name]) if name in trial.params else np.nan for name, kind in fields.items()
        ]
        axes.plot(heights, ".-", color=colours.to_rgba(trial.values[0]), alpha=0.8)
    for place, kind in enumerate(fields.values()):
        axes.axvline(place, color="0.3", linewidth=0.8)
        for value in _ticks(kind):
            label = f" {value:.3g}" if isinstance(value, float) else f" {value}"
            axes.text(place, _height(kind, value), label, size=8, va="bottom", parse_math=False)
    axes.set_xticks(range(len(fields)), list(fields), rotation=20)
    axes.set(title="Parallel coordinates", yticks=[], ylim=(-0.05, 1.08))
    figure.colorbar(colours, ax=axes, label=f"dev {metric}")
    return figure


def _ticks(kind: Any) -> list[Any]:
    return list(kind.choices) if isinstance(kind, CategoricalDistribution) else [kind.low, kind.high]


def _height(kind: Any, value: Any) -> float:
    if isinstance(kind, CategoricalDistribution):
        return kind.to_internal_repr(value) / max(1, len(kind.choices) - 1)
    low, high, value = np.log([kind.low, kind.high, value]) if kind.log else (kind.low, kind.high, value)
    return (value - low) / (high - low)
