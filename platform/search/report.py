"""A study's report: the same tables and words for the terminal, a notebook and MLflow."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from cohlab.platform.config.grammar import Interval
from cohlab.platform.reports import summaries
from cohlab.platform.reports.metric_words import axis_label
from cohlab.platform.reports.tables import Block, Link, Section, short
from cohlab.platform.runtime.final_model import FinalModel
from cohlab.platform.search.appendix_facts import model_name, study_appendix
from cohlab.platform.search.gain import Comparison, Gain
from cohlab.platform.search.importance import importance
from cohlab.platform.search.study import Study
from cohlab.platform.search.trial_record import TrialRecord
from cohlab.platform.search.winning_reasons import winning_reasons
from cohlab.platform.stats.power import MAX_DOCUMENTS
from cohlab.platform.stats.verdicts import NEGLIGIBLE, OPEN, shown_interval
from cohlab.platform.tracking.page_links import child_page
from cohlab.platform.tracking.table_report import log_table
from cohlab.platform.tracking.tracker import has_own_decoding
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job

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
        self._winning_trial = study.ranked[0]
        self._finalist_means = study.finalists.means if study.finalists else {}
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
        return [*reversed(self.sections()), *self._conclusion(), *self._details(), ""]

    def log_to_mlflow(self) -> None:
        """Log the report to the study's run, and take back any result of an earlier command that it no longer has."""
        run = self.study.run
        appendix = study_appendix(self.study, self._later_jobs(), self._test_mean["seeds"] if self._test_mean else 1)
        figures = self._figures() | appendix.figures()
        further: list[Block] = [self._every_trial_table(), *appendix.sections(), *appendix.notes]
        run.log_text(appendix.latex(), "appendix.tex")
        log_table(run, self, figures, self.json_keys(), " ".join(self._conclusion()), further)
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
        return f"The study {self.study.name}: {self._subject}"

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
        """The sentences that go with the tables, the conclusion first."""
        notes = [" ".join(self._conclusion()), *self._details()]
        if not self._importance:
            notes.append("There are too few trials with different scores to tell what each field explains.")
        return [*notes, f"To repeat it: {self.study.search.command}"]

    def records(self) -> list[list[Any]]:
        """Return a header, and a row of unrounded values for every trial."""
        fields = list(self._space.dimensions)
        records: list[list[Any]] = [["trial", "state", "score", "cost", *fields, "finalist_score", "winner"]]
        for trial in self.study.trials:
            score = trial.metrics.get(self._goal.metric)
            values = [trial.params.get(field) for field in fields]
            choice = [self._finalist_means.get(trial.number), trial is self._winning_trial]
            records.append([trial.number, trial.state, score, trial.cost, *values, *choice])
        return records

    @property
    def _subject(self) -> str:
        """What was searched, such as "dcm on lee"."""
        winner = self.study.winner
        return f"{model_name(winner)} on {winner.corpus.name}"

    def _conclusion(self) -> list[str]:
        """Say which trial won, how good it is, and why it beat any that seems better."""
        winner, trials = self._winning_trial, self.study.trials
        reasons = winning_reasons(
            winner, trials, self._goal, self._objective, self._finalist_means, self._finalists_judged_on()
        )
        return [
            f"Trial {winner.number} won the search for {self._subject}.",
            self._headline(),
            self._verdict(),
            *reasons,
        ]

    def _finalists_judged_on(self) -> str:
        """Say on what the finalists were compared, such as "3 seeds"."""
        finalists = self.study.finalists
        judged_on = []
        if finalists and finalists.seeds > 1:
            judged_on.append(f"{finalists.seeds} seeds")
        if finalists and finalists.folds:
            judged_on.append(f"{finalists.folds} folds")
        return " and ".join(judged_on)

    def _later_jobs(self) -> list[Job]:
        """Return the winner's trainings after it was chosen: the saved model, and the fresh seeds."""
        fresh_seeds = self.study.search.fresh_seed_jobs(self.model.job) if self._test_mean else []
        return [self.model.job, *fresh_seeds]

    def _details(self) -> list[str]:
        return [
            f"Winner: {self._winner_arguments}",
            *(edge.message for edge in self.study.edges),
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
        if gain.verdict == NEGLIGIBLE:
            return f"The winner is within {gain.within:g} of the default, so the gain is negligible."
        if gain.verdict == OPEN:
            return (
                f"On {gain.documents:,} test documents and {gain.seeds} seeds, the winner cannot be told from the "
                f"default. {_what_would_tell(gain)}"
            )
        direction = "better" if gain.delta > 0 else "worse"
        return f"The winner is {direction} than the default, by {abs(gain.delta):.3f}."

    @property
    def _objective(self) -> str:
        """What the trials were scored by, such as "dev tau"."""
        return f"{self._held_out} {self._goal.metric}"

    @property
    def _held_out(self) -> str:
        return "folds" if self.study.winner.folds else "dev"

    def _gain_table(self) -> Section | None:
        gain = self._gain
        if not gain or not gain.seeds:
            return None
        caption = f"Gain over the default for {self._subject}: test {self._goal.metric}, {gain.seeds} fresh seeds"
        p = "<0.001" if gain.p < 0.001 else gain.p
        row = [gain.winner, gain.default, f"{gain.delta:+z.3f}", shown_interval(gain.ci, gain.within), p, gain.verdict]
        return Section(caption, ["winner", "default", "gain", "95% interval", "p", "verdict"], [row])

    def _scores_table(self) -> Section:
        """Return the winner's means over fresh seeds; without those, the saved model's scores, captioned as such."""
        folds = self.study.winner.folds
        held_out = f"{folds} folds" if folds else "dev"
        table = summaries.scores("test", self._test_mean or self.model.test, self.model.dev, held_out)
        caption = f"The tuned {self._subject}. {table.caption}"
        return table._replace(caption=caption if self._test_mean else f"{caption}: the saved model, one seed")

    def _trials_table(self) -> Section:
        """Return the best trials with a column for each, so that any number of fields fits a terminal."""
        best = self.study.ranked[:TRIALS_SHOWN]
        rows: list[list[Any]] = [[self._objective, *map(self._goal.score, best)]]
        if self.study.finalists:
            means = [self._finalist_means.get(trial.number) for trial in best]
            rows.append([f"finalists, on {self._finalists_judged_on()}", *means])
        if self._goal.cost:
            rows.append([self._goal.cost, *(short(trial.cost) for trial in best)])
        for field in _fields_of(best):
            rows.append([field, *(short(trial.params.get(field)) for trial in best)])

        counts = ", ".join(f"{count} {state}" for state, count in self.study.history.counts().items())
        caption = f"Best trials of {self._subject} by {self._objective} ({counts})"
        return Section(caption, ["trial", *map(self._trial_link, best)], rows)

    def _trial_link(self, trial: TrialRecord) -> Link:
        """Return the trial's number, with what sets it apart, as a link to its run."""
        text = str(trial.number)
        if trial.state == "complete" and self._space.config(trial.params) == self._space.base:
            text += " (default)"
        if trial is self._winning_trial:
            text += " (winner)"
        return Link(text, child_page(trial.name))

    def _every_trial_table(self) -> Section:
        fields = _fields_of(self.study.trials)
        rows = []
        for trial in self.study.trials:
            values = [short(trial.params.get(field)) for field in fields]
            rows.append([self._trial_link(trial), trial.state, trial.metrics.get(self._goal.metric), *values])
        return Section("Every trial", ["trial", "state", self._objective, *fields], rows)

    def _front_table(self) -> Section | None:
        if not self._goal.cost or not self._front:
            return None
        fields = _fields_of(self._front)
        rows = []
        for trial in self._front:
            values = [short(trial.params.get(field)) for field in fields]
            rows.append([self._trial_link(trial), short(trial.cost), self._goal.score(trial), *values])
        header = ["trial", self._goal.cost, self._objective, *fields]
        return Section(f"The Pareto front of {self._subject}: each trial is the best at its cost", header, rows)

    def _importance_table(self) -> Section | None:
        if not self._importance:
            return None
        intervals = {field: f"[{low:.2f}, {high:.2f}]" for field, (low, high) in self._importance.intervals.items()}
        rows = [[field, f"{share:.2f}", intervals.get(field)] for field, share in self._importance.shares.items()]
        rows += [[field, None, "too few trials have it"] for field in self._importance.rare_fields]
        rows.append(["unexplained", f"{self._importance.unexplained:.2f}", None])
        caption = f"What explains the scores of {self._importance.trials} trials of {self._subject}"
        return Section(caption, ["field", "share", "95% interval"], rows)

    def _figures(self) -> "dict[str, Figure | None]":
        """Return the plots by file name. One that this study cannot have is None."""
        from cohlab.platform.reports import study_plots as plots  # Matplotlib is slow to import

        goal = self._goal
        objective = f"{axis_label(goal.metric)}, {self._held_out}"
        options = self._space.base.options()
        points = []
        for trial in self.study.trials:
            if trial.state == "complete":
                is_winner = trial is self._winning_trial
                points.append(plots.Point(trial.number, goal.score(trial), True, trial.params, trial.cost, is_winner))
            elif trial.pruned_score is not None:  # it was never scored with its own decoding
                params = {field: value for field, value in trial.params.items() if not options[field].decoding}
                points.append(plots.Point(trial.number, trial.pruned_score, False, params, trial.cost))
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
            "learning_curve.png": plots.learning_curves(
                learning_curves(self.study.winner, self.study.search.default_job), objective
            ),
            "search_history.png": plots.history(points, objective),
            "parameter_importance.png": importance_plot,
            "front.png": front_plot,
            "parallel_coordinates.png": parallel_plot,
        }


def learning_curves(winner: Job, default: Job) -> dict[str, list[float]]:
    """Return the scores by epoch of both trainings, each under a name that says whose they are.

    Epochs are scored with the default decoding, so jobs that differ in decoding alone have one curve.
    """
    if winner == default:
        jobs = {"the winner, which is the default": winner}
    elif winner.key == default.key:
        jobs = {"the training that winner and default share": winner}
    else:
        jobs = {"the winner": winner, "the default": default}
    curves = {}
    for name, job in jobs.items():
        if epochs := outcomes.history(job):
            shown_name = f"{name}, scored with the model's standard decoding" if has_own_decoding(job) else name
            curves[shown_name] = [epoch.score for epoch in epochs]
    return curves


def _what_would_tell(gain: Gain) -> str:
    if gain.needs is None:
        return f"A difference this small would not show in {MAX_DOCUMENTS:,} documents."
    documents = "these" if gain.needs["documents"] == gain.documents else f"{gain.needs['documents']:,}"
    return f"A difference of this size would take about seeds={gain.needs['seeds']} on {documents} documents."


def _fields_of(trials: Iterable[TrialRecord]) -> list[str]:
    """Return the searched fields that any of the trials has."""
    return list(dict.fromkeys(field for trial in trials for field in trial.params))
