"""A study's report: the same tables and words for the terminal, a notebook and MLflow."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from cohlab.platform.config.grammar import Interval
from cohlab.platform.reports import summaries
from cohlab.platform.reports.tables import Block, Section, short
from cohlab.platform.runtime.final_model import FinalModel
from cohlab.platform.search.gain import Comparison, Gain
from cohlab.platform.search.importance import importance
from cohlab.platform.search.study import Study
from cohlab.platform.search.trial_record import TrialRecord
from cohlab.platform.stats.power import MAX_DOCUMENTS
from cohlab.platform.stats.verdicts import shown_interval
from cohlab.platform.tracking.table_report import log_table
from cohlab.platform.training import outcomes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TRIALS_SHOWN = 5
GAIN_METRICS = ("gain", "gain_ci_low", "gain_ci_high", "gain_p")
STOP_SENTENCES = {
    "trials": "The search used all its trials.",
    "time": "The search stopped when its time was up.",
    "plateau": "The search stopped on a plateau.",
    "target": "The search stopped at its target.",
    "exhausted": "The search tried every configuration of its space.",
}


class StudyReport:
    """What a finished study found. It is a `PaperTable`, so it can be written as HTML, Markdown, CSV and LaTeX.

    `model` is the winner's saved model, and `winner_arguments` are the arguments with which `train` would train it.
    """

    def __init__(self, study: Study, model: FinalModel, comparison: Comparison | None, winner_arguments: str) -> None:
        self.study = study
        self.model = model
        self._winner_arguments = winner_arguments
        self._space = study.search.space
        self._goal = study.search.goal
        self._test_mean = comparison.test_mean if comparison else None
        self._gain = comparison.gain if comparison else None
        self._importance = importance(study.trials, self._space, self._goal)
        self._front = self._goal.front(study.trials) if self._goal.cost else []
        self._warnings = list(dict.fromkeys([*study.search.warnings, *model.warnings]))
        if comparison and comparison.warning:
            self._warnings.append(comparison.warning)

    def json_keys(self) -> dict[str, Any]:
        """Return the JSON keys that `tune` has beyond those of `train`, and its warnings."""
        front = [
            {"params": trial.params, "score": self._goal.score(trial), "cost": trial.cost} for trial in self._front
        ]
        return {
            "test_mean": self._test_mean,
            "gain": asdict(self._gain) if self._gain else None,
            "saved_model": {"seed": self.model.job.seed, "test": self.model.test["metrics"]},
            "study": self.study.name,
            "trials": self.study.history.counts(),
            "stopped": self.study.stop_reason,
            "importance": self._importance.shares if self._importance else None,
            "front": front if self._goal.cost else None,
            "warnings": self._warnings,
        }

    def blocks(self) -> list[Block]:
        """Return the report for a terminal, where what matters most comes last."""
        return [*reversed(self.sections()), *self._findings(), ""]

    def log_to_mlflow(self) -> None:
        """Log the report to the study's run, and take back any result of an earlier command that it no longer has."""
        run = self.study.run
        log_table(run, self, self._figures(), self.json_keys(), f"{self._headline()} {self._verdict()}")
        run.set_tags({"stopped": self.study.stop_reason, "result": self._one_line()})
        if self._test_mean:
            run.log_metrics(self._test_mean["metrics"], "test_mean_")
        else:
            run.withdraw(*(f"test_mean_{metric}" for metric in self.model.test["metrics"]))
        if gain := self._gain:
            run.log_metrics(dict(zip(GAIN_METRICS, (gain.delta, *gain.ci, gain.p), strict=True)))
            run.set_tags({"verdict": gain.verdict})
        else:
            run.withdraw(*GAIN_METRICS, "verdict")

    @property
    def caption(self) -> str:
        """The report's title."""
        winner = self.study.winner
        return f"The study {self.study.name}: {winner.model} on {winner.corpus.name}"

    def sections(self) -> list[Section]:
        """Return the tables, the most important first."""
        tables = [
            self._gain_table(),
            self._scores_table(),
            self._trials_table(),
            self._front_table(),
            self._importance_table(),
        ]
        return [table._replace(rows=table.cells()) for table in tables if table is not None]

    @property
    def notes(self) -> list[str]:
        """The sentences below the tables."""
        notes = self._findings()
        if not self._importance:
            notes.append("There are too few trials with different scores to tell what each field explains.")
        return [*notes, f"To repeat it: {self.study.search.command}"]

    def records(self) -> list[list[Any]]:
        """Return a header, and a row of unrounded values for every trial."""
        fields = list(self._space.dimensions)
        records: list[list[Any]] = [["trial", "state", "score", "cost", *fields]]
        for trial in self.study.trials:
            score = trial.metrics.get(self._goal.metric)
            records.append([trial.number, trial.state, score, trial.cost, *map(trial.params.get, fields)])
        return records

    def _findings(self) -> list[str]:
        return [
            self._headline(),
            self._verdict(),
            f"Winner: {self._winner_arguments}",
            STOP_SENTENCES[self.study.stop_reason],
            *(f"Warning: {warning}" for warning in self._warnings),
        ]

    def _test_score(self, scores: dict[str, Any]) -> str:
        metric = self._goal.metric
        low, high = scores["intervals"][metric]
        return f"test {metric} {scores['metrics'][metric]:.3f} [{low:.3f}, {high:.3f}]"

    def _headline(self) -> str:
        """Say what the winner's test score is, and what it is a score of."""
        if not self._test_mean:
            return (
                f"The saved model has {self._test_score(self.model.test)}. That is one seed, the one that it won with. "
                "The figure to report is the mean over fresh seeds, which takes gain=true."
            )
        saved_score = self.model.test["metrics"][self._goal.metric]
        return (
            f"The winner has {self._test_score(self._test_mean)}, the mean of {self._test_mean['seeds']} fresh seeds. "
            f"The saved model is one other seed, and has {saved_score:.3f}."
        )

    def _one_line(self) -> str:
        """Give the result in one line, for a list of runs."""
        if not self._test_mean:
            return f"{self._test_score(self.model.test)}, the saved model's one seed"
        line = f"{self._test_score(self._test_mean)}, mean of {self._test_mean['seeds']} fresh seeds"
        if gain := self._gain:
            line += f"; gain {gain.delta:+z.3f} {shown_interval(gain.ci, gain.within)}, {gain.verdict}"
        return line

    def _verdict(self) -> str:
        gain = self._gain
        if gain is None:
            return "The winner was not compared with the default."
        if not gain.seeds:
            return "The search found nothing better than the default, so its gain is exactly 0."
        if gain.verdict == "negligible":
            return f"The winner is within {gain.within:g} of the default, so the gain is negligible."
        if gain.verdict == "cannot tell":
            return (
                f"On {gain.documents:,} test documents and {gain.seeds} seeds, the winner cannot be told from the "
                f"default. {_what_would_tell(gain)}"
            )
        direction = "better" if gain.delta > 0 else "worse"
        return f"The winner is {direction} than the default, by {abs(gain.delta):.3f}."

    @property
    def _objective(self) -> str:
        """What the trials were scored by, such as "dev tau"."""
        held_out = "folds" if self.study.winner.folds else "dev"
        return f"{held_out} {self._goal.metric}"

    def _gain_table(self) -> Section | None:
        gain = self._gain
        if not gain or not gain.seeds:
            return None
        caption = f"Gain over the default: test {self._goal.metric}, the mean of {gain.seeds} fresh seeds"
        p = "<0.001" if gain.p < 0.001 else gain.p
        row = [gain.winner, gain.default, f"{gain.delta:+z.3f}", shown_interval(gain.ci, gain.within), p, gain.verdict]
        return Section(caption, ["winner", "default", "gain", "95% interval", "p", "verdict"], [row])

    def _scores_table(self) -> Section:
        """Return the winner's means over fresh seeds; without those, the saved model's scores, captioned as such."""
        folds = self.study.winner.folds
        held_out = f"{folds} folds" if folds else "dev"
        if self._test_mean:
            return summaries.scores("test", self._test_mean, self.model.dev, held_out)
        table = summaries.scores("test", self.model.test, self.model.dev, held_out)
        return table._replace(caption=f"{table.caption}: the saved model, one seed")

    def _trials_table(self) -> Section:
        """Return the best trials with a column for each, so that any number of fields fits a terminal."""
        best = self.study.ranked[:TRIALS_SHOWN]
        rows: list[list[Any]] = [[self._objective, *map(self._goal.score, best)]]
        if finalists := self.study.finalists:
            judged_on = []
            if finalists.seeds > 1:
                judged_on.append(f"{finalists.seeds} seeds")
            if finalists.folds:
                judged_on.append(f"{finalists.folds} folds")
            means = [finalists.means.get(trial.number) for trial in best]
            rows.append([f"finalists, on {' and '.join(judged_on)}", *means])
        if self._goal.cost:
            rows.append([self._goal.cost, *(short(trial.cost) for trial in best)])
        for field in _fields_of(best):
            rows.append([field, *(short(trial.params.get(field)) for trial in best)])

        headings = []
        for trial in best:
            is_default = self._space.config(trial.params) == self._space.base
            headings.append(f"{trial.number} (default)" if is_default else str(trial.number))
        headings[0] += " (winner)"
        counts = ", ".join(f"{count} {state}" for state, count in self.study.history.counts().items())
        return Section(f"Best trials of {self.study.name} ({counts})", ["trial", *headings], rows)

    def _front_table(self) -> Section | None:
        if not self._goal.cost or not self._front:
            return None
        fields = _fields_of(self._front)
        rows = []
        for trial in self._front:
            values = [short(trial.params.get(field)) for field in fields]
            rows.append([str(trial.number), short(trial.cost), self._goal.score(trial), *values])
        header = ["trial", self._goal.cost, self._objective, *fields]
        return Section("The Pareto front: each trial is the best at its cost", header, rows)

    def _importance_table(self) -> Section | None:
        if not self._importance:
            return None
        intervals = {field: f"[{low:.2f}, {high:.2f}]" for field, (low, high) in self._importance.intervals.items()}
        rows = [[field, f"{share:.2f}", intervals.get(field)] for field, share in self._importance.shares.items()]
        rows += [[field, None, "too few trials have it"] for field in self._importance.rare_fields]
        rows.append(["unexplained", f"{self._importance.unexplained:.2f}", None])
        caption = f"What explains the scores of {self._importance.trials} trials"
        return Section(caption, ["field", "share", "95% interval"], rows)

    def _figures(self) -> "dict[str, Figure | None]":
        """Return the plots by file name. One that this study cannot have is None."""
        from cohlab.platform.reports import study_plots as plots  # Matplotlib is slow to import

        goal, objective = self._goal, self._objective
        points = []
        for trial in self.study.trials:
            if trial.state == "complete":
                points.append(plots.Point(trial.number, goal.score(trial), True, trial.params, trial.cost))
            elif trial.state == "pruned" and trial.curve:
                points.append(plots.Point(trial.number, trial.curve[max(trial.curve)], False, trial.params, trial.cost))
        is_logarithmic = {}
        for field, dimension in self._space.dimensions.items():
            if any(field in point.params for point in points):
                is_logarithmic[field] = isinstance(dimension.sweep, Interval) and dimension.sweep.log

        importance_plot = front_plot = parallel_plot = None
        if shares := self._importance:
            importance_plot = plots.importance(shares.shares, shares.intervals, shares.trials, shares.rare_fields)
        if goal.cost and self._front:
            numbers = [trial.number for trial in self._front]
            front_plot = plots.front(points, numbers, objective, goal.cost, goal.max_cost)
        if len(is_logarithmic) > 1:
            parallel_plot = plots.parallel_coordinates(points, is_logarithmic, objective)
        return {
            "learning_curve.png": plots.learning_curves(self._learning_curves(), objective),
            "search_history.png": plots.history(points, objective),
            "parameter_importance.png": importance_plot,
            "front.png": front_plot,
            "parallel_coordinates.png": parallel_plot,
        }

    def _learning_curves(self) -> dict[str, list[float]]:
        jobs = {"the winner": self.study.winner}
        if self.study.search.default_job != self.study.winner:
            jobs["the default"] = self.study.search.default_job
        curves = {}
        for name, job in jobs.items():
            if epochs := outcomes.history(job):
                curves[name] = [epoch.score for epoch in epochs]
        return curves


def _what_would_tell(gain: Gain) -> str:
    if gain.needs is None:
        return f"A difference this small would not show in {MAX_DOCUMENTS:,} documents."
    documents = "these" if gain.needs["documents"] == gain.documents else f"{gain.needs['documents']:,}"
    return f"A difference of this size would take about seeds={gain.needs['seeds']} on {documents} documents."


def _fields_of(trials: Iterable[TrialRecord]) -> list[str]:
    """Return the searched fields that any of the trials has."""
    return list(dict.fromkeys(field for trial in trials for field in trial.params))
