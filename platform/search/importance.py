"""How much of the variance of a search's scores each field explains.

The scores are fitted by least squares with a sum of terms. Each field has a term: a mean for each of its choices, or a
parabola over its numbers. A pair of fields gets a term too if an F test shows that they interact. A field's share is
its total effect: the variance of the terms that it is part of, less what noise alone would give them, over the variance
of all terms and of the noise. Its interval comes from a parametric bootstrap.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc

from cohlab.platform.config.grammar import Choice
from cohlab.platform.search.space import Dimension, Space
from cohlab.platform.search.trial_record import Goal, TrialRecord, hashable

FEWEST_TRIALS = 10
SPARE_TRIALS = 6  # needed beyond the number of fitted coefficients
SPARE_TRIALS_IN_A_BRANCH = 3  # the same, among the trials that have a conditional field
BOOTSTRAP_SAMPLES = 1000
INTERACTION_ALPHA = 0.01  # the chance that an interaction is taken up where there is none

Floats = NDArray[np.float64]
Term = tuple[str, ...]  # the fields that a term is of
Terms = dict[Term, Floats]  # each term's columns of the design matrix, shaped (trials, coefficients)
RARE_BRANCHES: Term = ()  # the term that belongs to no field; see `_rare_branch_columns`


@dataclass(frozen=True)
class Importance:
    """Each field's share of the variance of the scores."""

    shares: dict[str, float]  # the largest first; an interaction counts for both of its fields
    intervals: dict[str, list[float]]  # 95%; empty if the fit leaves no degree of freedom to judge the noise by
    trials: int
    unexplained: float
    rare_fields: list[str]  # conditional fields that too few trials have, and that get no share


def importance(trials: Sequence[TrialRecord], space: Space, goal: Goal) -> Importance | None:
    """Return each field's importance, or None if there are too few trials to tell or their scores are all the same."""
    score_of = final_scores(trials, goal)
    distinct = list({hashable(trial.params): trial for trial in score_of}.values())  # a repeat is no evidence
    scores = np.array([score_of[trial] for trial in distinct])
    if len(score_of) < FEWEST_TRIALS or np.ptp(scores) < 1e-9:
        return None

    columns = {}
    for field, dimension in space.dimensions.items():
        if any(field in trial.params for trial in distinct):
            columns[field] = _field_columns(field, dimension, distinct)
    rare_fields = _rare_fields(columns, list(score_of))
    fields = [field for field in columns if field not in rare_fields]
    terms: Terms = {(field,): columns[field] for field in fields}
    terms[RARE_BRANCHES] = _rare_branch_columns(distinct, rare_fields)
    if not fields or not _is_fittable(terms, len(scores), len(score_of)):
        return None
    terms = _with_interactions(terms, scores)

    # From here on, entry 0 of each array is of the real scores, and the others are of the bootstrap's samples.
    variances, noise = _explained_variances(terms, scores)
    total = (sum(variances.values()) + noise).clip(min=1e-30)
    shares = {}
    for field in fields:
        shares[field] = sum(variance for term, variance in variances.items() if field in term) / total
    fields.sort(key=lambda field: -shares[field][0])
    can_judge_noise = len(scores) > _design_matrix(terms, len(scores)).shape[1]
    return Importance(
        shares={field: float(shares[field][0]) for field in fields},
        intervals={field: _interval(shares[field][0], shares[field][1:]) for field in fields if can_judge_noise},
        trials=len(score_of),
        unexplained=float((noise[0] + variances[RARE_BRANCHES][0]) / total[0]),
        rare_fields=rare_fields,
    )


def final_scores(trials: Sequence[TrialRecord], goal: Goal) -> dict[TrialRecord, float]:
    """Return each trial's score. A pruned trial's is its best, plus what complete trials gained after that epoch."""
    scores = {trial: goal.score(trial) for trial in trials if trial.state == "complete"}
    complete_curves = [trial.curve for trial in scores if trial.curve]
    for trial in trials:
        if trial.state == "pruned" and trial.curve and complete_curves:
            last_epoch = max(trial.curve)
            later_gain = fmean(_gain_after(last_epoch, curve) for curve in complete_curves)
            scores[trial] = trial.curve[last_epoch] + later_gain
    return scores


def _gain_after(epoch: int, curve: dict[int, float]) -> float:
    final_score = curve[max(curve)]
    return final_score - curve.get(epoch, final_score)


def _field_columns(field: str, dimension: Dimension, trials: Sequence[TrialRecord]) -> Floats:
    """Return a field's columns: centred where it applies, and zero elsewhere.

    So the difference between the trials that have the field and the others goes to the field that its `when` names.
    """
    applies = np.array([field in trial.params for trial in trials])
    values = [trial.params[field] for trial in trials if field in trial.params]
    levels = list(dict.fromkeys(values))
    if all(type(level) in (int, float) for level in levels):
        sweep = dimension.sweep
        if isinstance(sweep, Choice):  # by their places, as they are often spaced by factors
            numbers = np.searchsorted(sorted(sweep.values), values).astype(float)
        else:
            numbers = np.log(values) if sweep.log else np.array(values, float)
        standardised = (numbers - numbers.mean()) / (numbers.std() or 1)
        features = np.vander(standardised, min(3, len(levels)), increasing=True)[:, 1:]  # x and its square
    else:
        features = np.array([[value == level for level in levels[1:]] for value in values], float)
    columns = np.zeros((len(trials), features.shape[1]))
    columns[applies] = features - features.mean(0)
    return columns


def _rare_fields(columns: dict[str, Floats], trials: Sequence[TrialRecord]) -> list[str]:
    """Return the conditional fields whose branch of the space has too few trials for its coefficients.

    Fitted all the same, such a field would be credited with whatever else sets its few trials apart.
    """
    trials_with = {field: {trial for trial in trials if field in trial.params} for field in columns}
    rare_fields = []
    for field, branch in trials_with.items():
        fields_of_branch = [other for other in columns if trials_with[other] <= branch]
        coefficients = 1 + sum(max(1, columns[other].shape[1]) for other in fields_of_branch)
        is_conditional = len(branch) < len(trials)
        if is_conditional and len(branch) < coefficients + SPARE_TRIALS_IN_A_BRANCH:
            rare_fields.append(field)
    return rare_fields


def _rare_branch_columns(trials: Sequence[TrialRecord], rare_fields: Sequence[str]) -> Floats:
    """Return columns that fit any differences among the trials of a rare branch, so that no field gets the credit."""
    members_by_branch: dict[tuple[str, ...], list[int]] = {}
    for row, trial in enumerate(trials):
        if branch := tuple(field for field in rare_fields if field in trial.params):
            members_by_branch.setdefault(branch, []).append(row)
    columns = [np.zeros((len(trials), 0))]
    for members in members_by_branch.values():
        indicators = (np.arange(len(trials))[:, None] == np.array(members)).astype(float)
        columns.append(indicators[:, 1:] - indicators[:, :1])
    return np.column_stack(columns)


def _design_matrix(terms: Terms, rows: int) -> Floats:
    return np.column_stack([np.ones(rows), *terms.values()])


def _is_fittable(terms: Terms, rows: int, trial_count: int) -> bool:
    design = _design_matrix(terms, rows)
    coefficients = design.shape[1]
    return trial_count >= coefficients + SPARE_TRIALS and np.linalg.matrix_rank(design) == coefficients


def _with_interactions(terms: Terms, scores: Floats) -> Terms:
    """Add the pair of fields that an F test favours most, for as long as that passes Bonferroni's correction."""
    varying = [term for term, columns in terms.items() if term != RARE_BRANCHES and columns.size]
    candidates: Terms = {}
    for first, second in combinations(varying, 2):
        products = terms[first][:, :, None] * terms[second][:, None]
        candidates[first + second] = products.reshape(len(scores), -1)
    while candidates:
        p_values = {pair: _f_test(terms, terms | {pair: columns}, scores) for pair, columns in candidates.items()}
        best_pair = min(p_values, key=lambda pair: p_values[pair])
        if not p_values[best_pair] < INTERACTION_ALPHA / len(candidates):
            break
        terms = terms | {best_pair: candidates.pop(best_pair)}
    return terms


def _f_test(fewer_terms: Terms, more_terms: Terms, scores: Floats) -> float:
    """Return the p-value for the hypothesis that the further terms explain nothing."""
    if not _is_fittable(more_terms, len(scores), len(scores)):
        return 1.0
    error_before, freedom_before = _residual(fewer_terms, scores)
    error_after, freedom_after = _residual(more_terms, scores)
    added_coefficients = freedom_before - freedom_after
    statistic = max(error_before - error_after, 0) / added_coefficients / (error_after / freedom_after)
    return float(fdtrc(added_coefficients, freedom_after, statistic))


def _residual(terms: Terms, scores: Floats) -> tuple[float, int]:
    """Return a fit's sum of squared errors, kept above zero, and its degrees of freedom."""
    design = _design_matrix(terms, len(scores))
    errors = scores - design @ np.linalg.lstsq(design, scores)[0]
    return float(errors @ errors + 1e-9 * scores.var()), len(scores) - design.shape[1]


def _explained_variances(terms: Terms, scores: Floats) -> tuple[Terms, Floats]:
    """Return the variance of each term and that of the noise: first for the scores, then for each bootstrap sample."""
    rows = len(scores)
    design = _design_matrix(terms, rows)  # (trials, coefficients)
    solver = np.linalg.pinv(design)  # (coefficients, trials)
    freedom = max(rows - design.shape[1], 1)
    fitted = design @ (solver @ scores)
    noise_deviation = (np.square(scores - fitted).sum() / freedom) ** 0.5
    resampled = fitted[:, None] + np.random.default_rng(0).normal(0, noise_deviation, (rows, BOOTSTRAP_SAMPLES))
    samples = np.column_stack([scores, resampled])  # (trials, samples)
    coefficients = solver @ samples  # (coefficients, samples)
    noise = np.square(samples - design @ coefficients).sum(0) / freedom

    variances = {}
    start = 1  # after the intercept
    for term, columns in terms.items():
        of_term = slice(start, start + columns.shape[1])
        by_chance = noise * np.square(columns @ solver[of_term]).sum() / rows
        variances[term] = ((columns @ coefficients[of_term]).var(0) - by_chance).clip(min=0)
        start = of_term.stop
    return variances, noise


def _interval(share: float, bootstrap_shares: Floats) -> list[float]:
    """Return a 95% interval with the bootstrap's spread, centred on the estimate.

    The samples' own quantiles would be off centre: they are drawn about the fit, which holds some noise too.
    """
    low, middle, high = np.quantile(bootstrap_shares, [0.025, 0.5, 0.975])
    half_width = max(middle - low, high - middle)
    return [float(np.clip(end, 0, 1)) for end in (share - half_width, share + half_width)]
