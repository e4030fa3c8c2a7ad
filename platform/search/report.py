"""A study's report: the same tables and words for the terminal, a notebook and MLflow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cohlab.platform.config.grammar import Interval
from cohlab.platform.reports import summaries
from cohlab.platform.reports.tables import Block, Section, short
from cohlab.platform.search.gain import Gain
from cohlab.platform.search.importance import Importance
from cohlab.platform.search.search import SearchResult
from cohlab.platform.search.space import Space
from cohlab.platform.stats.power import MOST_DOCUMENTS
from cohlab.platform.stats.verdicts import shown_interval
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TRIALS_SHOWN = 5
STOPS = {
    "trials": "The search used all its trials.",
    "time": "The search stopped when its time was up.",
    "plateau": "The search stopped on a plateau.",
    "target": "The search stopped at its target.",
    "exhausted": "The search tried every point of its space.",
}


@dataclass(frozen=True)
class StudyReport:
    found: SearchResult
    space: Space
    test_mean: dict[str, Any] | None  # the winner's test scores over fresh seeds
    gain: Gain | None
    saved_test: dict[str, Any]  # the test report of the winner's own trial, whose model is saved
    dev: dict[str, float]  # the winner's
    importance: Importance | None
    winner: str  # its keys
    command: str  # that repeats the search
    warnings: Sequence[str]

    @property
    def caption(self) -> str:
        return f"The study {self.found.study}: {self.found.job.model} on {self.found.job.corpus.name}"

    @property
    def objective(self) -> str:
        return f"{'folds' if self.found.job.folds else 'dev'} {self.found.goal.metric}"

    def sections(self) -> list[Section]:
        found = [*self._gain(), self._scores(), self._trials(), *self._front(), *self._importance()]
        return [each._replace(rows=each.cells()) for each in found]

    @property
    def notes(self) -> list[str]:
        unknown = (
            []
            if self.importance
            else ["There are too few trials with different scores to tell what each field explains."]
        )
        return [*self._told(), *unknown, f"To repeat it: {self.command}"]

    def _told(self) -> list[str]:
        warnings = (f"Warning: {each}" for each in self.warnings)
        return [self.headline, self.verdict, self.winner, STOPS[self.found.stopped], *warnings]

    def blocks(self) -> list[Block]:
        """For a terminal, where what matters most comes last."""
        return [*self.sections()[::-1], *self._told(), ""]

    def records(self) -> list[list[Any]]:
        """Every trial, unrounded, under a header."""
        goal, names = self.found.goal, list(self.space.dimensions)
        rows = [
            [each.number, each.state, each.metrics.get(goal.metric), each.cost, *map(each.params.get, names)]
            for each in self.found.trials
        ]
        return [["trial", "state", "score", "cost", *names], *rows]

    def _test_score(self, report: dict[str, Any]) -> str:
        metric = self.found.goal.metric
        low, high = report["intervals"][metric]
        return f"test {metric} {report['metrics'][metric]:.3f} [{low:.3f}, {high:.3f}]"

    @property
    def headline(self) -> str:
        """The winner's test score, and what it is a score of."""
        if not self.test_mean:
            return (
                f"The saved model has {self._test_score(self.saved_test)}. That is one seed, the one that it won with. "
                "The figure to report is the mean over fresh seeds, which takes gain=true."
            )
        return (
            f"The winner has {self._test_score(self.test_mean)}, the mean of {self.test_mean['seeds']} fresh seeds. "
            f"The saved model is one other seed, and has {self.saved_test['metrics'][self.found.goal.metric]:.3f}."
        )

    @property
    def summary(self) -> str:
        """The result in one line, for a list of runs."""
        if not self.test_mean:
            return f"{self._test_score(self.saved_test)}, the saved model's one seed"
        line = f"{self._test_score(self.test_mean)}, mean of {self.test_mean['seeds']} fresh seeds"
        if gain := self.gain:
            line += f"; gain {gain.delta:+z.3f} {shown_interval(gain.ci, gain.within)}, {gain.verdict}"
        return line

    @property
    def verdict(self) -> str:
        if (gain := self.gain) is None:
            return "The winner was not compared with the default."
        if not gain.seeds:
            return "The search found nothing better than the default, so its gain is exactly 0."
        if gain.verdict == "negligible":
            return f"The winner is within {gain.within:g} of the default, so the gain is negligible."
        if gain.verdict != "cannot tell":
            return (
                f"The winner is {'better' if gain.delta > 0 else 'worse'} than the default, by {abs(gain.delta):.3f}."
            )
        told = (
            f"On {gain.documents:,} test documents and {gain.seeds} seeds, the winner cannot be told from the default."
        )
        if gain.needs is None:
            return f"{told} A difference this small would not show in {MOST_DOCUMENTS:,} documents."
        documents = "these" if gain.needs["documents"] == gain.documents else f"{gain.needs['documents']:,}"
        needs = f"seeds={gain.needs['seeds']} on {documents} documents"
        return f"{told} A difference of this size would take about {needs}."

    def _scores(self) -> Section:
        """The winner's mean over fresh seeds; without those, the saved model's scores, captioned as such."""
        held_out = f"{self.found.job.folds} folds" if self.found.job.folds else "dev"
        section = summaries.scores("test", self.test_mean or self.saved_test, self.dev, held_out)
        return section if self.test_mean else section._replace(caption=f"{section.caption}: the saved model, one seed")

    def _gain(self) -> Iterator[Section]:
        if (gain := self.gain) and gain.seeds:
            caption = f"Gain over the default: test {self.found.goal.metric}, the mean of {gain.seeds} fresh seeds"
            figures = [
                f"{gain.delta:+z.3f}",
                shown_interval(gain.ci, gain.within),
                "<0.001" if gain.p < 0.001 else gain.p,
            ]
            header = ["winner", "default", "gain", "95% interval", "p", "verdict"]
            yield Section(caption, header, [[gain.winner, gain.default, *figures, gain.verdict]])

    def _trials(self) -> Section:
        """Side by side, a column each, so that any number of fields fits a terminal."""
        found, best = self.found, self.found.ranked[:TRIALS_SHOWN]
        rows: list[list[Any]] = [[self.objective, *map(found.goal.score, best)]]
        if finals := found.finals:
            how = [f"{finals.seeds} seeds"] if finals.seeds > 1 else []
            if finals.folds:
                how.append(f"{finals.folds} folds")
            rows.append([f"finalists, on {' and '.join(how)}", *(finals.means.get(each.number) for each in best)])
        if found.goal.cost:
            rows.append([found.goal.cost, *(short(each.cost) for each in best)])
        for name in dict.fromkeys(name for each in best for name in each.params):
            rows.append([name, *(short(each.params.get(name)) for each in best)])
        counts = ", ".join(f"{count} {state}" for state, count in found.counts.items())
        names = [f"{each.number}{' (default)' * (self.space.config(each.params) == self.space.base)}" for each in best]
        names[0] += " (winner)"
        return Section(f"Best trials of {found.study} ({counts})", ["trial", *names], rows)

    def _front(self) -> Iterator[Section]:
        goal = self.found.goal
        if goal.cost and (front := goal.front(self.found.trials)):
            names = list(dict.fromkeys(name for each in front for name in each.params))
            rows = [
                [
                    str(each.number),
                    short(each.cost),
                    goal.score(each),
                    *(short(each.params.get(name)) for name in names),
                ]
                for each in front
            ]
            yield Section("The front: each is the best at its cost", ["trial", goal.cost, self.objective, *names], rows)

    def _importance(self) -> Iterator[Section]:
        if found := self.importance:
            shown = {name: "[{:.2f}, {:.2f}]".format(*each) for name, each in found.intervals.items()}
            rows = [[name, f"{share:.2f}", shown.get(name)] for name, share in found.shares.items()]
            rows += [[name, None, "too few trials have it"] for name in found.untold]
            rows.append(["unexplained", f"{found.rest:.2f}", None])
            yield Section(
                f"What explains the scores of {found.trials} trials", ["field", "share", "95% interval"], rows
            )

    def figures(self, default: Job) -> "dict[str, Figure | None]":
        from cohlab.platform.reports import study_plots as plots

        found, goal = self.found, self.found.goal
        points = [
            plots.Point(
                each.number,
                goal.score(each) if complete else each.curve[max(each.curve)],
                complete,
                each.params,
                each.cost,
            )
            for each in found.trials
            if (complete := each.state == "complete") or (each.state == "pruned" and each.curve)
        ]
        jobs = {"the winner": found.job} | ({"the default": default} if default != found.job else {})
        curves = {
            name: scores for name, job in jobs.items() if (scores := [each.score for each in outcomes.history(job)])
        }
        told = self.importance
        front = [each.number for each in goal.front(found.trials)]
        logarithmic = {
            name: isinstance(each.sweep, Interval) and each.sweep.log
            for name, each in self.space.dimensions.items()
            if any(name in point.params for point in points)
        }
        return {
            "learning_curve.png": plots.learning_curves(curves, self.objective),
            "search_history.png": plots.history(points, self.objective),
            "parameter_importance.png": (
                plots.importance(told.shares, told.intervals, told.trials, told.untold) if told else None
            ),
            "front.png": (
                plots.front(points, front, self.objective, goal.cost, goal.max_cost) if goal.cost and front else None
            ),
            "parallel_coordinates.png": (
                plots.parallel(points, logarithmic, self.objective) if len(logarithmic) > 1 else None
            ),
        }
