"""Say why a study's winner won, when another trial's score is as high or higher."""

from collections.abc import Mapping, Sequence

from cohlab.platform.reports.tables import short
from cohlab.platform.search.trial_record import Goal, TrialRecord


def winning_reasons(
    winner: TrialRecord,
    trials: Sequence[TrialRecord],
    goal: Goal,
    objective: str,
    finalist_means: Mapping[int, float],
    finalists_judged_on: str,
) -> list[str]:
    """Return a sentence for each way in which a trial that seems better lost. There are none if no trial does.

    `objective` names the trials' score, such as "dev tau", and `finalists_judged_on` is such as "3 seeds".
    """
    winning_score = goal.score(winner)

    def has_more(rival: TrialRecord, score: float) -> str:
        return f"Trial {rival.number} has a higher {objective} ({score:.3f} against {winning_score:.3f})"

    reasons = []
    rivals = [trial for trial in goal.ranked(trials) if trial is not winner and goal.score(trial) >= winning_score]
    if rivals:
        rival = rivals[0]
        is_tied = goal.score(rival) == winning_score
        opening = f"Trial {rival.number} has the same {objective}" if is_tied else has_more(rival, goal.score(rival))
        winning_mean, rivals_mean = finalist_means.get(winner.number), finalist_means.get(rival.number)
        if winning_mean is not None and rivals_mean is not None and winning_mean > rivals_mean:
            reasons.append(
                f"{opening}, but one score is partly luck. When the finalists were compared on {finalists_judged_on}, "
                f"trial {winner.number} had {winning_mean:.3f} and trial {rival.number} had {rivals_mean:.3f}."
            )
        elif goal.rank(rival) < goal.rank(winner):
            reasons.append(f"{opening}, but it failed when the finalists were trained again.")
        else:
            reasons.append(f"{opening}. A tie goes to the lower cost, then the higher tau, then the earlier trial.")

    too_costly = [trial for trial in trials if trial.state == "complete" and not goal.can_win(trial)]
    if (rival_by_cost := max(too_costly, key=goal.score, default=None)) and goal.score(rival_by_cost) > winning_score:
        reasons.append(
            f"{has_more(rival_by_cost, goal.score(rival_by_cost))}, but its {goal.cost} of "
            f"{short(rival_by_cost.cost)} is above max_cost={short(goal.max_cost)}."
        )

    pruned = {trial: trial.pruned_score for trial in trials if trial.pruned_score is not None}
    if pruned and max(pruned.values()) > winning_score:
        stopped = max(pruned, key=lambda trial: pruned[trial])
        reasons.append(f"{has_more(stopped, pruned[stopped])}, but it was pruned, and only a complete trial can win.")
    return reasons
