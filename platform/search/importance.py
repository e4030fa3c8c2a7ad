"""How much of the variation of a search's scores each field explains.

The scores are fitted by a sum of terms: one for each field, a mean for each choice or a parabola over numbers, and
one for each pair of fields whose interaction is plain to see. A field's share is the variance of the terms that it is
part of, less what noise alone would give them, over that of all terms and of the rest: its total effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc

from cohlab.platform.config.grammar import Choice
from cohlab.platform.search.records import Goal, TrialRecord
from cohlab.platform.search.space import Dimension, Space

FEWEST_TRIALS = 10
SPARE_TRIALS = 6  # beyond the numbers that are fitted
SPARE_IN_A_BRANCH = 3
DRAWS = 1000
BY_CHANCE = 0.01  # that an interaction is taken up where there is none

Floats = NDArray[np.float64]
Terms = dict[tuple[str, ...], Floats]  # the columns of each term, by its fields
APART = ()  # the term of no field


@dataclass(frozen=True)
class Importance:
    shares: dict[str, float]  # the largest first; an interaction counts for both of its fields
    intervals: dict[str, list[float]]  # 95%; none if the fit leaves nothing to judge the noise by
    trials: int
    rest: float  # what no term explains
    untold: list[str]  # conditional fields that too few trials have


def final_scores(trials: Sequence[TrialRecord], goal: Goal) -> dict[TrialRecord, float]:
    """A pruned trial gets what it had reached, and what the complete ones gained after that epoch."""
    scores = {each: goal.score(each) for each in trials if each.state == "complete"}
    curves = [each.curve for each in scores if each.curve]
    for each in trials:
        if each.state == "pruned" and each.curve and curves:
            epoch = max(each.curve)
            gains = (curve[max(curve)] - curve.get(epoch, curve[max(curve)]) for curve in curves)
            scores[each] = each.curve[epoch] + fmean(gains)
    return scores


def importance(trials: Sequence[TrialRecord], space: Space, goal: Goal) -> Importance | None:
    """None if there are too few trials to tell, or their scores are all the same."""
    scored = final_scores(trials, goal)
    distinct = list({frozenset(each.params.items()): each for each in scored}.values())  # a repeat is no evidence
    scores = np.array([scored[each] for each in distinct])
    if len(scored) < FEWEST_TRIALS or np.ptp(scores) < 1e-9:
        return None
    having = {name: {each for each in scored if name in each.params} for name in space.dimensions}
    mains = {name: _columns(space.dimensions[name], distinct, name) for name in having if having[name]}
    untold = [name for name in mains if len(having[name]) < min(len(scored), _needed(name, having, mains))]
    fields = [name for name in mains if name not in untold]
    terms: Terms = {(name,): mains[name] for name in fields} | {APART: _apart(distinct, untold)}
    if not fields or not _is_fittable(terms, len(scores), len(scored)):
        return None
    design = _design(terms := _with_interactions(terms, scores), len(scores))
    solver, spare = np.linalg.pinv(design), len(scores) - design.shape[1]
    fitted = design @ (solver @ scores)
    noise = np.square(scores - fitted).sum() / max(spare, 1)
    samples = np.column_stack(
        [scores, fitted[:, None] + np.random.default_rng(0).normal(0, noise**0.5, (len(scores), DRAWS))]
    )
    weights = solver @ samples
    noises = np.square(samples - design @ weights).sum(0) / max(spare, 1)
    variances, start = {}, 1
    for term, columns in terms.items():
        own = slice(start, start := start + columns.shape[1])
        by_chance = noises * np.square(columns @ solver[own]).sum() / len(scores)
        variances[term] = ((columns @ weights[own]).var(0) - by_chance).clip(min=0)
    total = (sum(variances.values()) + noises).clip(min=1e-30)
    shares = [sum(each for term, each in variances.items() if name in term) / total for name in fields]
    found = sorted(zip(fields, shares, strict=True), key=lambda pair: -pair[1][0])
    intervals = {name: _interval(own[0], own[1:]) for name, own in found if spare}
    rest = float((noises[0] + variances[APART][0]) / total[0])
    return Importance({name: float(own[0]) for name, own in found}, intervals, len(scored), rest, untold)


def _needed(name: str, having: dict[str, set[TrialRecord]], mains: dict[str, Floats]) -> int:
    """Trials on a field's branch of the space. With fewer, its fields would take whatever sets those trials apart."""
    fitted = sum(max(1, own.shape[1]) for other, own in mains.items() if having[other] <= having[name])
    return 1 + fitted + SPARE_IN_A_BRANCH


def _apart(trials: Sequence[TrialRecord], untold: Sequence[str]) -> Floats:
    """Columns that fit whatever sets the trials of an untold branch apart, so that no other field is given it."""
    branches = [tuple(name for name in untold if name in each.params) for each in trials]
    columns = [np.zeros((len(trials), 0))]
    for branch in filter(None, dict.fromkeys(branches)):
        members = np.flatnonzero([each == branch for each in branches])
        own = (np.arange(len(trials))[:, None] == members).astype(float)
        columns.append(own[:, 1:] - own[:, :1])
    return np.column_stack(columns)


def _design(terms: Terms, rows: int) -> Floats:
    return np.column_stack([np.ones(rows), *terms.values()])


def _is_fittable(terms: Terms, rows: int, trials: int) -> bool:
    design = _design(terms, rows)
    return trials >= design.shape[1] + SPARE_TRIALS and np.linalg.matrix_rank(design) == design.shape[1]


def _with_interactions(terms: Terms, scores: Floats) -> Terms:
    """Adds the pair that an F test favours most, for as long as that passes Bonferroni's correction."""

    def left(some: Terms) -> tuple[float, int]:
        design = _design(some, len(scores))
        errors = scores - design @ np.linalg.lstsq(design, scores)[0]
        return float(errors @ errors) + 1e-9 * scores.var(), len(scores) - design.shape[1]

    def chance(pair: tuple[str, ...]) -> float:
        if not _is_fittable(more := terms | {pair: pairs[pair]}, len(scores), len(scores)):
            return 1.0
        (before, had), (after, spare) = left(terms), left(more)
        return float(fdtrc(had - spare, spare, max(before - after, 0) / (had - spare) / (after / spare)))

    pairs = {
        first + second: (terms[first][:, :, None] * terms[second][:, None]).reshape(len(scores), -1)
        for first, second in combinations([name for name, own in terms.items() if name and own.size], 2)
    }
    while pairs and chance(best := min(pairs, key=chance)) < BY_CHANCE / len(pairs):
        terms = terms | {best: pairs.pop(best)}
    return terms


def _interval(share: float, draws: Floats) -> list[float]:
    """The draws' spread, about the estimate: they are drawn about the fit, which holds its own noise too."""
    low, middle, high = np.quantile(draws, [0.025, 0.5, 0.975])
    return np.clip([share - max(middle - low, high - middle), share + max(middle - low, high - middle)], 0, 1).tolist()


def _columns(dimension: Dimension, trials: Sequence[TrialRecord], name: str) -> Floats:
    """Centred where the field applies, and zero elsewhere: that difference is the doing of the field it depends on."""
    applies = np.array([name in each.params for each in trials])
    values, sweep = [each.params[name] for each in trials if name in each.params], dimension.sweep
    levels = list(dict.fromkeys(values))
    if all(type(each) in (int, float) for each in levels):
        if isinstance(sweep, Choice):  # by their places, as they are often spaced by factors
            numbers = np.searchsorted(sorted(sweep.values), values).astype(float)
        else:
            numbers = np.log(values) if sweep.log else np.array(values, float)
        scaled = (numbers - numbers.mean()) / (numbers.std() or 1)
        own = np.vander(scaled, min(3, len(levels)), increasing=True)[:, 1:]
    else:
        own = np.array([[each == level for level in levels[1:]] for each in values], float)
    columns = np.zeros((len(trials), own.shape[1]))
    columns[applies] = own - own.mean(0)
    return columns
